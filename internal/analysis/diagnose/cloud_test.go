package diagnose_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/kube"
)

func savedCloud(t *testing.T, edits ...string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/aws.json")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return strings.NewReplacer(edits...).Replace(string(content))
}

// joining is a VM that waits for an instance in subnet-0b.
func joining(age time.Duration) objects {
	stuck := claim(age, launched)
	stuck.Labels, stuck.Status.ProviderID = map[string]string{corev1.LabelTopologyZone: "eu-west-1b"},
		"aws:///eu-west-1b/i-0bad"
	stuck.Spec.NodeClassRef = &karpv1.NodeClassReference{Name: "default"}
	class := &evidence.NodeClass{TypeMeta: metav1.TypeMeta{Kind: "EC2NodeClass"},
		ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	class.Status.Subnets = []evidence.CloudSubnet{{ID: "subnet-0a", Zone: "eu-west-1a"},
		{ID: "subnet-0b", Zone: "eu-west-1b"}}
	return objects{pool(), devices(), class, stuck, launcher("a", age), nominated(age),
		event("Node", "other", 0, "Starting kubelet.")}
}

func TestASubnetWithoutEgressIsProvenAtOnceFromSavedJSON(t *testing.T) {
	g := NewWithT(t)
	report := diagnoseText(t, savedCloud(t)+dump(t, joining(time.Second)...))
	g.Expect(causesOf(diagnoseText(t, dump(t, joining(time.Second)...)+savedCloud(t)))).To(Equal(causesOf(report)))
	g.Expect(causesOf(report)).To(HaveExactElements(finding.SubnetNoEgress))
	found := report.Findings[0]
	g.Expect(found.Confidence).To(Equal(finding.High))
	g.Expect(found.Summary).To(HavePrefix("subnet-0b in eu-west-1b routes 0.0.0.0/0 to the internet gateway igw-01, " +
		"but its nodes get no public address."))
	g.Expect(found.Evidence).To(ContainElement(And(HaveField("Object", "rtb-0b"), HaveField("Line", 21))))
	g.Expect(found.Remedy.Now[0].Commands).To(HaveExactElements(ContainSubstring(`[{"id":"subnet-0a"}]`),
		ContainSubstring("wait"), HaveSuffix("nodeclaim/vms-abcde")))
	g.Expect(causesOf(diagnoseText(t, savedCloud(t)))).To(HaveExactElements(finding.SubnetNoEgress))
}

func TestAnInstanceThatEndedIsNotTakenForOneThatBoots(t *testing.T) {
	g := NewWithT(t)
	cloud := savedCloud(t, `"GatewayId": "igw-01"`, `"TransitGatewayId": "tgw-01"`, `"running"`, `"terminated"`)
	report := diagnoseText(t, cloud+dump(t, joining(time.Hour)...))
	g.Expect(causesOf(report)).To(HaveExactElements(finding.NodeNotRegistered))
	found := report.Findings[0]
	g.Expect(found.Confidence).To(Equal(finding.Medium))
	g.Expect(found.Evidence).To(ContainElement(HaveField("Object", "i-0bad")))
	g.Expect(found.Remedy.Now).To(HaveExactElements(
		HaveField("Commands", HaveExactElements(ContainSubstring("--instance-ids i-0bad"))),
		HaveField("Commands", HaveExactElements(ContainSubstring("delete nodeclaim/vms-abcde")))))
}

func TestARemedyNamesTheInstanceThatTheSummaryIsAbout(t *testing.T) {
	cloud := savedCloud(t, `"GatewayId": "igw-01"`, `"TransitGatewayId": "tgw-01"`, `"running"`, `"terminated"`)
	all := joining(time.Hour)
	ended, _ := lo.Find(all, func(o evidence.Object) bool { return o.GetName() == "vms-abcde" })
	other := ended.(*karpv1.NodeClaim).DeepCopy()
	other.Name, other.Status.ProviderID = "vms-aaaaa", "aws:///eu-west-1b/i-0fee"
	found := diagnoseText(t, cloud+dump(t, append(objects{other}, all...)...)).Findings[0]
	g := NewWithT(t)
	g.Expect(found.Evidence).To(ContainElement(HaveField("Object", "NodeClaim vms-aaaaa")))
	g.Expect(found.Remedy.Now[0].Commands).To(HaveExactElements(ContainSubstring("--instance-ids i-0bad")))
}

func TestRoutesAreFollowedToTheirEnd(t *testing.T) {
	const igw, inA = `"GatewayId": "igw-01"`, `"SubnetId": "subnet-0b",` + "\n"
	endpoints := func(services ...string) (list string) {
		for _, service := range services {
			list += fmt.Sprintf(
				`,{"VpcEndpointId":"vpce-%x","VpcId":"vpc-01",`+
					`"ServiceName":"com.amazonaws.eu-west-1.%s","State":"available","PrivateDnsEnabled":true}`, service,
				service)
		}
		return `"VpcEndpoints": [` + list[1:] + "]"
	}
	toA := []string{inA, `"SubnetId": "subnet-0a",`}
	for name, c := range map[string]struct {
		edits []string
		// says is empty where the routes are not to blame.
		says, undecided string
	}{
		"a public address": {edits: []string{inA, inA + `"PublicIpAddress": "203.0.113.9",`}},
		"a NAT gateway":    {edits: toA},
		"a NAT gateway, failed": {edits: append(toA, `"State": "available"`, `"State": "failed"`),
			says: "nat-01, which is failed"},
		"a private NAT gateway": {edits: append(toA, `: "public"`, `: "private"`), says: "is private"},
		"a NAT behind itself": {edits: append(toA, `"nat-01", "SubnetId": "subnet-0b"`,
			`"nat-01", "SubnetId": "subnet-0a"`), says: "no route leads to an internet gateway"},
		"a blackhole":      {edits: []string{`"active"`, `"blackhole"`}, says: "no longer exists"},
		"no default route": {edits: []string{"0.0.0.0/0", "10.0.0.0/8"}, says: "has no default route"},
		"a transit gateway": {edits: []string{igw, `"TransitGatewayId": "tgw-01"`},
			undecided: "cannot be decided: it routes 0.0.0.0/0 to tgw-01"},
		"halves to a transit gateway": {edits: []string{`"0.0.0.0/0", ` + igw,
			`"0.0.0.0/1", "TransitGatewayId": "tgw-01"`}, undecided: "tgw-01"},
		"only a route to a hub": {edits: []string{`"0.0.0.0/0", ` + igw,
			`"10.0.0.0/8", "TransitGatewayId": "tgw-01"`}, undecided: "tgw-01"},
		"a firewall": {edits: []string{igw, `"GatewayId": "vpce-01"`}, undecided: "cannot be decided"},
		"some endpoints": {edits: []string{`"VpcEndpoints": []`, endpoints("ec2", "sts")},
			says: "no public address"},
		"all endpoints": {edits: []string{`"VpcEndpoints": []`,
			endpoints("ec2", "sts", "ecr.api", "ecr.dkr", "s3")}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			found := diagnoseText(t, savedCloud(t, c.edits...)+dump(t, joining(time.Hour)...)).Findings[0]
			if c.says != "" {
				g.Expect(found).To(
					And(HaveField("Cause", finding.SubnetNoEgress), HaveField("Summary", ContainSubstring(c.says))))
				return
			}
			if g.Expect(found.Cause).To(Equal(finding.NodeNotRegistered)); c.undecided != "" {
				g.Expect(found.NotChecked).To(ContainElement(HaveField("Why", ContainSubstring(c.undecided))))
			}
		})
	}
}

