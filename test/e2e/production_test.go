package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	standin "github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

// A production is a held sandbox with somebody's VM in it.
// A run knows only its kubeconfig and endpoint, and has only the rights that `init` wrote.
type production struct {
	*user
	kubectl, admin, login, config string
	// cloud is an administrator's access.
	cloud aws.Config
}

func newProduction(tb testing.TB, args ...string) *production {
	tb.Helper()
	return newEmptyProduction(tb, args...).inhabit()
}

func (p *production) inhabit() *production {
	p.tb.Helper()
	p.kube("apply", "-f", absolute("testdata/production.yaml"))
	p.kube("-n", "accounts", "wait", "vm/ledger", "--for=condition=Ready", "--timeout=3m")
	return p
}

// moveToSlowMetal leaves a run faster types, whose nodes cannot change the TSC frequency.
func (p *production) moveToSlowMetal() {
	p.tb.Helper()
	p.kube("-n", "accounts", "patch", "vm/ledger", "--type=merge", "-p",
		`{"spec":{"template":{"spec":{"nodeSelector":{"node.kubernetes.io/instance-type":"m5.metal"}}}}}`)
	p.kube("-n", "accounts", "delete", "vmi/ledger")
	p.kube("wait", "--for=create", "--timeout=3m", "nodes",
		"--selector=node.kubernetes.io/instance-type=m5.metal,cpu-timer.node.kubevirt.io/tsc-frequency")
}

func newEmptyProduction(tb testing.TB, args ...string) *production {
	tb.Helper()
	return newBareProduction(tb, args...).onboard()
}

// newBareProduction is not set up for runs yet.
func newBareProduction(tb testing.TB, args ...string) *production {
	tb.Helper()
	p := &production{user: newUser(tb)}
	if _, timed := tb.(*testing.B); !timed {
		p.env = append(p.env, "GOMAXPROCS=1") // Several tests share the cores.
	}
	p.kubectl = p.sandboxUp(args...)
	p.admin = p.variable("KUBECONFIG")
	p.cloud = aws.Config{Region: "us-west-2", BaseEndpoint: new(p.variable("AWS_ENDPOINT_URL")),
		Credentials: credentials.NewStaticCredentialsProvider(standin.AdministratorKey, "dummy", "")}
	return p
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path)
	return whole
}

func (u *user) variable(name string) (value string) {
	for _, setting := range u.env {
		if last, found := strings.CutPrefix(setting, name+"="); found {
			value = last
		}
	}
	return value
}

func (p *production) kube(args ...string) string {
	p.tb.Helper()
	return p.expect(0, p.kubectl, args...).stdout
}

func (p *production) sweep(args ...string) []string {
	return append([]string{"sweep", "--kubeconfig", p.login, "--context", p.context(), "--config", p.config}, args...)
}

func (p *production) context() string { return strings.TrimSpace(p.kube("config", "current-context")) }

func (p *production) run(args ...string) []string {
	return slices.Concat([]string{"run", "--target=cluster", "--report-dir=out", "--program=kubectl=" + p.kubectl},
		p.sweep(args...)[1:])
}

// state lists all that a run could leave behind, or take away.
func (p *production) state() []string {
	p.tb.Helper()
	g, ctx := NewWithT(p.tb), p.tb.Context()
	all := strings.Split(p.kube("get", "-A",
		"namespaces,nodes,nodepools,nodeclaims,nodeoverlays,subnets,ips,kubevirts,vmi,pods,pv", "--no-headers",
		"-o", "custom-columns=KIND:.kind,NAME:.metadata.name,UID:.metadata.uid,TAINTS:.spec.taints,NODE:.spec.nodeName"),
		"\n")
	for i, line := range all {
		all[i] = strings.Join(strings.Fields(line), " ")
	}
	instances, err := paged.Instances(ctx, ec2.NewFromConfig(p.cloud),
		paged.Filter("instance-state-name", "pending", "running", "stopping", "stopped"))
	g.Expect(err).NotTo(HaveOccurred())
	for _, instance := range instances {
		all = append(all, "Instance "+*instance.InstanceId)
	}
	templates, err := paged.All(ctx, fis.NewListExperimentTemplatesPaginator(fis.NewFromConfig(p.cloud), nil),
		func(page *fis.ListExperimentTemplatesOutput) []fistypes.ExperimentTemplateSummary {
			return page.ExperimentTemplates
		})
	g.Expect(err).NotTo(HaveOccurred())
	for _, template := range templates {
		all = append(all, "Template "+*template.Id)
	}
	return all
}

