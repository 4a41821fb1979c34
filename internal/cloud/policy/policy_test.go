package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

var china = policy.Scope{
	Partition: "aws-cn", Account: "111122223333", Region: "cn-north-1", Cluster: "labs", Zone: true, Controllers: true,
	FISRole: "arn:aws-cn:iam::111122223333:role/shakedown-fis", KarpenterRole: "arn:aws-cn:iam::111122223333:role/k",
}

func TestTheShippedFilesAreCurrent(t *testing.T) {
	g := NewWithT(t)
	const dir = "../../../deploy/iam"
	g.Expect(os.ReadDir(dir)).To(HaveLen(len(policy.Shipped())))
	for name, document := range policy.Shipped() {
		content, err := os.ReadFile(filepath.Join(dir, name))
		g.Expect(string(content), err).To(Equal(document.JSON()), "run `make docs`")
		g.Expect(policy.Parse(content)).To(Equal(document))
	}
}

func TestTheShippedPoliciesHoldInEveryPartition(t *testing.T) {
	g := NewWithT(t)
	for narrow, wide := range map[*policy.Document]policy.Document{
		new(china.Caller()): policy.Anywhere.Caller(), new(china.FIS()): policy.Anywhere.FIS(),
	} {
		// IAM takes 6,144 characters in a managed policy, not counting white space.
		g.Expect(len(strings.Join(strings.Fields(narrow.JSON()), ""))).To(BeNumerically("<", 5000))
		for _, statement := range narrow.Statement {
			g.Expect(statement.Examples(china)).To(HaveEach(Satisfy(func(r policy.Request) bool {
				return policy.Decide(r, *narrow) == policy.Allowed && policy.Decide(r, wide) == policy.Allowed
			})))
		}
	}
}

func TestThePoliciesReachNothingForeign(t *testing.T) {
	const instance = "arn:aws-cn:ec2:cn-north-1:111122223333:instance/i-1"
	const elsewhere = "arn:aws-cn:ec2:cn-northwest-1:111122223333:instance/i-1"
	const template = "arn:aws-cn:fis:cn-north-1:111122223333:experiment-template/EXT1"
	tagged := func(cluster, pool string) policy.Keys {
		return policy.Keys{
			"aws:ResourceTag/kubernetes.io/cluster/" + cluster: {"owned"}, "aws:ResourceTag/karpenter.sh/nodepool": {pool},
		}
	}
	own := policy.Request{Action: "ec2:TerminateInstances", Resource: instance, Context: tagged("labs", "shakedown-a")}
	NewWithT(t).Expect(policy.Decide(own, china.Caller())).To(Equal(policy.Allowed))
	for what, r := range map[string]policy.Request{
		"the owner's node":   {Action: own.Action, Resource: instance, Context: tagged("labs", "vms")},
		"another cluster's":  {Action: own.Action, Resource: instance, Context: tagged("shop", "shakedown-a")},
		"another region's":   {Action: own.Action, Resource: elsewhere, Context: own.Context},
		"another role":       {Action: "iam:PassRole", Resource: china.KarpenterRole},
		"somebody's network": {Action: "ec2:DeleteNetworkAcl", Resource: china.ARN("ec2", "network-acl/acl-1")[0]},
		"somebody's template": {
			Action: "fis:StartExperiment", Resource: template, Context: policy.Keys{"aws:RequestTag/shakedown.test/run": {"a"}},
		},
		"another role's calls": {
			Action: "ec2:InjectApiError", Resource: "*",
			Context: policy.Keys{"ec2:FisTargetArns": {china.KarpenterRole, china.FISRole}},
		},
	} {
		NewWithT(t).Expect(policy.Decide(r, china.Caller(), china.FIS())).To(Equal(policy.ImplicitDeny), what)
	}
	plain := china
	plain.Zone, plain.Controllers = false, false
	NewWithT(t).Expect(plain.Caller().JSON() + plain.FIS().JSON()).NotTo(MatchRegexp(`(?i)acl|inject|disrupt|capacity`))
}

func TestADenialWinsAndAnAbsentKeySatisfiesANegation(t *testing.T) {
	g := NewWithT(t)
	lock, err := policy.Parse([]byte(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Action": "EC2:Describe*", "Resource": "*"},
		{"Effect": "Deny", "Action": "*", "Resource": "*",
		 "Condition": {"StringNotEquals": {"aws:RequestedRegion": ["a", "b"]}}}]}`))
	g.Expect(err).NotTo(HaveOccurred())
	decide := func(action string, regions ...string) policy.Decision {
		return policy.Decide(
			policy.Request{Action: action, Resource: "*", Context: policy.Keys{"aws:RequestedRegion": regions}}, lock)
	}
	g.Expect(decide("ec2:DescribeSubnets", "b")).To(Equal(policy.Allowed))
	g.Expect(decide("ec2:DeleteSubnet", "b")).To(Equal(policy.ImplicitDeny))
	g.Expect(decide("ec2:DescribeSubnets", "c")).To(Equal(policy.ExplicitDeny))
	g.Expect(decide("ec2:DescribeSubnets")).To(Equal(policy.ExplicitDeny))
}

func TestWhatIsNotModelledIsRefused(t *testing.T) {
	for _, statement := range []string{
		`{"Effect": "Allow", "NotAction": "iam:*", "Resource": "*"}`, `{"Effect": "Allow", "Action": "*"}`,
		`{"Effect": "allow", "Action": "*", "Resource": "*"}`,
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}}`,
	} {
		_, err := policy.Parse([]byte(`{"Version": "2012-10-17", "Statement": [` + statement + `]}`))
		NewWithT(t).Expect(err).To(HaveOccurred(), statement)
	}
}