func TestAConsoleTellsRejectedCredentialsAndKeepsNothingElse(t *testing.T) {
	g := NewWithT(t)
	console := `{"InstanceId": "i-0bad", "Output": "+ export KEY=swordfish\n` +
		`kubelet[9]: \"Unable to register node with API server\" err=\"Unauthorized\"\n"}`
	input := savedCloud(t) + console + "\n" + dump(t, joining(time.Second)...)
	g.Expect(causesOf(diagnoseText(t, input))).To(HaveExactElements(finding.NodeAuthRejected))
	snapshot, err := evidence.Read([]string{"-"}, strings.NewReader(input))
	g.Expect(fmt.Sprint(snapshot.Cloud), err).NotTo(Or(ContainSubstring("swordfish"), ContainSubstring("hunter2")))
	g.Expect(evidence.Read([]string{"-"}, strings.NewReader(savedCloud(t)[:200]))).Error().To(
		MatchError(ContainSubstring("cut short")))
}

func TestWithoutTheCloudASharedZoneIsNoticed(t *testing.T) {
	g := NewWithT(t)
	joined := claim(time.Hour, status.Condition{Type: "Initialized", Status: metav1.ConditionTrue})
	joined.Name, joined.Labels = "vms-fghij", map[string]string{corev1.LabelTopologyZone: "eu-west-1a"}
	found := only(t, snapshotOf(append(joining(time.Hour), joined)...))
	g.Expect(found.Cause).To(Equal(finding.NodeNotRegistered))
	g.Expect(found.Summary).To(
		ContainSubstring("Every node that fails is in eu-west-1b, so check the routes of subnet-0b"))
	g.Expect(found.NotChecked).To(ContainElement(HaveField("Command", ContainSubstring("route-tables"))))
	g.Expect(only(t, snapshotOf(joining(time.Hour)...)).Summary).NotTo(ContainSubstring("Every node"),
		"one node by itself shares nothing")
}

