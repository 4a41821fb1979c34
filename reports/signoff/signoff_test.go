package signoff_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/reports"
	"github.com/shakedown/shakedown/reports/signoff"
)

var catalogue = signoff.Catalogue{
	Causes: cause.All(),
	Specs: []signoff.Known{{ID: "start", Labels: []string{"lifecycle", "smoke"}},
		{ID: "stop", Labels: []string{"lifecycle"}}, {ID: "burst", Labels: []string{"scale"}}},
	Defaults: map[string]string{"sandbox": "!scale", "kind": "!scale", "cluster": "smoke"},
}

func leg(karpenter string) *reports.Run {
	run := &reports.Run{
		SchemaVersion: reports.SchemaVersion, Setup: reports.Setup{Name: "recommended", Digest: "sha256:a"},
		Target: reports.Target{Name: "sandbox",
			Versions: map[string]string{"karpenter": karpenter, "kubevirt": "v1.6.0"}, StandIns: []string{"EC2"}},
	}
	for _, id := range []string{"start", "stop"} {
		run.Specs = append(run.Specs, reports.NewSpec(id, id, nil, reports.Passed, ""))
	}
	return run
}

type matrix map[string]*reports.Run

func readPolicy(t *testing.T, content string) (signoff.Policy, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	NewWithT(t).Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return signoff.ReadPolicy(path, catalogue)
}

func (m matrix) save(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, run := range m {
		NewWithT(t).Expect(run.Save(filepath.Join(dir, name))).To(Succeed())
	}
	return dir
}

func decide(t *testing.T, dir, policyLines string) *reports.Matrix {
	t.Helper()
	policy, err := readPolicy(t, "version: 1\n"+policyLines)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return signoff.Decide(reports.Find(dir), policy, catalogue,
		time.Date(2027, time.January, 31, 23, 0, 0, 0, time.UTC))
}