// withoutOrphans leaves out the pods of nodes that have gone, which Kubernetes collects within a minute.
func withoutOrphans(state []string) []string {
	return slices.DeleteFunc(slices.Clone(state), func(line string) bool {
		node := line[strings.LastIndex(line, " ")+1:]
		return strings.HasPrefix(line, "Pod ") && node != "<none>" &&
			!slices.ContainsFunc(state, func(other string) bool { return strings.HasPrefix(other, "Node "+node+" ") })
	})
}

type auditEvent struct {
	Verb, RequestURI string
	User             struct{ Username string }
	ObjectRef        struct{ Resource, Namespace, Name string }
}

// log has the lines of one of the sandbox's.
func (p *production) log(name string) []string {
	p.tb.Helper()
	dir := regexp.MustCompile(`.*shakedown-sandbox-\w+`).FindString(p.admin)
	content, err := os.ReadFile(filepath.Join(dir, "logs", name))
	NewWithT(p.tb).Expect(err).NotTo(HaveOccurred())
	return slices.Collect(strings.Lines(string(content)))
}

// writes lists what the run's identities have asked the API server and the cloud to change.
func (p *production) writes() (inCluster []auditEvent, inCloud []string) {
	p.tb.Helper()
	for _, line := range p.log("audit.log") {
		if event := decode[auditEvent](p.tb, line); event.User.Username == "system:serviceaccount:shakedown:run" &&
			!strings.HasPrefix(event.ObjectRef.Resource, "selfsubject") {
			inCluster = append(inCluster, event)
		}
	}
	reads := regexp.MustCompile(` GET |Action=(Describe|Get|Simulate)|^\S+/` + standin.AdministratorKey + ` `)
	return inCluster, slices.DeleteFunc(p.log("cloud.log"), reads.MatchString)
}

// expectUntouched takes the state from before the run, and the starts of the lines that a flag let it change.
func (p *production) expectUntouched(before []string, consented ...string) {
	p.tb.Helper()
	guarded := func(state []string) []string {
		return lo.Reject(state, func(line string, _ int) bool {
			return slices.ContainsFunc(consented, func(start string) bool { return strings.HasPrefix(line, start) })
		})
	}
	g, before := NewWithT(p.tb), guarded(before)
	g.Expect(guarded(withoutOrphans(p.state()))).To(ConsistOf(before))
	g.Eventually(func() []string { return guarded(p.state()) }, "3m", "2s").Should(ConsistOf(before))
	inCluster, inCloud := p.writes()
	g.Expect(inCluster).NotTo(BeEmpty())
	for _, write := range inCluster {
		switch to := write.ObjectRef; {
		case to.Resource == "leases":
			g.Expect(to.Name).To(Equal("shakedown-run"))
		case strings.HasPrefix(to.Namespace, "shakedown-"):
		case to.Resource == "kubevirts" && slices.Contains(consented, "KubeVirt "):
		case write.Verb == "deletecollection":
			g.Expect(write.RequestURI).To(ContainSubstring("labelSelector=shakedown.test"))
		default:
			g.Expect(before).NotTo(ContainElement(ContainSubstring(" "+to.Name+" ")), "%+v", write)
		}
	}
	for _, line := range before {
		if instance, found := strings.CutPrefix(line, "Instance "); found {
			g.Expect(inCloud).NotTo(ContainElement(ContainSubstring(instance)))
		}
	}
}
