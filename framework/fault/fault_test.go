package fault_test

import (
	"encoding/json"
	"errors"
	"net/http/httptest"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

type noMachines struct{}

func (noMachines) Booted(aws.Instance, bool)     {}
func (noMachines) Connected(aws.Instance, bool)  {}
func (noMachines) PoweredOff(aws.Instance, bool) {}

func newClients(t *testing.T, objects ...client.Object) fault.Clients {
	t.Helper()
	const lag = 20 * time.Millisecond
	options := aws.Options{Machines: noMachines{}, Minute: time.Hour, Lag: lag, MetalBootDelay: 2 * lag}
	return clientsWith(t, options, objects...)
}

func clientsWith(t *testing.T, options aws.Options, objects ...client.Object) fault.Clients {
	t.Helper()
	server := httptest.NewServer(aws.New(options))
	t.Cleanup(server.Close)
	api := fake.NewClientBuilder().WithScheme(kube.Scheme()).WithObjects(objects...).Build()
	return fault.Clients{Kube: api, Namespace: "run", Cloud: &target.Cloud{
		Config: sdk.Config{Region: aws.Region, BaseEndpoint: &server.URL,
			Credentials: credentials.NewStaticCredentialsProvider(aws.AdministratorKey, "dummy", "")}, FISRole: aws.FISRole,
	}}
}

// launch returns at once, before EC2's reads know the instances.
func launch(t *testing.T, clients fault.Clients, count int32, kind ec2types.DefaultTargetCapacityType) []*corev1.Node {
	t.Helper()
	return launchIn(t, clients, subnetInA, count, kind)
}

func launchIn(
	t *testing.T, clients fault.Clients, subnet string, count int32, capacityType ec2types.DefaultTargetCapacityType,
) (nodes []*corev1.Node) {
	t.Helper()
	cloud, name := ec2.NewFromConfig(clients.Cloud.Config), new(string(capacityType))
	_, _ = cloud.CreateLaunchTemplate(t.Context(),
		&ec2.CreateLaunchTemplateInput{LaunchTemplateName: name, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{}})
	fleet, err := cloud.CreateFleet(t.Context(), &ec2.CreateFleetInput{
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeInstance, Tags: []ec2types.Tag{
			{Key: new("karpenter.sh/nodepool"), Value: new("shakedown-test")},
		}}},
		Type: "instant", TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: &count, DefaultTargetCapacityType: capacityType,
		},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: name},
			Overrides: []ec2types.FleetLaunchTemplateOverridesRequest{
				{InstanceType: "c5n.metal", SubnetId: &subnet},
			},
		}},
	})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, instance := range fleet.Instances {
		nodes = append(nodes, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "aws:///us-west-2a/" + instance.InstanceIds[0]}})
	}
	return nodes
}

func storedUndos(t *testing.T, clients fault.Clients) (undos []fault.Undo) {
	t.Helper()
	var records corev1.ConfigMapList
	NewWithT(t).Expect(clients.Kube.List(t.Context(), &records)).To(Succeed())
	for _, record := range records.Items {
		undos = append(undos, fault.Undo{})
		NewWithT(t).Expect(json.Unmarshal([]byte(record.Data["undo.json"]), &undos[len(undos)-1])).To(Succeed())
	}
	return undos
}