func TestTheGate(t *testing.T) {
	const both, waiver = "karpenter: [v1.8.2, 1.14.1]\n", "waivers: [{spec: stop, reason: known, "
	verdict := func(verdict reports.Verdict) func(matrix) {
		return func(m matrix) { m["new"].Specs[1].Verdict = verdict }
	}
	stalls := func(m matrix) {
		m["new"].Specs[1].Verdict, m["new"].Specs[1].Findings = reports.Failed,
			[]finding.Finding{{Cause: finding.TSCFrequencyUnavailable}}
	}
	onCluster := func(standIns ...string) func(matrix) {
		return func(m matrix) {
			delete(m, "old")
			m["new"].Target.Name, m["new"].Target.StandIns, m["new"].Setup.Name = "cluster",
				append([]string{}, standIns...), "the cluster's own"
		}
	}
	onKind := func(change func(matrix)) func(matrix) {
		return func(m matrix) { m["new"].Target.Name = "kind"; change(m) }
	}
	// The policy needs only the first shard's spec.
	halves := func(change func(second *reports.Run)) func(matrix) {
		return func(m matrix) {
			m["second"] = leg("v1.14.1")
			for i, run := range []*reports.Run{m["new"], m["second"]} {
				run.Specs, run.Filter, run.Shard = run.Specs[i:i+1], "lifecycle", reports.Shard{Index: i + 1, Of: 2, Division: "a"}
			}
			change(m["second"])
		}
	}
	const first, lost = "labelFilter: smoke\n", `1 shard missing of the run of "lifecycle" on sandbox: 2/2`
	for name, c := range map[string]struct {
		policy   string
		change   func(matrix)
		headline string
		says     string
	}{
		"whole": {both, func(matrix) {}, "Signed off on stand-ins",
			"no passes for your own configuration"},
		"a version is missing": {both, func(m matrix) { delete(m, "new") }, "Refused", "1.14.1: 2 specs missing"},
		"a leg is filtered": {"", func(m matrix) {
			m["new"].Specs = m["new"].Specs[:1]
		}, "Refused", "1 spec missing: stop"},
		"a leg is partial": {waiver + "expires: 2030-01-01}]", func(m matrix) {
			m["new"].Partial = true
		}, "Refused", "partial"},
		"all shards":    {"", halves(func(*reports.Run) {}), "Signed off on stand-ins", ""},
		"a shard twice": {first, halves(func(r *reports.Run) { r.Shard.Index = 1 }), "Refused", lost},
		"a shard of another division": {first, halves(func(r *reports.Run) { r.Shard.Division = "b" }), "Refused",
			"the same release"},
		"a shard on another target": {first + "targets: [sandbox, kind]",
			halves(func(r *reports.Run) { r.Target.Name = "kind" }), "Refused", lost},
		"a shard of a target that does not count": {"targets: [sandbox]", func(m matrix) {
			m["kind"] = leg("v1.14.1")
			m["kind"].Target.Name, m["kind"].Shard = "kind", reports.Shard{Index: 1, Of: 2, Division: "a"}
		}, "Refused", "on kind: 2/2"},
		"a shard of another Karpenter": {first,
			halves(func(r *reports.Run) { r.Target.Versions["karpenter"] = "v1.3.3" }), "Refused", lost},
		"a shard beyond the last": {first, halves(func(r *reports.Run) { r.Shard.Index = 3 }), "Refused", "no shard 3/2"},
		"a skip":                  {"", verdict(reports.Skipped), "Refused", "skipped: stop"},
		"no conclusion":           {"", verdict(reports.Inconclusive), "Refused", "inconclusive: stop"},
		"an unknown verdict":      {"", verdict("fine"), "Refused", "unknown verdict"},
		"an inapplicable spec":    {"", verdict(reports.Inapplicable), "Signed off on stand-ins", ""},
		"a failure not required":  {"labelFilter: smoke", stalls, "Refused", "stop (tsc-frequency-unavailable)"},
		"a second try": {"", func(m matrix) {
			stalls(m)
			m["retry"] = leg("v1.14.1")
		}, "Refused", "failed: stop"},
		"another setup": {"setupDigest: sha256:a", func(m matrix) {
			m["new"].Setup.Digest = "sha256:b"
		}, "Refused", "not the policy's"},
		"two setups add up": {"", func(m matrix) {
			m["other"] = leg("v1.14.1")
			m["other"].Setup.Digest, m["other"].Specs, m["new"].Specs = "sha256:b", m["new"].Specs[:1],
				m["new"].Specs[1:]
		}, "Refused", "missing"},
		"specs beside the default ones": {"specs: [start]", func(m matrix) {
			m["new"].Specs = m["new"].Specs[:1]
		}, "Refused", "missing: stop"},
		"specs beside a filter": {"labelFilter: smoke\nspecs: [burst]", func(matrix) {}, "Refused",
			"1 spec missing: burst"},
		"a pass on another target": {"targets: [sandbox]", onKind(func(matrix) {}), "Signed off on stand-ins",
			"left out"},
		"a failure on another target": {"targets: [sandbox]", onKind(stalls), "Refused",
			"failed: stop (tsc-frequency-unavailable)"},
		"a skip on another target": {"targets: [sandbox]", onKind(verdict(reports.Skipped)), "Refused",
			"skipped: stop"},
		"a partial run on another target": {"targets: [sandbox]", onKind(func(m matrix) { m["new"].Partial = true }),
			"Refused", "partial"},
		"a waiver on another target": {"targets: [sandbox]\n" + waiver + "expires: 2030-01-01}]", onKind(stalls),
			"Signed off on stand-ins", "known"},
		"another KubeVirt": {"versions: {kubevirt: v1.7.0}", func(matrix) {}, "Refused",
			"was v1.6.0, not v1.7.0"},
		"a pair is missing": {both + "kubevirt: [v1.6.0, 1.8.0]", func(m matrix) {
			m["newest"] = leg("v1.14.1")
			m["newest"].Target.Versions["kubevirt"] = "v1.8.0"
		}, "Refused", "Karpenter v1.8.2, KubeVirt 1.8.0: 2 specs missing"},
		"halves on two KubeVirts": {"", func(m matrix) {
			m["other"] = leg("v1.14.1")
			m["other"].Target.Versions["kubevirt"] = "v1.8.0"
			m["new"].Specs, m["other"].Specs = m["new"].Specs[:1], m["other"].Specs[1:]
		}, "Refused", "KubeVirt v1.8.0, sandbox, recommended: 1 spec missing: start"},
		"a waiver for another KubeVirt": {waiver + "expires: 2030-01-01, kubevirt: v1.8.0}]", stalls, "Refused",
			"failed: stop"},
		"only real clusters count": {"targets: [cluster]", func(matrix) {}, "Refused", "No run counts"},
		"a sandbox as a cluster":   {"targets: [cluster]", onCluster("EC2"), "Refused", "No run counts"},
		"a real cluster":           {"targets: [cluster]", onCluster(), "Signed off", ""},
		"out of budget": {"budgets: [{spec: stop, measurement: seconds, max: 5}]", func(m matrix) {
			m["new"].Specs[1].Seconds = 6
		}, "Refused", "out of budget: stop"},
		"a budget without a figure": {"budgets: [{spec: stop, measurement: nodes, min: 5}]", func(matrix) {},
			"Refused", "missing: stop"},
		"a waived lack of a figure": {waiver + "expires: 2030-01-01}]\nbudgets: [{spec: stop, measurement: " +
			"nodes, min: 5}]", func(matrix) {}, "Refused", "missing: stop"},
		"a budget without its spec": {"budgets: [{spec: burst, measurement: nodes, min: 5}]", func(matrix) {},
			"Refused", "missing: burst"},
		"a waiver on its last day": {waiver + "expires: 2027-01-31, cause: tsc-frequency-unavailable}]", stalls,
			"Signed off on stand-ins, with waivers", "known"},
		"a waived skip": {waiver + "expires: 2030-01-01}]", verdict(reports.Skipped), "Refused",
			"skipped: stop"},
		"a waived gap": {waiver + "expires: 2030-01-01}]", func(m matrix) {
			m["new"].Specs = m["new"].Specs[:1]
		}, "Refused", "missing: stop"},
		"smoke on a sandbox as a cluster": {"", func(m matrix) {
			onCluster("EC2")(m)
			m["new"].Specs = m["new"].Specs[:1]
		}, "Refused", "missing: stop"},
		"smoke on a cluster beside a sandbox": {"targets: [sandbox, cluster]", func(m matrix) {
			onCluster()(m)
			m["old"], m["new"].Specs = leg("v1.8.2"), m["new"].Specs[:1]
		}, "Signed off on stand-ins", ""},
		"an expired waiver": {waiver + "expires: 2027-01-30}]", stalls, "Refused", "expired on 2027-01-30"},
		"a waiver for another cause": {waiver + "expires: 2030-01-01, cause: karpenter-oom}]", stalls, "Refused",
			"failed: stop"},
		"a waiver for another leg": {waiver + "expires: 2030-01-01, karpenter: v1.8.2}]", stalls, "Refused",
			"failed: stop"},
	} {
		t.Run(name, func(t *testing.T) {
			g, m := NewWithT(t), matrix{"old": leg("v1.8.2"), "new": leg("v1.14.1")}
			c.change(m)
			decided := decide(t, m.save(t), c.policy)
			g.Expect(decided.Headline()).To(Equal(c.headline), decided.Text())
			g.Expect(strings.Join(strings.Fields(decided.Text()), " ")).To(ContainSubstring(c.says))
		})
	}
}

