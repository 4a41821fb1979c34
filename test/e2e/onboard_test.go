package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/onboard"
	standin "github.com/shakedown/shakedown/internal/simulator/standin/aws"
	"github.com/shakedown/shakedown/reports"
)

// A stack is what `init` writes for CloudFormation.
type stack struct {
	Resources map[string]struct{ Properties resourceProperties }
}

type resourceProperties struct {
	RoleName                                 string
	PolicyDocument, AssumeRolePolicyDocument policy.Document
	ManagedPolicyArns                        []struct{ Ref string }
	Policies                                 []struct{ PolicyDocument policy.Document }
	KubernetesGroups                         []string
}

// policies has each role's by its name.
func (s stack) policies() map[string]policy.Document {
	all := map[string]policy.Document{}
	for _, resource := range s.Resources {
		role := resource.Properties
		for _, attached := range role.ManagedPolicyArns {
			all[role.RoleName] = policy.Of(all[role.RoleName].Statement,
				s.Resources[attached.Ref].Properties.PolicyDocument.Statement)
		}
		for _, inline := range role.Policies {
			all[role.RoleName] = policy.Of(all[role.RoleName].Statement, inline.PolicyDocument.Statement)
		}
	}
	return all
}

func (p *production) written(name string) string {
	return filepath.Join(p.dir, "shakedown-init", name)
}

func (p *production) stack() (written stack) {
	p.tb.Helper()
	content, err := os.ReadFile(p.written(onboard.CloudFormationFile))
	NewWithT(p.tb).Expect(yaml.Unmarshal(content, &written), err).To(Succeed())
	return written
}

// onboard does as `init` says.
func (p *production) onboard(flags ...string) *production {
	p.tb.Helper()
	p.initialize(flags...)
	p.kube("apply", "--warnings-as-errors", "-f", p.written(onboard.RBACFile))
	p.deployStack()
	p.login = p.loginAs(p.kubectl, "shakedown", "run")
	return p
}

