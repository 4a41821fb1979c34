package onboard

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/cloud/policy"
)

var keep = flag.String("keep", "", "write the files into this folder, for cfn-lint and Terraform to check")

func govCloud(name string) cluster.Survey {
	return cluster.Survey{
		Layout: cluster.Layout{Karpenter: "karpenter", KubeOVN: "kube-system", KubeVirt: "kubevirt"}, Pools: []string{"vms"},
		EKS: true, AccessEntries: true,
		AWS: &policy.Scope{
			Partition: "aws-us-gov", Account: "011122223333", Region: "us-gov-west-1", Cluster: name, Zone: true,
			Controllers: true, KarpenterRole: "arn:aws-us-gov:iam::011122223333:role/team/karpenter",
		},
	}
}

func prepare(t *testing.T, survey cluster.Survey, wishes Wishes) (Kit, cluster.Config) {
	t.Helper()
	g, dir := NewWithT(t), t.TempDir()
	kit, err := Prepare(t.Context(), survey, wishes)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.WriteFile(filepath.Join(dir, ConfigFile), []byte(kit.Files[ConfigFile]), 0o600)).To(Succeed())
	config, err := cluster.ReadConfig(filepath.Join(dir, ConfigFile))
	g.Expect(err).NotTo(HaveOccurred())
	return kit, config
}

type stack struct {
	Resources map[string]struct {
		Properties struct {
			RoleName, ClusterName                    string
			PolicyDocument, AssumeRolePolicyDocument policy.Document
			Policies                                 []struct{ PolicyDocument policy.Document }
		}
	}
}

func TestCloudFormationAndTerraformHaveTheSamePoliciesInTheClustersPartition(t *testing.T) {
	g := NewWithT(t)
	const trusted = "arn:aws-us-gov:iam::011122223333:role/ci"
	kit, config := prepare(t, govCloud("2024"), Wishes{Trust: []string{trusted}})
	var made stack
	g.Expect(yaml.Unmarshal([]byte(kit.Files[CloudFormationFile]), &made)).To(Succeed())
	run, fis := made.Resources["RunRole"].Properties, made.Resources["FISRole"].Properties
	g.Expect(config.AWS.FISRole).To(Equal("arn:aws-us-gov:iam::011122223333:role/" + fis.RoleName))
	g.Expect(made.Resources["AccessEntry"].Properties.ClusterName).To(Equal("2024"))
	g.Expect(run.AssumeRolePolicyDocument).To(Equal(policy.Trusting(trusted)))
	caller := made.Resources["RunPolicy"].Properties.PolicyDocument
	g.Expect(caller.Statement).To(ContainElement(HaveField("Resource", policy.List{config.AWS.FISRole})))

	var inTerraform []policy.Document
	encoded := regexp.MustCompile(`(?s)jsonencode\((.*?)\)\n`)
	for _, match := range encoded.FindAllStringSubmatch(kit.Files[TerraformFile], -1) {
		inTerraform = append(inTerraform, lo.Must(policy.Parse([]byte(match[1]))))
	}
	g.Expect(inTerraform).To(ConsistOf(caller, run.AssumeRolePolicyDocument, fis.AssumeRolePolicyDocument,
		fis.Policies[0].PolicyDocument))
	for name, content := range kit.Files {
		g.Expect(content).NotTo(MatchRegexp(`arn:(aws|\*):`), name)
		if *keep != "" {
			g.Expect(os.WriteFile(filepath.Join(*keep, name), []byte(content), 0o600)).To(Succeed())
		}
	}
}

func TestEveryClusterGetsRolesWithValidNamesOfItsOwn(t *testing.T) {
	var stems []string
	for _, name := range []string{"a_b", "a-b", "a.b", strings.Repeat("a", 100), strings.Repeat("a", 99)} {
		named, err := newRoles(*govCloud(name).AWS, nil)
		NewWithT(t).Expect(named.Stem+"-run", err).To(MatchRegexp(`^[a-zA-Z][a-zA-Z0-9-]{0,63}$`))
		stems = append(stems, named.Stem)
	}
	NewWithT(t).Expect(lo.Uniq(stems)).To(Equal(stems))
}

func TestWhatWouldWidenAPolicyOrRunAsCodeIsRefused(t *testing.T) {
	g := NewWithT(t)
	for _, name := range []string{"*", "${file(1)}", "a\nb", "$(CLUSTER)"} {
		g.Expect(newRoles(*govCloud(name).AWS, nil)).Error().To(MatchError(ContainSubstring("cannot be the name")))
	}
	wild := *govCloud("labs").AWS
	wild.KarpenterRole = "arn:aws:iam::011122223333:role/*"
	g.Expect(newRoles(wild, nil)).Error().To(MatchError(ContainSubstring("Karpenter's role")))
	g.Expect(Wishes{Trust: []string{"*"}}.Validate()).To(MatchError(ContainSubstring("--trust")))
}

func TestTheStepsKeepOddNamesAsWords(t *testing.T) {
	const odd = "it's $(false)\n; x"
	survey := govCloud("labs")
	survey.EKS, survey.AccessEntries = false, false
	kit, _ := prepare(t, survey, Wishes{
		Dir: "my files", Access: cluster.Options{Context: odd, Consents: []target.Consent{target.ConsentZone}},
	})
	const stubs = `set -e; kubectl() { printf '[%s]' "$@"; }; aws() { :; }; shakedown() { kubectl "$@"; }` + "\n"
	out, err := exec.CommandContext(t.Context(), "sh", "-c", stubs+kit.Steps).CombinedOutput()
	NewWithT(t).Expect(string(out), err).To(Equal("[--context][" + odd + "][apply][-f][my files/rbac.yaml]" +
		"[run][--target][cluster][--context][" + odd + "][--config][my files/shakedown.yaml]" +
		"[--allow-zone-outage][--dry-run]"))
	NewWithT(t).Expect(kit.Steps).To(ContainSubstring("aws-auth"))
	NewWithT(t).Expect(kit.Files[CloudFormationFile] + kit.Files[TerraformFile]).NotTo(MatchRegexp("(?i)access_?entry"))
}

func TestAKSGetsItsGroupAndNoRoles(t *testing.T) {
	where := &cluster.Azure{Subscription: "1e3", NodeResourceGroup: "MC_(labs)"}
	kit, config := prepare(t, cluster.Survey{Azure: where}, Wishes{})
	NewWithT(t).Expect(config.Azure).To(Equal(where))
	NewWithT(t).Expect(lo.Keys(kit.Files)).To(ConsistOf(ConfigFile, RBACFile))
}

func TestARegistryTakesThePlaceOfEveryImage(t *testing.T) {
	g := NewWithT(t)
	const mirror = "registry.example.com:5000/mirror/"
	kit, config := prepare(t, govCloud("labs"), Wishes{Registry: mirror})
	for i, image := range config.Images.List() {
		g.Expect(image.Reference).To(HavePrefix(mirror))
		g.Expect(kit.Steps).To(ContainSubstring(" " + target.DefaultImages()[i].Reference + " " + image.Reference + "\n"))
	}
	_, config = prepare(t, govCloud("labs"), Wishes{})
	g.Expect(config.Images).To(BeZero())
	g.Expect(Wishes{Registry: mirror}.Validate()).To(Succeed())
	for _, bad := range []string{"mirror", "https://user:secret@example.com", "example.com/a b"} {
		g.Expect(Wishes{Registry: bad}.Validate()).To(MatchError(HavePrefix("--registry must")))
	}
}
