package policy

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/internal/kube"
)

// FISService is the principal that assumes the experiments' role.
const FISService = "fis.amazonaws.com"

// The actions of FIS that faults use.
const (
	ActionInterrupt  = "aws:ec2:send-spot-instance-interruptions"
	ActionStop       = "aws:ec2:stop-instances"
	ActionTerminate  = "aws:ec2:terminate-instances"
	ActionNoCapacity = "aws:ec2:api-insufficient-instance-capacity-error"
	ActionThrottle   = "aws:fis:inject-api-throttle-error"
	ActionDisconnect = "aws:network:disrupt-connectivity"
)

// ClusterTag, with a cluster's name after it, is on every instance that Karpenter launches there.
const ClusterTag = "kubernetes.io/cluster/"

// Scope is what rights are confined to. An empty field confines nothing.
type Scope struct {
	Partition, Account, Region, Cluster string
	// FISRole is an ARN. Without it, there are no experiments.
	FISRole       string
	KarpenterRole string
	// Zone and Controllers add what --allow-zone-outage and --allow-shared-controllers need.
	Zone, Controllers bool
}

// Anywhere is the scope of the policies that are shipped as files.
var Anywhere = Scope{FISRole: "arn:*:iam::*:role/shakedown-fis", Zone: true, Controllers: true}

var everything = List{"*"}

// ARN names resources of a regional service.
func (s Scope) ARN(service string, resources ...string) (names List) {
	for _, resource := range resources {
		names = append(names, arn.ARN{
			Partition: cmp.Or(s.Partition, "*"), Service: service, Region: cmp.Or(s.Region, "*"),
			AccountID: cmp.Or(s.Account, "*"), Resource: resource,
		}.String())
	}
	return names
}

// Identity names a resource of IAM's, such as role/NAME.
func (s Scope) Identity(resource string) string {
	return "arn:" + cmp.Or(s.Partition, "*") + ":iam::" + cmp.Or(s.Account, "*") + ":" + resource
}

// inRegion is for the calls that cannot be confined to a resource.
func (s Scope) inRegion(sid string, actions ...string) Statement {
	if s.Region == "" {
		return Allowing(sid, everything, actions...)
	}
	return Allowing(sid, everything, actions...).If("StringEquals", "aws:RequestedRegion", s.Region)
}

func (s Scope) onInstances(sid string, actions ...string) Statement {
	statement := Allowing(sid, s.ARN("ec2", "instance/*"), actions...)
	if s.Cluster == "" {
		return statement
	}
	return statement.If("StringEquals", "aws:ResourceTag/"+ClusterTag+s.Cluster, "owned")
}

func (s Scope) onOwnInstances(actions ...string) Statement {
	return s.onInstances("OwnInstances", actions...).
		If("StringLike", "aws:ResourceTag/"+karpv1.NodePoolLabelKey, kube.RunPrefix+"*")
}

// Caller is the policy of whoever runs and sweeps.
func (s Scope) Caller() Document {
	reads := []string{
		"ec2:DescribeInstances", "ec2:DescribeSubnets", "ec2:DescribeRouteTables", "ec2:DescribeVpcEndpoints",
		"ec2:DescribeNatGateways", "ec2:DescribeSpotInstanceRequests",
	}
	if s.Zone {
		reads = append(reads, "ec2:DescribeNetworkInterfaces")
	}
	return Of([]Statement{
		s.inRegion("Read", reads...),
		s.onInstances("ReadConsoles", "ec2:GetConsoleOutput"),
		s.onOwnInstances("ec2:StopInstances", "ec2:TerminateInstances"),
		Allowing("WriteKubeconfig", s.ARN("eks", "cluster/"+cmp.Or(s.Cluster, "*")), "eks:DescribeCluster"),
		Allowing("CheckTheseRights", List{s.Identity("role/*")}, "iam:GetRole", "iam:SimulatePrincipalPolicy"),
	}, s.experiments())
}

func (s Scope) experiments() []Statement {
	if s.FISRole == "" {
		return nil
	}
	actions := []string{"action/" + ActionInterrupt, "action/" + ActionStop, "action/" + ActionTerminate}
	if s.Zone {
		actions = append(actions, "action/"+ActionDisconnect)
	}
	if s.Controllers {
		actions = append(actions, "action/"+ActionNoCapacity, "action/"+ActionThrottle)
	}
	// An action belongs to no account.
	ofAWS := Scope{Partition: s.Partition, Region: s.Region}
	templates, experiments := s.ARN("fis", "experiment-template/*"), s.ARN("fis", "experiment/*")
	const given, carried = "aws:RequestTag/" + kube.LabelRun, "aws:ResourceTag/" + kube.LabelRun
	return []Statement{
		s.inRegion("ListExperiments", "fis:ListExperiments", "fis:ListExperimentTemplates"),
		Allowing("ReadExperiments", experiments, "fis:GetExperiment"),
		Allowing("ReadSafetyLever", s.ARN("fis", "safety-lever/default"), "fis:GetSafetyLever"),
		Allowing("UseActions", ofAWS.ARN("fis", actions...), "fis:CreateExperimentTemplate"),
		Allowing("MakeTemplates", templates, "fis:CreateExperimentTemplate", "fis:TagResource").If("StringLike", given, "*"),
		Allowing("OwnTemplates", templates, "fis:StartExperiment", "fis:DeleteExperimentTemplate").
			If("StringLike", carried, "*"),
		Allowing("MakeExperiments", experiments, "fis:StartExperiment", "fis:TagResource").If("StringLike", given, "*"),
		Allowing("OwnExperiments", experiments, "fis:StopExperiment").If("StringLike", carried, "*"),
		Allowing("PassFISRole", List{s.FISRole}, "iam:PassRole").If("StringEquals", "iam:PassedToService", FISService),
		Allowing("FirstExperiment", everything, "iam:CreateServiceLinkedRole").
			If("StringEquals", "iam:AWSServiceName", FISService),
	}
}

