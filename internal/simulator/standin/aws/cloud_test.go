package aws_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

type machines chan string

func (m machines) Booted(instance aws.Instance, canPull bool) {
	m <- map[bool]string{true: "booted ", false: "without images "}[canPull] + instance.ID
}
func (m machines) PoweredOff(instance aws.Instance, _ bool) { m <- "off " + instance.ID }
func (m machines) Connected(instance aws.Instance, connected bool) {
	m <- fmt.Sprint("connected ", connected, " ", instance.ID)
}

// The configuration is built by hand, so that no credential file or metadata service is ever asked.
func start(t *testing.T, options aws.Options) (sdk.Config, machines) {
	t.Helper()
	events := make(machines, 64)
	options.Machines = events
	server := httptest.NewServer(aws.New(options))
	t.Cleanup(server.Close)
	return sdk.Config{
		Region: aws.Region, BaseEndpoint: &server.URL,
		Credentials: credentials.NewStaticCredentialsProvider(aws.AdministratorKey, "dummy", ""), RetryMaxAttempts: 1,
	}, events
}

func as(key string, config sdk.Config) sdk.Config {
	config.Credentials = credentials.NewStaticCredentialsProvider(key, "dummy", "")
	return config
}

func codeOf[Reply any](_ Reply, err error) string {
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		return failure.ErrorCode()
	}
	return ""
}

func TestInstanceTypesComeInPagesWithTheirFigures(t *testing.T) {
	g := NewWithT(t)
	config, _ := start(t, aws.Options{})
	byName, pages := map[types.InstanceType]types.InstanceTypeInfo{}, 0
	for paginator := ec2.NewDescribeInstanceTypesPaginator(ec2.NewFromConfig(config),
		&ec2.DescribeInstanceTypesInput{MaxResults: sdk.Int32(100)}); paginator.HasMorePages(); pages++ {
		page, err := paginator.NextPage(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		for _, info := range page.InstanceTypes {
			byName[info.InstanceType] = info
		}
	}
	g.Expect(pages).To(Equal((len(ec2type.All()) + 99) / 100))
	g.Expect(byName).To(HaveLen(len(ec2type.All())))
	for name, want := range map[types.InstanceType][3]int64{
		"c5n.metal": {72, 192, 15}, "m7i.metal-24xl": {96, 384, 15}, "m5.large": {2, 8, 3},
	} {
		info := byName[name]
		g.Expect([3]int64{
			int64(*info.VCpuInfo.DefaultVCpus), *info.MemoryInfo.SizeInMiB >> 10,
			int64(*info.NetworkInfo.NetworkCards[0].MaximumNetworkInterfaces),
		}).
			To(Equal(want))
	}
	gpu := byName["g4dn.metal"].GpuInfo.Gpus[0]
	g.Expect(fmt.Sprint(*gpu.Manufacturer, *gpu.Count, *gpu.MemoryInfo.SizeInMiB)).To(Equal("NVIDIA8 16384"))
	g.Expect(*byName["inf2.xlarge"].NeuronInfo.NeuronDevices[0].CoreInfo.Count).To(BeEquivalentTo(2))
	g.Expect(byName["m5.large"]).To(And(HaveField("GpuInfo", BeNil()), HaveField("InstanceStorageInfo", BeNil()),
		HaveField("ProcessorInfo.SupportedFeatures", BeEmpty())))
	g.Expect(byName["m8i.large"].ProcessorInfo.SupportedFeatures).To(ConsistOf(BeEquivalentTo("nested-virtualization")))
}

func TestAnInstanceLivesFromItsFleetToTheQueue(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, events := start(t, aws.Options{})
	client := ec2.NewFromConfig(config)
	subnets, err := client.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{
		Filters: []types.Filter{{Name: new("tag:" + aws.DiscoveryTag), Values: []string{"shake*"}}},
	})
	g.Expect(subnets.Subnets, err).To(HaveLen(3))
	request := &ec2.CreateFleetInput{
		Type: types.FleetTypeInstant,
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: sdk.Int32(1), DefaultTargetCapacityType: "spot",
		},
		TagSpecifications: []types.TagSpecification{
			{ResourceType: "instance", Tags: []types.Tag{{Key: new("a/b"), Value: new("<c>")}}},
		},
		LaunchTemplateConfigs: []types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("one")},
			Overrides: []types.FleetLaunchTemplateOverridesRequest{
				{InstanceType: "m5.metal", SubnetId: subnets.Subnets[0].SubnetId},
				{InstanceType: "c5n.metal", SubnetId: subnets.Subnets[1].SubnetId},
			},
		}},
	}
	g.Expect(codeOf(client.CreateFleet(ctx, request))).To(Equal("InvalidLaunchTemplateName.NotFoundException"))
	g.Expect(client.CreateLaunchTemplate(ctx,
		&ec2.CreateLaunchTemplateInput{LaunchTemplateName: new("one"), LaunchTemplateData: &types.RequestLaunchTemplateData{
			IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new(aws.NodeProfile)},
		}})).NotTo(BeNil())
	fleet, err := client.CreateFleet(ctx, request)
	g.Expect(err).NotTo(HaveOccurred())
	ids := fleet.Instances[0].InstanceIds
	g.Expect(<-events).To(Equal("booted " + ids[0]))

	running := &ec2.DescribeInstancesInput{Filters: []types.Filter{
		{Name: new("tag:a/b"), Values: []string{"<c>"}}, {Name: new("instance-state-name"), Values: []string{"running"}},
	}}
	described, err := client.DescribeInstances(ctx, running)
	g.Expect(described.Reservations[0].Instances[0], err).To(And(
		HaveField("InstanceType", types.InstanceTypeC5nMetal),
		HaveField("InstanceLifecycle", types.InstanceLifecycleTypeSpot),
		HaveField("Placement.AvailabilityZone", HaveValue(Equal("us-west-2b"))),
	))

	g.Expect(codeOf(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids, DryRun: new(true)}))).
		To(Equal("DryRunOperation"))
	g.Expect(codeOf(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{"i-00000000"}}))).
		To(Equal("InvalidInstanceID.NotFound"))
	g.Expect(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})).NotTo(BeNil())
	g.Expect(<-events).To(Equal("off " + ids[0]))
	g.Expect(client.DescribeInstances(ctx, running)).To(HaveField("Reservations", BeEmpty()))

	queues := sqs.NewFromConfig(config)
	g.Expect(codeOf(queues.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new("other")}))).
		To(Equal("AWS.SimpleQueueService.NonExistentQueue"))
	queue, err := queues.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new(aws.QueueName)})
	g.Expect(err).NotTo(HaveOccurred())
	poll := &sqs.ReceiveMessageInput{QueueUrl: queue.QueueUrl, WaitTimeSeconds: 20}
	received, err := queues.ReceiveMessage(ctx, poll)
	g.Expect(*received.Messages[0].Body, err).
		To(ContainSubstring(`{"instance-id":"` + ids[0] + `","state":"shutting-down"}`))
	received, err = queues.ReceiveMessage(ctx, poll)
	g.Expect(*received.Messages[0].Body, err).To(ContainSubstring(`"state":"terminated"`))
	poll.WaitTimeSeconds = 0
	g.Expect(queues.ReceiveMessage(ctx, poll)).To(HaveField("Messages", BeEmpty()))
}
