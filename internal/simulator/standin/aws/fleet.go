package aws

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// A fleetChoice is one way in which a fleet request allows its instance to be launched.
type fleetChoice struct {
	TemplateID string `xml:"launchTemplateSpecification>launchTemplateId"`
	Version    int    `xml:"launchTemplateSpecification>version"`
	TypeName   string `xml:"overrides>instanceType"`
	SubnetID   string `xml:"overrides>subnetId"`
	Zone       string `xml:"overrides>availabilityZone"`
	ImageID    string `xml:"overrides>imageId"`

	kind     ec2type.Type
	subnet   *subnet
	template *launchTemplate
}

type fleetInstance struct {
	Choice      fleetChoice `xml:"launchTemplateAndOverrides"`
	Lifecycle   string      `xml:"lifecycle"`
	InstanceIDs []string    `xml:"instanceIds>item"`
	Type        string      `xml:"instanceType"`
}

type fleetError struct {
	Choice    fleetChoice `xml:"launchTemplateAndOverrides"`
	Lifecycle string      `xml:"lifecycle"`
	Code      string      `xml:"errorCode"`
	Message   string      `xml:"errorMessage"`
}

// A launch that fails does so inside a successful reply.
type fleetReply struct {
	Errors    []fleetError    `xml:"errorSet>item"`
	ID        string          `xml:"fleetId"`
	Instances []fleetInstance `xml:"fleetInstanceSet>item"`
}

func createFleet(c *Cloud, q query) (fleetReply, error) {
	capacity := q.get("TargetCapacitySpecification.TotalTargetCapacity")
	if q.get("Type") != "instant" || capacity == "" {
		return fleetReply{}, badValue("The AWS stand-in launches only instant fleets with a target capacity.")
	}
	choices, err := c.fleetChoices(q)
	if err != nil {
		return fleetReply{}, err
	}
	count, _ := strconv.Atoi(capacity)
	lifecycle := cmp.Or(q.get("TargetCapacitySpecification.DefaultTargetCapacityType"), "on-demand")

	reply := fleetReply{ID: c.newID("fleet")}
	// The cheapest type wins. Among its zones the emptiest does, which spreads launches as EC2 tends to.
	better := func(a, b fleetChoice) int {
		return cmp.Or(
			ec2type.ByPrice(a.kind, b.kind), cmp.Compare(a.TypeName, b.TypeName),
			cmp.Compare(len(a.subnet.taken), len(b.subnet.taken)), cmp.Compare(a.SubnetID, b.SubnetID),
		)
	}
	// FIS cannot fail a request that spans zones.
	oneZone := !slices.ContainsFunc(choices, func(other fleetChoice) bool { return other.Zone != choices[0].Zone })
	outOfStock := oneZone &&
		c.fis.inEffect(policy.ActionNoCapacity, q.get(callerField), "availabilityZoneIdentifiers", choices[0].Zone)
	for len(reply.Instances) < count && len(choices) > 0 {
		best := slices.MinFunc(choices, better)
		if refusal, refused := errors.AsType[apiError](c.refuseLaunch(best, lifecycle, outOfStock)); refused {
			reply.Errors = append(reply.Errors, fleetError{best, lifecycle, refusal.Code, refusal.Message})
			choices = lo.Without(choices, best)
			continue
		}
		instance := c.launch(best, lifecycle == "spot", q.tagsFor("instance"))
		reply.Instances = append(reply.Instances, fleetInstance{best, lifecycle, []string{instance.ID}, best.TypeName})
	}
	return reply, nil
}

func (c *Cloud) refuseLaunch(choice fleetChoice, lifecycle string, outOfStock bool) error {
	switch overQuota := choice.kind.Family() == c.options.FamilyWithoutQuota; {
	case choice.kind.Nested && !choice.kind.CanNest:
		return refuse("UnsupportedOperation", "%s does not support nested virtualization.", choice.TypeName)
	case overQuota && lifecycle == "spot":
		return apiError{"MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"}
	case overQuota:
		return apiError{"VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit " +
			"of 0 allows for the instance bucket that the specified instance type belongs to."}
	case outOfStock:
		return refuse("InsufficientInstanceCapacity",
			"We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).",
			choice.TypeName, choice.Zone)
	}
	return choice.subnet.exhausted(1)
}

func (c *Cloud) fleetChoices(q query) ([]fleetChoice, error) {
	var choices []fleetChoice
	for _, config := range q.items("LaunchTemplateConfigs") {
		template, err := c.templateIn(config, fleetTemplate)
		if err != nil {
			return nil, err
		}
		for _, override := range config.items("Overrides") {
			kind, known := ec2type.Find(override.get("InstanceType"))
			if !known {
				return nil, badValue("Invalid value '%s' for InstanceType.", override.get("InstanceType"))
			}
			kind.Nested = template.nested
			s, err := c.findSubnet(override.get("SubnetId"))
			if err != nil {
				return nil, err
			}
			choices = append(choices, fleetChoice{
				TemplateID: template.ID, Version: template.Version, TypeName: kind.Name, SubnetID: s.ID, Zone: s.Zone,
				ImageID: cmp.Or(override.get("ImageId"), template.imageID), kind: kind, subnet: s, template: template,
			})
		}
	}
	if len(choices) == 0 {
		return nil, apiError{"MissingParameter", "The request must contain the parameter LaunchTemplateConfigs"}
	}
	return choices, nil
}