func TestADamagedRunIsRefusedThoughTheOthersWouldDo(t *testing.T) {
	g, dir := NewWithT(t), matrix{"whole": leg("v1.8.2"), "damaged": leg("v1.8.2")}.save(t)
	path := filepath.Join(dir, "damaged", "run.json")
	whole, _ := os.ReadFile(path)
	for _, content := range []string{"", "{}", "null", string(whole[:len(whole)/2]),
		strings.Replace(string(whole), `"partial"`, `"x"`, 1), `{"schemaVersion": 2, "specs": 1}`} {
		g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		g.Expect(decide(t, dir, "").Refusals).To(HaveExactElements(ContainSubstring("damaged: run.json")), content)
	}
	g.Expect(os.Remove(path)).To(Succeed())
	g.Expect(decide(t, dir, "").Refusals).To(HaveExactElements(ContainSubstring("no such file")))
}

func TestLegsBehindALinkCount(t *testing.T) {
	g, failed := NewWithT(t), leg("v1.8.2")
	failed.Specs[0].Verdict = reports.Failed
	dir, elsewhere := matrix{"whole": leg("v1.8.2")}.save(t), matrix{"failed": failed}.save(t)
	g.Expect(os.Symlink(elsewhere, filepath.Join(dir, "more"))).To(Succeed())
	g.Expect(os.Symlink(dir, filepath.Join(elsewhere, "loop"))).To(Succeed())
	g.Expect(decide(t, dir, "").Refusals).To(HaveExactElements(ContainSubstring("failed: start")))
}

func TestAPolicyThatWouldBeLooserThanMeantIsRefused(t *testing.T) {
	for content, cause := range map[string]string{
		"target: [cluster]":               "line 2: target: no such field",
		"targets: []":                     "cannot be empty",
		"targets:\n# - cluster":           "targets: it has no value",
		"setupDigest: ''":                 "line 2: setupDigest: it has no value",
		"targets: [eks]":                  "none of sandbox",
		"labelFilter: lifecycle || scael": `label "scael"`,
		"specs: [stopp]":                  `no spec "stopp"`,
		"budgets: [{spec: stop, measurement: seconds}]": "a min or a max",
		"waivers: [{spec: stop, expires: 2027-01-01}]":  "needs a reason",
		"waivers: [{spec: stop, reason: known}]":        "on which it expires",
	} {
		_, err := readPolicy(t, "version: 1\n"+content)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)), content)
	}
}
