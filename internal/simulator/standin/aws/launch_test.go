package aws_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"
	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

const (
	private, public = "subnet-0000000000000000a", "subnet-0000000000000000f"
)

type launch struct {
	subnet, profile, kind, pool string
	spot, publicAddress, nested bool
}

func (l launch) fleet(t *testing.T, config sdk.Config) (*ec2.CreateFleetOutput, error) {
	t.Helper()
	client, name := ec2.NewFromConfig(as(aws.KarpenterKey, config)), new(uuid.NewString())
	data := &ec2types.RequestLaunchTemplateData{
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{
			Name: new(cmp.Or(l.profile, aws.NodeProfile)),
		},
	}
	if l.nested {
		data.CpuOptions = &ec2types.LaunchTemplateCpuOptionsRequest{NestedVirtualization: "enabled"}
	}
	if l.publicAddress {
		data.NetworkInterfaces = []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			{AssociatePublicIpAddress: new(true)},
		}
	}
	NewWithT(t).Expect(client.CreateLaunchTemplate(t.Context(),
		&ec2.CreateLaunchTemplateInput{LaunchTemplateName: name, LaunchTemplateData: data})).NotTo(BeNil())
	return client.CreateFleet(t.Context(), &ec2.CreateFleetInput{
		Type: ec2types.FleetTypeInstant,
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeInstance, Tags: []ec2types.Tag{
			{Key: new("karpenter.sh/nodepool"), Value: new(cmp.Or(l.pool, "shakedown-test"))},
		}}},
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity:       sdk.Int32(1),
			DefaultTargetCapacityType: map[bool]ec2types.DefaultTargetCapacityType{true: "spot", false: "on-demand"}[l.spot],
		},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: name},
			Overrides: []ec2types.FleetLaunchTemplateOverridesRequest{
				{InstanceType: ec2types.InstanceType(cmp.Or(l.kind, "c5n.metal")), SubnetId: new(cmp.Or(l.subnet, private))},
			},
		}},
	})
}

// run returns when the instance has booted as far as it will.
func (l launch) run(t *testing.T, config sdk.Config) string {
	t.Helper()
	g := NewWithT(t)
	fleet, err := l.fleet(t, config)
	g.Expect(fleet, err).To(HaveField("Instances", HaveLen(1)))
	id := fleet.Instances[0].InstanceIds[0]
	g.Eventually(func() ([]ec2types.Instance, error) {
		return paged.Instances(t.Context(), ec2.NewFromConfig(config), paged.Filter("instance-id", id),
			paged.Filter("instance-state-name", "running"))
	}, time.Minute).Should(HaveLen(1))
	return id
}

func TestAnInstancesFateFollowsFromItsRoutesAndRole(t *testing.T) {
	for name, c := range map[string]struct {
		launch
		endpoints      []string
		event, console string
	}{
		"behind the NAT gateway": {launch{}, nil, "booted ", "Successfully registered"},
		"public, with an address": {
			launch{subnet: public, publicAddress: true}, nil, "booted ", "Successfully registered",
		},
		"public, without one": {launch{subnet: public}, nil, "", "retrying request EC2/DescribeInstances"},
		"with an endpoint for EC2 alone": {
			launch{subnet: public}, []string{"ec2"}, "without images ", "Successfully registered",
		},
		"with all endpoints": {
			launch{subnet: public}, []string{"ec2", "ecr.api", "ecr.dkr", "s3"}, "booted ", "Successfully registered",
		},
		"with an unknown role": {launch{profile: aws.UnmappedProfile}, nil, "", "Unauthorized"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			config, events := start(t, aws.Options{})
			client := ec2.NewFromConfig(config)
			for _, service := range c.endpoints {
				g.Expect(client.CreateVpcEndpoint(t.Context(), &ec2.CreateVpcEndpointInput{
					VpcId: new("vpc"), VpcEndpointType: "Interface", ServiceName: new("com.amazonaws." + aws.Region + "." + service),
				})).NotTo(BeNil())
			}
			id := c.run(t, config)
			console, err := client.GetConsoleOutput(t.Context(), &ec2.GetConsoleOutputInput{InstanceId: &id})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(base64.StdEncoding.DecodeString(*console.Output)).To(ContainSubstring(c.console))
			if c.event == "" {
				g.Expect(events).NotTo(Receive())
			} else {
				g.Expect(events).To(Receive(Equal(c.event + id)))
			}
		})
	}
}