func TestAPodOnADeadNodeIsForcedOnlyWhenTheInstanceIsOff(t *testing.T) {
	g := NewWithT(t)
	node, pod := metalNode("1Gi"), launcher("win", time.Hour)
	node.DeletionTimestamp, node.Status.Conditions[0].Status = new(ago(time.Minute)), corev1.ConditionUnknown
	pod.Spec.NodeName, pod.Status.Phase, pod.DeletionTimestamp = node.Name, corev1.PodRunning, new(ago(-time.Hour))
	g.Expect(only(t, snapshotOf(node, pod)).Remedy.Now[0]).To(
		And(HaveField("ID", ""), HaveField("SideEffects", ContainSubstring("second copy"))))
	node.Spec.Taints = []corev1.Taint{{Key: kube.TaintShutDown}}
	g.Expect(only(t, snapshotOf(node, pod)).Remedy.Now[0].ID).To(Equal(finding.StepReleaseDeadNode))
	pod.DeletionTimestamp = new(ago(-time.Minute))
	g.Expect(diagnose.Diagnose(snapshotOf(node, pod)).Findings).To(BeEmpty(), "a minute's wait is no stall")
}

func TestAPodSharesTheFateOfItsDeletedClaimUntilAnotherLaunches(t *testing.T) {
	g := NewWithT(t)
	refused := event("NodeClaim", "vms-abcde", 5*time.Second, "InsufficientFreeAddressesInSubnet: There are not "+
		"enough free addresses in subnet 'subnet-0b' to satisfy the requested number of instances.")
	all := objects{pool(), devices(), launcher("a", 10*time.Second), nominated(9 * time.Second), refused}
	g.Expect(only(t, snapshotOf(all...)).Cause).To(Equal(finding.CloudSubnetExhausted))
	next := claim(time.Second, launched)
	next.Name, next.Status.ProviderID = "vms-fghij", "aws:///eu-west-1a/i-01"
	g.Expect(diagnose.Diagnose(snapshotOf(append(all, next)...)).Findings).To(BeEmpty())
}
