package aws

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
)

type instanceState struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

var (
	statePending      = instanceState{0, "pending"}
	stateRunning      = instanceState{16, "running"}
	stateShuttingDown = instanceState{32, "shutting-down"}
	stateTerminated   = instanceState{48, "terminated"}
	stateStopping     = instanceState{64, "stopping"}
	stateStopped      = instanceState{80, "stopped"}
)

// Instance is an EC2 instance, as DescribeInstances shows it.
type Instance struct {
	ID            string        `xml:"instanceId"`
	ImageID       string        `xml:"imageId"`
	State         instanceState `xml:"instanceState"`
	DNSName       string        `xml:"privateDnsName"`
	Address       netip.Addr    `xml:"privateIpAddress"`
	PublicAddress string        `xml:"ipAddress,omitempty"`
	ProfileARN    string        `xml:"iamInstanceProfile>arn"`
	TypeName      string        `xml:"instanceType"`
	Launched      time.Time     `xml:"launchTime"`
	Zone          string        `xml:"placement>availabilityZone"`
	SubnetID      string        `xml:"subnetId"`
	VPC           string        `xml:"vpcId"`
	Group         string        `xml:"groupSet>item>groupId"`
	Lifecycle     string        `xml:"instanceLifecycle,omitempty"`
	SpotRequest   string        `xml:"spotInstanceRequestId,omitempty"`
	Tags          []tag         `xml:"tagSet>item"`
	Type          ec2type.Type  `xml:"-"`
	Boot          kube.Boot     `xml:"-"`

	subnet                            *subnet
	console                           string
	joined, disconnected, interrupted bool
}

// ProviderID is how the instance's Node refers to it.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

func (i Instance) arn() string { return ec2Prefix + "instance/" + i.ID }

// visible is false for a moment after a launch, since EC2's reads are eventually consistent.
func (c *Cloud) visible(instance *Instance) bool {
	return instance.State != statePending || time.Since(instance.Launched) >= c.options.Lag
}

func (c *Cloud) instanceByID(id string) *Instance {
	// Ids rise with each launch, so the list is sorted.
	index, ok := slices.BinarySearchFunc(c.instances, id, func(i *Instance, id string) int {
		return strings.Compare(i.ID, id)
	})
	if !ok {
		return nil
	}
	return c.instances[index]
}

func (c *Cloud) findInstance(id string) (*Instance, error) {
	if instance := c.instanceByID(id); instance != nil && c.visible(instance) {
		return instance, nil
	}
	return nil, unknownID("Instance", id)
}

// A reservation has a copy of its instance, since replies are encoded outside the lock.
type reservation struct {
	ID       string   `xml:"reservationId"`
	Owner    string   `xml:"ownerId"`
	Instance Instance `xml:"instancesSet>item"`
}

func describeInstances(c *Cloud, q query) (page[reservation], error) {
	selected, err := lookUp(q.values("InstanceId"), c.findInstance, c.instances)
	if err != nil {
		return page[reservation]{}, err
	}
	var all []reservation
	for _, instance := range selected {
		if c.visible(instance) {
			all = append(all, reservation{"r" + instance.ID[1:], Account, *instance})
		}
	}
	return describe(c, q, "reservationSet", all, func(r reservation) attributes {
		i := r.Instance
		return attributes{
			"instance-id": {i.ID}, "instance-state-name": {i.State.Name}, "instance-type": {i.TypeName},
			"availability-zone": {i.Zone}, "subnet-id": {i.SubnetID}, "vpc-id": {i.VPC},
		}.withTags(i.Tags)
	})
}

type instanceStatus struct {
	ID       string        `xml:"instanceId"`
	Zone     string        `xml:"availabilityZone"`
	State    instanceState `xml:"instanceState"`
	Instance string        `xml:"instanceStatus>status"`
	System   string        `xml:"systemStatus>status"`
}

func describeInstanceStatus(c *Cloud, q query) (page[instanceStatus], error) {
	var all []instanceStatus
	named := q.values("InstanceId")
	for _, instance := range c.instances {
		if instance.State == stateRunning && (named == nil || slices.Contains(named, instance.ID)) {
			all = append(all, instanceStatus{instance.ID, instance.Zone, instance.State, "ok", "ok"})
		}
	}
	return describe(c, q, "instanceStatusSet", all, func(s instanceStatus) attributes {
		return attributes{
			"instance-status.status": {s.Instance}, "system-status.status": {s.System}, "attached-ebs-status.status": {"ok"},
			"instance-status.reachability": {"passed"}, "system-status.reachability": {"passed"}, "event.code": nil,
		}
	})
}

type acknowledgement struct {
	Return bool `xml:"return"`
}

func createTags(c *Cloud, q query) (acknowledgement, error) {
	instances, err := lookUp(q.values("ResourceId"), c.findInstance, nil)
	for _, instance := range instances {
		tags := slices.Clone(instance.Tags)
		for _, added := range q.tags() {
			tags = append(slices.DeleteFunc(tags, func(old tag) bool { return old.Key == added.Key }), added)
		}
		instance.Tags = tags
	}
	return acknowledgement{true}, err
}
