package fault_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

// The stand-in's only NAT gateway is in zone a.
const subnetInA, subnetInB, zoneB = "subnet-0000000000000000a", "subnet-0000000000000000b", aws.Region + "b"

func nodeIn(t *testing.T, clients fault.Clients, subnet, zone string) *corev1.Node {
	t.Helper()
	node := launchIn(t, clients, subnet, 1, ec2types.DefaultTargetCapacityTypeOnDemand)[0]
	node.Labels = map[string]string{corev1.LabelTopologyZone: zone}
	return node
}

func onlyExperiment(t *testing.T, clients fault.Clients) *fistypes.Experiment {
	t.Helper()
	g, client := NewWithT(t), fis.NewFromConfig(clients.Cloud.Config)
	all, err := paged.All(t.Context(), fis.NewListExperimentsPaginator(client, nil),
		func(page *fis.ListExperimentsOutput) []fistypes.ExperimentSummary { return page.Experiments })
	g.Expect(all, err).To(HaveLen(1))
	one, err := client.GetExperiment(t.Context(), &fis.GetExperimentInput{Id: all[0].Id})
	g.Expect(err).NotTo(HaveOccurred())
	return one.Experiment
}

func TestAZoneIsNotCutWhenItsGatewayServesOthers(t *testing.T) {
	clients := newClients(t)
	cut := fault.CutOffZone(nodeIn(t, clients, subnetInA, aws.Region+"a"))
	NewWithT(t).Expect(fault.Prepare(t.Context(), clients, cut)).Error().To(MatchError(ContainSubstring("also serves")))
}

func TestAZoneIsNotCutWhenEKSIsInTheNodesSubnet(t *testing.T) {
	g, clients := NewWithT(t), newClients(t)
	g.Expect(ec2.NewFromConfig(clients.Cloud.Config).CreateNetworkInterface(t.Context(), &ec2.CreateNetworkInterfaceInput{
		SubnetId: new(subnetInB), Description: new("Amazon EKS production"),
	})).NotTo(BeNil())
	cut := fault.CutOffZone(nodeIn(t, clients, subnetInB, zoneB))
	g.Expect(fault.Prepare(t.Context(), clients, cut)).Error().To(MatchError(ContainSubstring("would stay ready")))
}

func TestAZoneIsNotCutWhenItHasTheCallersAddress(t *testing.T) {
	g, clients := NewWithT(t), newClients(t)
	g.Expect(ec2.NewFromConfig(clients.Cloud.Config).CreateSubnet(t.Context(), &ec2.CreateSubnetInput{
		VpcId: new("vpc-00000000000000001"), AvailabilityZone: new(zoneB), CidrBlock: new("127.0.0.0/24"),
	})).NotTo(BeNil())
	cut := fault.CutOffZone(nodeIn(t, clients, subnetInB, zoneB))
	g.Expect(fault.Prepare(t.Context(), clients, cut)).Error().To(MatchError(ContainSubstring("itself runs in")))
}

func TestAZoneIsNotCutWhenItHasTheCallersPod(t *testing.T) {
	addresses, _ := net.InterfaceAddrs()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "ci"}, Spec: corev1.PodSpec{NodeName: "runner"}}
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			pod.Status.PodIP = own.IP.String()
		}
	}
	if pod.Status.PodIP == "" {
		t.Skip("this machine has no address that a pod could have")
	}
	inB := map[string]string{corev1.LabelTopologyZone: zoneB}
	clients := newClients(t, pod, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "runner", Labels: inB}})
	cut := fault.CutOffZone(nodeIn(t, clients, subnetInB, zoneB))
	NewWithT(t).Expect(fault.Prepare(t.Context(), clients, cut)).Error().To(MatchError(ContainSubstring("itself runs in")))
}

func TestAZoneIsCutForTenMinutesAtMost(t *testing.T) {
	g, clients := NewWithT(t), newClients(t)
	in, err := fault.Prepare(t.Context(), clients, fault.CutOffZone(nodeIn(t, clients, subnetInB, zoneB)))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(in.Inject(t.Context())).To(Succeed())
	g.Expect(onlyExperiment(t, clients).Actions).
		To(HaveEach(HaveField("Parameters", HaveKeyWithValue("duration", "PT10M"))))
}

func throttle(t *testing.T, clients fault.Clients) *fault.Injection {
	t.Helper()
	clients.Cloud.KarpenterRole = aws.KarpenterRole
	in, err := fault.Prepare(t.Context(), clients, fault.Throttle())
	NewWithT(t).Expect(errors.Join(err, in.Inject(t.Context()))).To(Succeed())
	return in
}

func TestAnExperimentThatSomebodyStopsHasNotHeld(t *testing.T) {
	g, ctx, clients := NewWithT(t), t.Context(), newClients(t)
	in := throttle(t, clients)
	g.Expect(in.AwaitLanding(ctx)).To(Succeed())
	stop := &fis.StopExperimentInput{Id: onlyExperiment(t, clients).Id}
	g.Expect(fis.NewFromConfig(clients.Cloud.Config).StopExperiment(ctx, stop)).NotTo(BeNil())
	g.Expect(in.Held(ctx)).To(MatchError(ContainSubstring("emergency stop")))
}

func TestAnExperimentThatRunsOutBeforeItsUndoHasNotHeld(t *testing.T) {
	in := throttle(t, clientsWith(t, aws.Options{Machines: noMachines{}, Minute: time.Microsecond}))
	NewWithT(t).Eventually(in.Held, "5s").WithContext(t.Context()).
		Should(MatchError(ContainSubstring("ended as completed")))
}

func TestTheSafetyLeverAlsoBarsFaultsWithoutFIS(t *testing.T) {
	g, ctx, clients := NewWithT(t), t.Context(), newClients(t)
	g.Expect(fis.NewFromConfig(clients.Cloud.Config).UpdateSafetyLeverState(ctx, &fis.UpdateSafetyLeverStateInput{
		Id: new("default"), State: &fistypes.UpdateSafetyLeverStateInput{Status: "engaged", Reason: new("an incident")},
	})).NotTo(BeNil())
	direct := fault.ThroughEC2.Terminate(nodeIn(t, clients, subnetInB, zoneB))
	g.Expect(fault.Prepare(ctx, clients, direct)).Error().To(MatchError(ContainSubstring("lever is engaged: an incident")))
}