func TestTwelveInstancesAreInterruptedAndTheStoredUndoRemovesOnlyItsOwnTemplate(t *testing.T) {
	g, ctx, clients := NewWithT(t), t.Context(), newClients(t)
	experiments := fis.NewFromConfig(clients.Cloud.Config)
	// The fault's own template is then on the second page.
	for range 101 {
		g.Expect(experiments.CreateExperimentTemplate(ctx, &fis.CreateExperimentTemplateInput{
			Description: new("someone else's"), RoleArn: new(aws.FISRole),
			StopConditions: []fistypes.CreateExperimentTemplateStopConditionInput{{Source: new("none")}},
			Targets: map[string]fistypes.CreateExperimentTemplateTargetInput{
				"t": {ResourceType: new("aws:ec2:instance"), SelectionMode: new("ALL"), ResourceArns: []string{aws.FISRole}},
			},
			Actions: map[string]fistypes.CreateExperimentTemplateActionInput{
				"a": {ActionId: new("aws:ec2:stop-instances"), Targets: map[string]string{"Instances": "t"}},
			},
		})).NotTo(BeNil())
	}
	in, err := fault.Prepare(ctx, clients, fault.SpotInterruption(launch(t, clients, 12, "spot")...))
	g.Expect(err).NotTo(HaveOccurred())
	undos := storedUndos(t, clients)
	g.Expect(undos).To(HaveLen(1), "the undo is not recorded before the injection")
	g.Expect(errors.Join(in.Inject(ctx), in.AwaitLanding(ctx))).To(Succeed())

	g.Expect(errors.Join(undos[0].Revert(ctx, clients), undos[0].Revert(ctx, clients))).To(Succeed())
	g.Expect(storedUndos(t, clients)).To(BeEmpty())
	g.Expect(onlyExperiment(t, clients).State.Status).To(Equal(fistypes.ExperimentStatusStopped))
	g.Expect(paged.All(ctx, fis.NewListExperimentTemplatesPaginator(experiments, &fis.ListExperimentTemplatesInput{}),
		func(page *fis.ListExperimentTemplatesOutput) []fistypes.ExperimentTemplateSummary {
			return page.ExperimentTemplates
		})).To(HaveLen(101))
}

func TestOneExperimentHitsFiftyInstancesAndNoMore(t *testing.T) {
	g, ctx, clients := NewWithT(t), t.Context(), newClients(t)
	nodes := launch(t, clients, 51, "spot")
	g.Expect(fault.Prepare(ctx, clients, fault.SpotInterruption(nodes...))).Error().
		To(MatchError(ContainSubstring("at most 50 instances")))
	in, err := fault.Prepare(ctx, clients, fault.SpotInterruption(nodes[1:]...))
	g.Expect(errors.Join(err, in.Inject(ctx), in.AwaitLanding(ctx))).To(Succeed())
}

func TestAFaultThatCannotRunSaysWhy(t *testing.T) {
	g, clients := NewWithT(t), newClients(t)
	spot, onDemand := launch(t, clients, 1, "spot"), launch(t, clients, 1, "on-demand")
	for why, planned := range map[string]fault.Fault{
		"cannot be stopped": fault.ThroughEC2.Stop(spot...), "not a spot instance": fault.SpotInterruption(onDemand...),
		"EC2 instances": fault.ThroughFIS.Terminate(&corev1.Node{}), "Karpenter's role": fault.Throttle(),
		"no quota":  fault.OverQuota("pool"),
		"are ready": fault.DeleteNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}),
	} {
		g.Expect(fault.Prepare(t.Context(), clients, planned)).Error().To(MatchError(ContainSubstring(why)))
	}
	g.Expect(storedUndos(t, clients)).To(BeEmpty())
}

func TestAnExperimentThatFailsLateDoesNotLand(t *testing.T) {
	g, ctx, clients := NewWithT(t), t.Context(), newClients(t)
	clients.Cloud.FISRole = aws.KarpenterRole
	in, err := fault.Prepare(ctx, clients, fault.ThroughFIS.Stop(launch(t, clients, 1, "on-demand")...))
	g.Expect(errors.Join(err, in.Inject(ctx))).To(Succeed())
	g.Expect(in.AwaitLanding(ctx)).To(MatchError(ContainSubstring("ended as failed: Unable to assume the role")))
}

func TestAnOutageOfTheAddressControllerIsUndoneToItsOwnSize(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	meta := metav1.ObjectMeta{Namespace: "ovn", Name: ovn.Controller, Labels: map[string]string{"app": ovn.Controller}}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}}
	clients := newClients(t, deployment, &corev1.Pod{ObjectMeta: meta,
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}})
	replicas := func() (int32, error) {
		err := clients.Kube.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)
		return *deployment.Spec.Replicas, err
	}
	in, err := fault.Prepare(ctx, clients, fault.StopAddressController())
	g.Expect(errors.Join(err, in.Inject(ctx))).To(Succeed())
	g.Expect(replicas()).To(BeZero())
	g.Expect(storedUndos(t, clients)[0].Revert(ctx, clients)).To(Succeed())
	g.Expect(replicas()).To(BeEquivalentTo(3))
}
