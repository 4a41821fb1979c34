package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/policy"
	standin "github.com/shakedown/shakedown/internal/simulator/standin/aws"
	"github.com/shakedown/shakedown/reports"
)

var everySpec = flag.Bool("every-spec", false, "run every spec that can run on a cluster, with each --allow- flag")

// notForSpecs has the actions that no spec or sweep uses, and what does.
var notForSpecs = map[string]string{
	"eks:DescribeCluster":         "aws eks update-kubeconfig",
	"iam:GetRole":                 "the check of rights before a run",
	"iam:SimulatePrincipalPolicy": "the check of rights before a run",
}

// A leg is a share of some specs, under the rights that `init` wrote for its flag.
// With a flag, it has only the specs that need it.
type leg struct {
	flag, selection string
	part, of        int
}

func legs() []leg {
	const all, parts = "--label-filter=!soak && !scale", 6
	legs := []leg{
		{"--allow-shared-controllers", "--scenario=" + absolute("testdata/sold-out.yaml"), 0, 1},
		{"--allow-shared-controllers", all, 0, 1}, {"--allow-zone-outage", all, 0, 1}, {"--allow-cluster-config", all, 0, 1},
	}
	for part := range parts {
		legs = append(legs, leg{"", all, part, parts})
	}
	return legs
}

var previewed = regexp.MustCompile(`(?m)^([a-z0-9-]+): .*\n  makes:`)

// runnable lists the specs that a dry run would not skip.
func (p *production) runnable(args ...string) (ids []string) {
	p.tb.Helper()
	preview := p.expect(0, binary, p.run(append(args, "--dry-run")...)...).stdout
	for _, match := range previewed.FindAllStringSubmatch(preview, -1) {
		ids = append(ids, match[1])
	}
	return ids
}

// suit makes the cluster one on which a flag's specs can run.
func (p *production) suit(flag string) {
	p.tb.Helper()
	switch flag {
	case "--allow-cluster-config": // Its drills unpin the frequency.
		p.moveToSlowMetal()
		p.kube("-n", "accounts", "wait", "vm/ledger", "--for=condition=Ready", "--timeout=3m")
		p.kube("delete", "nodeclaims", "--selector=node.kubernetes.io/instance-type=c5n.metal")
	case "--allow-shared-controllers": // Karpenter's chart has two replicas.
		p.kube("-n", "kube-system", "set", "env", "deployment/karpenter", "DISABLE_LEADER_ELECTION=false")
		p.kube("-n", "kube-system", "patch", "deployment/karpenter", "--type=merge", "-p", `{"spec": {"replicas": 2,
			"template": {"spec": {"affinity": {"podAntiAffinity": null}, "topologySpreadConstraints": null}}}}`)
		p.kube("-n", "kube-system", "rollout", "status", "deployment/karpenter", "--timeout=3m")
	}
	NewWithT(p.tb).Eventually(p.state, "3m", "2s").
		Should(Satisfy(func(all []string) bool { return len(withoutOrphans(all)) == len(all) }))
}

func TestEverySpecPassesOnSomebodysClusterWithNoRightToSpare(t *testing.T) {
	if !*everySpec {
		t.Skip("`make test-cluster` runs this")
	}
	t.Parallel()
	all := legs()
	rulings, written := make([][]standin.Ruling, len(all)), make([]map[string]policy.Document, len(all))
	t.Run("with", func(t *testing.T) {
		for i, l := range all {
			t.Run(fmt.Sprint(cmp.Or(l.flag, "no-flag"), "-", l.part), func(t *testing.T) {
				t.Parallel()
				p := newBareProduction(t).onboard(strings.Fields(l.flag)...).inhabit()
				written[i] = p.stack().policies()
				defer func() { rulings[i] = p.rulings() }()
				l.run(t, p)
			})
		}
	})
	var spare []string
	for _, policies := range written {
		spare = lo.Union(spare, spareActions(policies, slices.Concat(rulings...)))
	}
	NewWithT(t).Expect(spare).To(ConsistOf(slices.Collect(maps.Keys(notForSpecs))))
}

func (l leg) run(t *testing.T, p *production) {
	t.Helper()
	g, args := NewWithT(t), append(strings.Fields(l.flag), l.selection)
	p.suit(l.flag)
	before, ids := p.state(), p.runnable(args...)
	if l.flag != "" {
		ids = lo.Without(ids, p.runnable(l.selection)...)
	}
	ids = lo.Filter(ids, func(_ string, i int) bool { return i%l.of == l.part })
	g.Expect(ids).NotTo(BeEmpty())
	done := p.exec(binary, p.run(append(args, "--focus=^("+strings.Join(ids, "|")+")$")...)...)
	t.Log(done.stdout)
	g.Expect(done.code).To(BeZero(), done.stderr)
	g.Expect(p.record().Specs).To(HaveEach(HaveField("Verdict", BeElementOf(reports.Passed, reports.Inapplicable))))
	g.Expect(lo.Reject(p.rulings(), func(r standin.Ruling, _ int) bool { return r.Decision == policy.Allowed })).
		To(BeEmpty())
	p.expectUntouched(before, map[string][]string{
		"--allow-cluster-config":     {"KubeVirt "},
		"--allow-shared-controllers": {"Pod karpenter-", "IP karpenter-", "Pod kube-ovn-"},
	}[l.flag]...)
}

func (p *production) rulings() (all []standin.Ruling) {
	p.tb.Helper()
	for _, line := range p.log("iam.log") {
		all = append(all, decode[standin.Ruling](p.tb, line))
	}
	return all
}

// spareActions takes each action out of each statement in turn, and lists those without which all calls still succeed.
func spareActions(policies map[string]policy.Document, rulings []standin.Ruling) (spare []string) {
	for role, whole := range policies {
		for i, statement := range whole.Statement {
			for _, action := range statement.Action {
				less := policy.Of(whole.Statement)
				less.Statement[i].Action = lo.Without(statement.Action, action)
				if notForSpecs[action] != "" || !slices.ContainsFunc(rulings, func(r standin.Ruling) bool {
					return path.Base(r.Role) == role && policy.Decide(r.Request, whole) == policy.Allowed &&
						policy.Decide(r.Request, less) != policy.Allowed
				}) {
					spare = append(spare, action)
				}
			}
		}
	}
	return spare
}