// initialize also gives the configuration a sandbox's budgets.
func (p *production) initialize(flags ...string) result {
	p.tb.Helper()
	g := NewWithT(p.tb)
	p.env = append(p.env, "AWS_ACCESS_KEY_ID="+standin.AdministratorKey)
	done := p.expect(0, binary, append([]string{"init", "--context", p.context()}, flags...)...)
	config, err := cluster.ReadConfig(p.written(onboard.ConfigFile))
	g.Expect(err).NotTo(HaveOccurred())
	brisk, err := cluster.ReadConfig(absolute("testdata/config-v1.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	config.Budgets, config.Caps, p.config = brisk.Budgets, brisk.Caps, filepath.Join(p.dir, "brisk.yaml")
	content, err := yaml.Marshal(config)
	g.Expect(os.WriteFile(p.config, content, 0o600), err).To(Succeed())
	return done
}

// deployStack makes the roles through IAM, and has the user act as the one for runs.
func (p *production) deployStack() {
	p.tb.Helper()
	g, ctx, client, written := NewWithT(p.tb), p.tb.Context(), iam.NewFromConfig(p.cloud), p.stack()
	for _, resource := range written.Resources {
		if role := resource.Properties; role.RoleName != "" {
			g.Expect(client.CreateRole(ctx, &iam.CreateRoleInput{
				RoleName: &role.RoleName, AssumeRolePolicyDocument: new(role.AssumeRolePolicyDocument.JSON()),
			})).NotTo(BeNil())
			g.Expect(client.PutRolePolicy(ctx, &iam.PutRolePolicyInput{
				RoleName: &role.RoleName, PolicyName: new("all"), PolicyDocument: new(written.policies()[role.RoleName].JSON()),
			})).NotTo(BeNil())
		}
	}
	p.env = append(p.env, "AWS_ACCESS_KEY_ID="+written.Resources["RunRole"].Properties.RoleName)
}

// loginAsSession is a role's session, as an access entry maps it.
func (p *production) loginAsSession(name string, groups ...string) {
	p.tb.Helper()
	config, err := clientcmd.Load([]byte(p.kube("config", "view", "--raw")))
	NewWithT(p.tb).Expect(err).NotTo(HaveOccurred())
	user := config.AuthInfos[config.CurrentContext]
	user.Impersonate, user.ImpersonateGroups = "arn:aws:sts::111122223333:assumed-role/run/"+name, groups
	p.login = filepath.Join(p.dir, name+".kubeconfig")
	NewWithT(p.tb).Expect(clientcmd.WriteToFile(*config, p.login)).To(Succeed())
}

func TestInitTakesSomebodysClusterToItsFirstRun(t *testing.T) {
	t.Parallel()
	g, p := NewWithT(t), newBareProduction(t)
	words := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	before := p.state()
	g.Expect(p.initialize("--allow-shared-controllers").stdout).To(And(
		ContainSubstring("apply -f shakedown-init/rbac.yaml"), ContainSubstring("--allow-shared-controllers --dry-run")))
	g.Expect(p.state()).To(ConsistOf(before))
	g.Expect(p.log("cloud.log")).To(HaveEach(MatchRegexp(` GET |Action=(Describe|Get)`)))
	g.Expect(cluster.ReadConfig(p.config)).To(HaveField("AWS.KarpenterRole", standin.KarpenterRole))
	g.Expect(p.expect(2, binary, "init", "--context", p.context()).stderr).
		To(ContainSubstring("exists with other content"))

	// Nothing has been applied, and this user can only look.
	p.kube("create", "clusterrole", "look", "--verb=get,list,watch", "--resource=*.*")
	p.kube("create", "clusterrolebinding", "look", "--clusterrole=look", "--group=onlookers")
	p.kube("apply", "-f", absolute("testdata/intolerant.yaml"))
	p.loginAsSession("early", "onlookers")
	dry := []string{"--allow-shared-controllers", "--dry-run"}
	g.Expect(words(p.expect(2, binary, p.run(dry...)...).stderr)).To(And(
		ContainSubstring("nodepools.karpenter.sh: create, patch"),
		ContainSubstring("deployments.apps karpenter in kube-system: patch"),
		ContainSubstring("-fis of aws.fisRole does not exist"),
		ContainSubstring("NodePool vms run the DaemonSet default/intolerant"),
		ContainSubstring("NodePool general run the DaemonSet default/intolerant")))
	p.loginAsSession("stranger")
	g.Expect(words(p.expect(2, binary, p.run(dry...)...).stderr)).
		To(And(ContainSubstring("nodes: get, list, watch"), ContainSubstring("access to the cloud was not checked")))

	p.kube("delete", "-f", absolute("testdata/intolerant.yaml"))
	p.kube("apply", "--warnings-as-errors", "-f", p.written(onboard.RBACFile))
	p.deployStack()
	groups := p.stack().Resources["AccessEntry"].Properties.KubernetesGroups
	p.loginAsSession("first", groups...)
	g.Expect(p.expect(0, binary, p.run(dry...)...).stderr).To(BeEmpty())
	g.Expect(words(p.expect(0, binary, p.run("--allow-zone-outage", "--dry-run")...).stderr)).
		To(And(ContainSubstring("simulator denies"), ContainSubstring("ec2:ReplaceNetworkAclAssociation")))

	_, rest := p.startUntil("starting ", p.run("--focus=^linux-first-start$")...)
	namespace := p.kube("get", "namespaces", "-l", "shakedown.test/run", "-o=jsonpath={.items[0].metadata.name}")
	p.loginAsSession("renewed", groups...)
	p.kube("--kubeconfig", p.login, "-n", namespace, "auth", "can-i", "deletecollection", "virtualmachines.kubevirt.io")
	done := rest()
	g.Expect(done.code).To(BeZero(), done.stderr)
	g.Expect(p.record().Specs).To(HaveExactElements(HaveField("Verdict", reports.Passed)))
}
