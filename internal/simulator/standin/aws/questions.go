package aws

import (
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// This file says what each call asks IAM, after the Service Authorization Reference and FIS's reference of actions.

// ec2Resources has the field that names the resources of an operation, and their type. The others act on "*".
var ec2Resources = map[string]struct{ field, kind string }{
	"StopInstances": {"InstanceId", "instance"}, "TerminateInstances": {"InstanceId", "instance"},
	"GetConsoleOutput": {"InstanceId", "instance"}, "CreateTags": {"ResourceId", "instance"},
	"CreateSubnet": {"VpcId", "vpc"}, "DeleteSubnet": {"SubnetId", "subnet"},
	"AssociateRouteTable": {"RouteTableId", "route-table"}, "CreateNetworkInterface": {"SubnetId", "subnet"},
	"DeleteNetworkInterface": {"NetworkInterfaceId", "network-interface"}, "CreateVpcEndpoint": {"VpcId", "vpc"},
	"DeleteVpcEndpoints": {"VpcEndpointId", "vpc-endpoint"},
}

func (c *Cloud) askedByEC2(q query) (asked []question) {
	name := q.get("Action")
	if on, named := ec2Resources[name]; named {
		for _, id := range slices.Concat(q[on.field], q.values(on.field)) {
			asked = append(asked, c.askAbout("ec2:"+name, ec2Prefix+on.kind+"/"+id))
		}
	} else {
		asked = []question{ask("ec2:"+name, "*")}
	}
	for _, specification := range q.items("TagSpecification") {
		asked = append(asked, ask("ec2:CreateTags", ec2Prefix+specification.get("ResourceType")+"/*").
			tagged(requestTag, tagMap(specification.tags())).with("ec2:CreateAction", name))
	}
	// A dry run checks only the right to ask, so a role that may not be passed shows at the launch.
	if name != "CreateFleet" || q.get("DryRun") == "true" {
		return asked
	}
	for _, config := range q.items("LaunchTemplateConfigs") {
		// A template that is missing fails the call itself.
		if template, _ := c.templateIn(config, fleetTemplate); template != nil && template.profile != "" {
			asked = append(asked,
				ask("iam:PassRole", rolePrefix+template.profile).with("iam:PassedToService", "ec2.amazonaws.com"))
		}
	}
	return asked
}

func tagMap(tags []tag) map[string]string {
	return lo.SliceToMap(tags, func(t tag) (string, string) { return t.Key, t.Value })
}

// askAbout gives IAM an instance's tags, also those of one that reads do not show yet.
func (c *Cloud) askAbout(action, arn string) question {
	if instance := c.instanceByID(path.Base(arn)); instance != nil {
		return ask(action, arn).tagged(resourceTag, tagMap(instance.Tags))
	}
	return ask(action, arn)
}

func askedByNew(action, resource string, tags map[string]string) []question {
	asked := []question{ask(action, fisPrefix+resource).tagged(requestTag, tags)}
	if len(tags) > 0 {
		asked = append(asked, ask("fis:TagResource", fisPrefix+resource).tagged(requestTag, tags))
	}
	return asked
}

func askedByNewTemplate(t *experimentTemplate) []question {
	const create = "fis:CreateExperimentTemplate"
	asked := askedByNew(create, "experiment-template/*", t.Tags)
	for _, action := range t.Actions {
		asked = append(asked, ask(create, "arn:aws:fis:"+Region+"::action/"+action.ID))
	}
	return append(asked, ask("iam:PassRole", t.Role).with("iam:PassedToService", policy.FISService))
}

var instanceRights = map[string][]string{
	policy.ActionInterrupt: {"ec2:SendSpotInstanceInterruptions"},
	policy.ActionStop:      {"ec2:StopInstances", "ec2:StartInstances"},
	policy.ActionTerminate: {"ec2:TerminateInstances"},
}

// askedByAction has all the rights that the reference lists for an action, whether or not its parameters use them.
func (c *Cloud) askedByAction(e *experiment, action fisAction, targets []string) (asked []question) {
	switch action.ID {
	case policy.ActionNoCapacity:
		return []question{
			ask("ec2:InjectApiError", "*").with("ec2:FisActionId", action.ID).with("ec2:FisTargetArns", targets...),
		}
	case policy.ActionThrottle:
		return []question{ask("fis:InjectApiThrottleError", fisPrefix+"experiment/"+e.ID).with("fis:Targets", targets...).
			with("fis:Service", action.Parameters["service"]).
			with("fis:Operations", strings.Split(action.Parameters["operations"], ",")...)}
	case policy.ActionDisconnect:
		return askedByCut(targets)
	}
	asked = []question{ask("ec2:DescribeInstances", "*")}
	for _, right := range instanceRights[action.ID] {
		for _, arn := range targets {
			asked = append(asked, c.askAbout(right, arn))
		}
	}
	return asked
}

// askedByCut is for making a network ACL, swapping it in, and deleting it.
func askedByCut(subnets []string) []question {
	const newACL, acl = ec2Prefix + "network-acl/*", ec2Prefix + "network-acl/acl-00000000000000001"
	managed := map[string]string{"managedByFIS": "true"}
	asked := []question{
		ask("ec2:DescribeVpcs", "*"), ask("ec2:DescribeSubnets", "*"), ask("ec2:DescribeNetworkAcls", "*"),
		ask("ec2:DescribeManagedPrefixLists", "*"),
		ask("ec2:GetManagedPrefixListEntries", "arn:aws:ec2:"+Region+":aws:prefix-list/pl-00000001"),
		ask("ec2:CreateNetworkAcl", ec2Prefix+"vpc/"+vpcID), ask("ec2:CreateNetworkAcl", newACL).tagged(requestTag, managed),
		ask("ec2:CreateTags", newACL).tagged(requestTag, managed).with("ec2:CreateAction", "CreateNetworkAcl"),
		ask("ec2:CreateNetworkAclEntry", acl).tagged(resourceTag, managed),
		ask("ec2:DeleteNetworkAcl", acl).tagged(resourceTag, managed),
	}
	for _, arn := range append([]string{acl}, subnets...) {
		asked = append(asked, ask("ec2:ReplaceNetworkAclAssociation", arn))
	}
	return asked
}
