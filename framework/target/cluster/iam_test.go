package cluster

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	standin "github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

const rolePrefix = "arn:aws:iam::" + standin.Account + ":role/"

var here = policy.Scope{
	Partition: "aws", Account: standin.Account, Region: standin.Region, Cluster: "labs", FISRole: rolePrefix + "faults",
}

// inAccount acts as the role "runner". Each role has a trust policy and then its rights.
func inAccount(t *testing.T, roles map[string][2]policy.Document) *Cluster {
	t.Helper()
	g, server := NewWithT(t), httptest.NewServer(standin.New(standin.Options{}))
	t.Cleanup(server.Close)
	as := func(key string) aws.Config {
		keys := credentials.NewStaticCredentialsProvider(key, "dummy", "")
		return aws.Config{Region: standin.Region, BaseEndpoint: &server.URL, Credentials: keys}
	}
	admin := iam.NewFromConfig(as(standin.AdministratorKey))
	for name, role := range roles {
		g.Expect(admin.CreateRole(t.Context(),
			&iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: new(role[0].JSON())})).NotTo(BeNil())
		g.Expect(admin.PutRolePolicy(t.Context(),
			&iam.PutRolePolicyInput{RoleName: &name, PolicyName: &name, PolicyDocument: new(role[1].JSON())})).NotTo(BeNil())
	}
	return &Cluster{name: here.Cluster, cloud: &target.Cloud{
		Config: as("runner"), FISRole: here.FISRole, Caller: "arn:aws:sts::" + standin.Account + ":assumed-role/runner/a",
	}}
}

func denying(actions ...string) policy.Statement {
	return policy.Statement{Effect: policy.Deny, Action: actions, Resource: policy.List{"*"}}
}

func TestScopedPoliciesUnderARegionLockPassTheCheck(t *testing.T) {
	lock := denying("ec2:*", "fis:*").If("StringNotEquals", "aws:RequestedRegion", standin.Region)
	c := inAccount(t, map[string][2]policy.Document{
		"runner": {here.FISTrust(), policy.Of(here.Caller().Statement, []policy.Statement{lock})},
		"faults": {here.FISTrust(), policy.Of(here.FIS().Statement, []policy.Statement{lock})},
	})
	NewWithT(t).Expect(c.checkAWS(t.Context())).To(Succeed())
	NewWithT(t).Expect(c.Notes).To(BeEmpty())
}

func TestWhatTheSimulatorDeniesIsANote(t *testing.T) {
	c := inAccount(t, map[string][2]policy.Document{
		"runner": {here.FISTrust(), policy.Of(here.Caller().Statement,
			[]policy.Statement{denying("fis:StartExperiment", "ec2:GetConsoleOutput")})},
		"faults": {here.FISTrust(), policy.Of(here.FIS().Statement, []policy.Statement{denying("ec2:StopInstances")})},
	})
	NewWithT(t).Expect(c.checkAWS(t.Context())).To(Succeed())
	NewWithT(t).Expect(c.Notes).To(HaveExactElements(
		HaveSuffix(": ec2:GetConsoleOutput, fis:StartExperiment."), HaveSuffix(": ec2:StopInstances.")))
}

func TestWhatRealCallsShowIsRefusedAllAtOnce(t *testing.T) {
	g := NewWithT(t)
	c := inAccount(t, map[string][2]policy.Document{
		"runner": {here.FISTrust(), policy.Of(here.Caller().Statement, []policy.Statement{denying("fis:List*")})},
		"faults": {policy.Trusting(rolePrefix + "runner"), here.FIS()},
	})
	g.Expect(c.checkAWS(t.Context())).To(MatchError(And(ContainSubstring("does not trust fis.amazonaws.com"),
		ContainSubstring("fis:ListExperiments "), ContainSubstring("fis:ListExperimentTemplates "))))
	c.cloud.FISRole = strings.Replace(here.FISRole, ":aws:", ":aws-us-gov:", 1)
	g.Expect(c.checkAWS(t.Context())).To(MatchError(ContainSubstring("must be in the cluster's account")))
}

func TestKarpentersRoleIsReadFromItsPod(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"app.kubernetes.io/name": "karpenter"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Env: []corev1.EnvVar{{Name: "AWS_ROLE_ARN", Value: rolePrefix + "scaler"}}},
		}},
	}
	c := &Cluster{client: fake.NewClientBuilder().WithObjects(pod).Build()}
	NewWithT(t).Expect(c.karpenterRole(t.Context(), nil, "labs")).To(Equal(rolePrefix + "scaler"))
}

func TestTheResourceGroupIsReadFromANode(t *testing.T) {
	const id = "azure:///subscriptions/s/resourceGroups/mc_nodes/providers/Microsoft.Compute/virtualMachines/aks-1"
	NewWithT(t).Expect(azureOf([]corev1.Node{{}, {Spec: corev1.NodeSpec{ProviderID: id}}})).
		To(Equal(&Azure{Subscription: "s", NodeResourceGroup: "mc_nodes"}))
}
