package aws

import (
	"net/http"
	"strings"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// The account's identities. An access key is the name of its caller's role.
// A key that is new to the account gets a role with the shipped policy of a caller.
const (
	// AdministratorKey may do anything, and is never throttled.
	AdministratorKey = "administrator"
	// SandboxKey also has the rights of the drills that change the VPC, which never run in a real account.
	SandboxKey    = "shakedown"
	KarpenterKey  = "karpenter"
	KarpenterRole = rolePrefix + KarpenterKey
	// FISRole trusts FIS, and has all the shipped policies for it.
	FISRole = rolePrefix + "shakedown-fis"
	// NodeProfile has the only role with an access entry in the cluster.
	NodeProfile = "nodes"
	// UnmappedProfile may be given to instances, but the cluster does not know its role.
	UnmappedProfile = NodeProfile + "-unmapped"
	// ForbiddenProfile has a role that Karpenter's policy does not let it pass.
	ForbiddenProfile = "administrators"

	rolePrefix    = "arn:aws:iam::" + Account + ":role/"
	profilePrefix = "arn:aws:iam::" + Account + ":instance-profile/"
	sessionPrefix = "arn:aws:sts::" + Account + ":assumed-role/"
	ec2Prefix     = "arn:aws:ec2:" + Region + ":" + Account + ":"
	fisPrefix     = "arn:aws:fis:" + Region + ":" + Account + ":"
	// callerField carries the caller's role in a query. No request has a field of this name.
	callerField = " caller"
)

func roleOf(r *http.Request) string {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ := strings.Cut(credential, "/")
	return rolePrefix + key
}

type role struct {
	trust    policy.Document
	policies map[string]policy.Document
}

func newRole(trust policy.Document, statements ...[]policy.Statement) *role {
	return &role{trust, map[string]policy.Document{"initial": policy.Of(statements...)}}
}

var (
	everything = policy.List{"*"}
	ourselves  = policy.Trusting("arn:aws:iam::" + Account + ":root")
)

func newRoles() map[string]*role {
	drills := policy.Allowing("Drills", everything,
		"ec2:CreateSubnet", "ec2:DeleteSubnet", "ec2:AssociateRouteTable", "ec2:CreateTags", "ec2:CreateNetworkInterface",
		"ec2:DeleteNetworkInterface", "ec2:CreateVpcEndpoint", "ec2:DeleteVpcEndpoints")
	return map[string]*role{
		rolePrefix + AdministratorKey: newRole(ourselves, []policy.Statement{policy.Allowing("All", everything, "*")}),
		rolePrefix + SandboxKey:       newRole(ourselves, policy.Anywhere.Caller().Statement, []policy.Statement{drills}),
		FISRole:                       newRole(policy.Anywhere.FISTrust(), policy.Anywhere.FIS().Statement),
		KarpenterRole:                 newRole(ourselves, karpentersRights()),
	}
}

// karpentersRights are those of its own policy that the stand-in has calls for.
func karpentersRights() []policy.Statement {
	return []policy.Statement{
		policy.Allowing("Launch", everything,
			"ec2:Describe*", "ec2:CreateFleet", "ec2:RunInstances", "ec2:CreateLaunchTemplate", "ec2:DeleteLaunchTemplate",
			"ec2:CreateTags", "eks:DescribeCluster", "iam:*InstanceProfile*", "sqs:GetQueueUrl", "sqs:ReceiveMessage",
			"sqs:DeleteMessage"),
		policy.Allowing("Terminate", everything, "ec2:TerminateInstances").
			If("StringLike", "aws:ResourceTag/karpenter.sh/nodepool", "*"),
		policy.Allowing("PassNodeRole", policy.List{rolePrefix + NodeProfile + "*"}, "iam:PassRole").
			If("StringEquals", "iam:PassedToService", "ec2.amazonaws.com"),
	}
}
