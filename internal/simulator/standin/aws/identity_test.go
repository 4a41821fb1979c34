package aws_test

import (
	"net/http/httptest"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

func TestTheSDKReadsProfilesAndTheCaller(t *testing.T) {
	g, ctx, server := NewWithT(t), t.Context(), httptest.NewServer(aws.New(aws.Options{}))
	defer server.Close()
	keys := credentials.NewStaticCredentialsProvider(aws.AdministratorKey, "dummy", "")
	config := sdk.Config{Region: aws.Region, BaseEndpoint: &server.URL, Credentials: keys}
	client, name := iam.NewFromConfig(config), new(aws.NodeProfile)

	g.Expect(client.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: name})).
		To(HaveField("InstanceProfile", And(
			HaveField("InstanceProfileName", name),
			HaveField("Arn", new("arn:aws:iam::"+aws.Account+":instance-profile/nodes")),
			HaveField("Roles", HaveExactElements(HaveField("RoleName", name))))))
	g.Expect(client.ListInstanceProfiles(ctx, nil)).To(HaveField("InstanceProfiles", BeEmpty()))
	g.Expect(client.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name})).NotTo(BeNil())
	g.Expect(codeOf(client.GetRole(ctx, &iam.GetRoleInput{RoleName: name}))).To(Equal("NoSuchEntity"))
	g.Expect(sts.NewFromConfig(as("someone", config)).GetCallerIdentity(ctx, nil)).
		To(HaveField("Arn", new("arn:aws:sts::"+aws.Account+":assumed-role/someone/session")))
}

func TestTheClusterIsDescribedAsEKSDoes(t *testing.T) {
	g := NewWithT(t)
	config, _ := start(t, aws.Options{KubernetesVersion: "1.34", ClusterEndpoint: "https://a"})
	client := eks.NewFromConfig(config)
	g.Expect(client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new(aws.ClusterName)})).
		To(HaveField("Cluster", And(HaveField("Version", new("1.34")), HaveField("Endpoint", new("https://a")),
			HaveField("KubernetesNetworkConfig.ServiceIpv4Cidr", new("10.96.0.0/16")))))
	g.Expect(codeOf(client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("other")}))).
		To(Equal("ResourceNotFoundException"))
}