func failsWith(code string) OmegaMatcher {
	return And(HaveField("Instances", BeEmpty()), HaveField("Errors", HaveExactElements(And(
		HaveField("ErrorCode", HaveValue(Equal(code))),
		HaveField("LaunchTemplateAndOverrides.Overrides.AvailabilityZone", Not(BeNil()))))))
}

func TestALaunchIsRefusedAsEC2RefusesIt(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, _ := start(t, aws.Options{FamilyWithoutQuota: "g4dn"})
	client := ec2.NewFromConfig(config)
	g.Expect(launch{kind: "g4dn.metal"}.fleet(t, config)).To(failsWith("VcpuLimitExceeded"))
	g.Expect(launch{kind: "g4dn.metal", spot: true}.fleet(t, config)).To(failsWith("MaxSpotInstanceCountExceeded"))
	g.Expect(launch{kind: "m5.large", nested: true}.fleet(t, config)).To(failsWith("UnsupportedOperation"))
	g.Expect(launch{kind: "m8i.large", nested: true}.fleet(t, config)).To(HaveField("Instances", HaveLen(1)))
	g.Expect(codeOf(launch{profile: aws.ForbiddenProfile}.fleet(t, config))).To(Equal("UnauthorizedOperation"))

	request := &ec2.CreateSubnetInput{
		VpcId: new("vpc-00000000000000001"), AvailabilityZone: new(aws.Region + "a"), CidrBlock: new("10.200.0.0/28"),
	}
	small, err := client.CreateSubnet(ctx, request)
	g.Expect(*small.Subnet.AvailableIpAddressCount, err).To(BeEquivalentTo(11))
	g.Expect(codeOf(client.CreateSubnet(ctx, request))).To(Equal("InvalidSubnet.Conflict"))
	addresses := map[string]bool{}
	for range 11 {
		instances, _ := paged.Instances(ctx, client,
			paged.Filter("instance-id", launch{subnet: *small.Subnet.SubnetId}.run(t, config)))
		addresses[*instances[0].PrivateIpAddress] = true
	}
	g.Expect(addresses).To(And(HaveLen(11), HaveKey("10.200.0.4"), HaveKey("10.200.0.14")))
	g.Expect(launch{subnet: *small.Subnet.SubnetId}.fleet(t, config)).To(failsWith("InsufficientFreeAddressesInSubnet"))
	g.Expect(codeOf(client.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: small.Subnet.SubnetId}))).
		To(Equal("DependencyViolation"))
}

func TestANewSubnetNeverTakesTheIDOfAnother(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, _ := start(t, aws.Options{})
	client := ec2.NewFromConfig(config)
	for i := range 20 {
		request := &ec2.CreateSubnetInput{
			VpcId: new("vpc-00000000000000001"), AvailabilityZone: new(aws.Region + "a"),
			CidrBlock: new(fmt.Sprintf("10.200.%d.0/28", i)),
		}
		created, err := client.CreateSubnet(ctx, request)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(paged.Subnets(ctx, client, paged.Filter("subnet-id", *created.Subnet.SubnetId))).To(HaveLen(1))
	}
}

func TestASpotInstanceCannotBeStoppedAndANewOneIsNotKnownAtOnce(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, _ := start(t, aws.Options{})
	spot, onDemand := launch{spot: true}.run(t, config), launch{}.run(t, config)
	g.Expect(codeOf(ec2.NewFromConfig(config).StopInstances(ctx,
		&ec2.StopInstancesInput{InstanceIds: []string{onDemand, spot}}))).To(Equal("UnsupportedOperation"))
	g.Expect(ec2.NewFromConfig(config).StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{onDemand}})).
		To(HaveField("StoppingInstances", HaveExactElements(
			And(HaveField("PreviousState.Name", ec2types.InstanceStateNameRunning),
				HaveField("CurrentState.Name", ec2types.InstanceStateNameStopping)))))

	config, _ = start(t, aws.Options{Lag: time.Hour, MetalBootDelay: time.Hour})
	fleet, err := launch{}.fleet(t, config)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(codeOf(ec2.NewFromConfig(config).DescribeInstances(ctx,
		&ec2.DescribeInstancesInput{InstanceIds: fleet.Instances[0].InstanceIds}))).To(Equal("InvalidInstanceID.NotFound"))
}