// FIS is the policy of the role that experiments assume. It has what FIS's reference lists for each action.
func (s Scope) FIS() Document {
	all := s.instanceFaults()
	if s.Zone {
		all = slices.Concat(all, s.zoneFaults())
	}
	if s.Controllers {
		all = slices.Concat(all, s.callFaults())
	}
	return Of(all)
}

func (s Scope) instanceFaults() []Statement {
	return []Statement{
		s.inRegion("Read", "ec2:DescribeInstances"),
		s.onOwnInstances("ec2:SendSpotInstanceInterruptions", "ec2:StopInstances", "ec2:StartInstances",
			"ec2:TerminateInstances"),
	}
}

func (s Scope) zoneFaults() []Statement {
	acls := s.ARN("ec2", "network-acl/*")
	// A prefix list of AWS's own is in no account of ours.
	lists := Scope{Partition: s.Partition, Region: s.Region}.ARN("ec2", "prefix-list/*")
	const given, carried = "aws:RequestTag/managedByFIS", "aws:ResourceTag/managedByFIS"
	return []Statement{
		s.inRegion("ReadNetwork", "ec2:DescribeVpcs", "ec2:DescribeSubnets", "ec2:DescribeNetworkAcls",
			"ec2:DescribeManagedPrefixLists"),
		Allowing("ReadPrefixLists", lists, "ec2:GetManagedPrefixListEntries"),
		Allowing("MakeACLsInVPC", s.ARN("ec2", "vpc/*"), "ec2:CreateNetworkAcl"),
		Allowing("MakeACLs", acls, "ec2:CreateNetworkAcl").If("StringEquals", given, "true"),
		Allowing("TagNewACLs", acls, "ec2:CreateTags").If("StringEquals", given, "true").
			If("StringEquals", "ec2:CreateAction", "CreateNetworkAcl"),
		Allowing("OwnACLs", acls, "ec2:CreateNetworkAclEntry", "ec2:DeleteNetworkAcl").If("StringEquals", carried, "true"),
		Allowing("SwapACLs", s.ARN("ec2", "subnet/*", "network-acl/*"), "ec2:ReplaceNetworkAclAssociation"),
	}
}

func (s Scope) callFaults() []Statement {
	refuse := Allowing("RefuseLaunches", everything, "ec2:InjectApiError").
		If("ForAllValues:StringEquals", "ec2:FisActionId", ActionNoCapacity)
	throttle := Allowing("ThrottleLaunches", s.ARN("fis", "experiment/*"), "fis:InjectApiThrottleError").
		If("ForAllValues:StringEquals", "fis:Operations", "CreateFleet")
	if s.KarpenterRole != "" {
		refuse = refuse.If("ForAllValues:ArnLike", "ec2:FisTargetArns", s.KarpenterRole)
		throttle = throttle.If("ForAllValues:StringEquals", "fis:Targets", s.KarpenterRole)
	}
	return []Statement{refuse, throttle}
}

// FISTrust lets FIS assume a role, for the experiments of this account alone.
func (s Scope) FISTrust() Document {
	trust := Statement{Effect: Allow, Principal: Principal{Service: List{FISService}}, Action: List{"sts:AssumeRole"}}
	if s.Account != "" {
		trust = trust.If("StringEquals", "aws:SourceAccount", s.Account).
			If("ArnLike", "aws:SourceArn", s.ARN("fis", "experiment/*")...)
	}
	return Of([]Statement{trust})
}

// Trusting lets principals of AWS assume a role.
func Trusting(principals ...string) Document {
	return Of([]Statement{{Effect: Allow, Principal: Principal{AWS: principals}, Action: List{"sts:AssumeRole"}}})
}

// Shipped maps the files of deploy/iam to their content.
func Shipped() map[string]Document {
	return map[string]Document{
		"caller.json": Anywhere.Caller(), "fis-trust.json": Anywhere.FISTrust(),
		"fis-role.json": Of(Anywhere.instanceFaults()), "fis-zone.json": Of(Anywhere.zoneFaults()),
		"fis-controllers.json": Of(Anywhere.callFaults()),
	}
}
