package aws_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

var ofARun = map[string]string{"shakedown.test/run": "abcd"}

// makeRole gives a role a policy, less one action.
func makeRole(t *testing.T, admin sdk.Config, name string, rights policy.Document, without string) {
	t.Helper()
	for i, statement := range rights.Statement {
		rights.Statement[i].Action = append(lo.Without(statement.Action, without), "none:Nothing")
	}
	g, client := NewWithT(t), iam.NewFromConfig(admin)
	g.Expect(client.CreateRole(t.Context(), &iam.CreateRoleInput{
		RoleName: &name, AssumeRolePolicyDocument: new(policy.Anywhere.FISTrust().JSON()),
	})).NotTo(BeNil())
	g.Expect(client.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{
		RoleName: &name, PolicyName: &name, PolicyDocument: new(rights.JSON()),
	})).NotTo(BeNil())
}

func TestACallerEndsOnlyARunsInstances(t *testing.T) {
	g := NewWithT(t)
	config, _ := start(t, aws.Options{})
	own, foreign := launch{}.run(t, config), launch{pool: "vms"}.run(t, config)
	terminate := func(ids ...string) string {
		return codeOf(ec2.NewFromConfig(as("anybody", config)).
			TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids}))
	}
	g.Expect(terminate(own, foreign)).To(Equal("UnauthorizedOperation"))
	g.Expect(paged.Instances(t.Context(), ec2.NewFromConfig(config), paged.Filter("instance-state-name", "running"))).
		To(HaveLen(2))
	g.Expect(terminate(own)).To(BeEmpty())
	g.Expect(codeOf(ec2.NewFromConfig(as("anybody", config)).DeleteSubnet(t.Context(),
		&ec2.DeleteSubnetInput{SubnetId: new(public), DryRun: new(true)}))).To(Equal("UnauthorizedOperation"))
}

func TestAnExperimentNeedsEveryRightOfItsCaller(t *testing.T) {
	for _, missing := range []string{
		"", "fis:CreateExperimentTemplate", "fis:TagResource", "iam:PassRole", "fis:StartExperiment",
		"iam:CreateServiceLinkedRole",
	} {
		config, _ := start(t, aws.Options{})
		makeRole(t, config, "caller", policy.Anywhere.Caller(), missing)
		client, input := fis.NewFromConfig(as("caller", config)), interruption("PT2M", "i-00000000")
		input.Tags = ofARun
		created, err := client.CreateExperimentTemplate(t.Context(), input)
		if err == nil {
			_, err = client.StartExperiment(t.Context(),
				&fis.StartExperimentInput{ExperimentTemplateId: created.ExperimentTemplate.Id, Tags: ofARun})
		}
		if missing == "" {
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
		} else {
			NewWithT(t).Expect(err).To(MatchError(MatchRegexp("AccessDeniedException.* to perform: " + missing)))
		}
	}
}

func TestAnExperimentFailsWithoutARightOfItsRole(t *testing.T) {
	config, _ := start(t, aws.Options{Minute: time.Hour})
	for missing, input := range map[string]*fis.CreateExperimentTemplateInput{
		"ec2:StartInstances": template(policy.ActionStop, "Instances", "aws:ec2:instance", nil,
			arnOf("instance/"+launch{}.run(t, config))),
		"ec2:DeleteNetworkAcl": template(policy.ActionDisconnect, "Subnets", "aws:ec2:subnet",
			map[string]string{"duration": "PT5M", "scope": "all"}, arnOf("subnet/"+private)),
	} {
		makeRole(t, config, missing[4:], policy.Anywhere.FIS(), missing)
		input.RoleArn = new("arn:aws:iam::" + aws.Account + ":role/" + missing[4:])
		NewWithT(t).Expect(*reach(t, config, input, fistypes.ExperimentStatusFailed).State.Reason).
			To(ContainSubstring("not authorized to perform: " + missing))
	}
}

func TestRequestsBeyondTheModelsAndQuotasAreRefused(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, _ := start(t, aws.Options{})
	client, id := ec2.NewFromConfig(config), launch{}.run(t, config)
	describe := func(input ec2.DescribeInstancesInput) string { return codeOf(client.DescribeInstances(ctx, &input)) }
	g.Expect(describe(ec2.DescribeInstancesInput{MaxResults: new(int32(4))})).To(Equal("InvalidParameterValue"))
	g.Expect(describe(ec2.DescribeInstancesInput{MaxResults: new(int32(5)), InstanceIds: []string{id}})).
		To(Equal("InvalidParameterCombination"))
	g.Expect(describe(ec2.DescribeInstancesInput{InstanceIds: []string{"i-0"}})).To(Equal("InvalidInstanceID.Malformed"))
	for count, code := range map[int]string{0: "InvalidParameterValue", 200: "", 201: "FilterLimitExceeded"} {
		filter := paged.Filter("instance-id", slices.Repeat([]string{id}, count)...)
		g.Expect(codeOf(paged.Instances(ctx, client, filter))).To(Equal(code))
	}
	for key, code := range map[string]string{
		"a": "", "aws:a": "InvalidParameterValue", strings.Repeat("a", 129): "InvalidParameterValue",
	} {
		tagging := &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: &key}}}
		g.Expect(codeOf(client.CreateTags(ctx, tagging))).To(Equal(code))
	}
	g.Expect(codeOf(sqs.NewFromConfig(config).ReceiveMessage(ctx,
		&sqs.ReceiveMessageInput{QueueUrl: new(aws.QueueName), WaitTimeSeconds: 21}))).To(Equal("InvalidParameterValue"))

	create := func(edit func(*fis.CreateExperimentTemplateInput)) string {
		input := interruption("PT2M", id)
		edit(input)
		return codeOf(fis.NewFromConfig(config).CreateExperimentTemplate(ctx, input))
	}
	g.Expect(create(func(in *fis.CreateExperimentTemplateInput) { in.Description = new(strings.Repeat("a", 513)) })).
		To(Equal("ValidationException"))
	g.Expect(create(func(in *fis.CreateExperimentTemplateInput) { in.Actions["a"].Parameters["colour"] = "red" })).
		To(Equal("ValidationException"))
	for actions, code := range map[int]string{10: "", 11: "ServiceQuotaExceededException"} {
		g.Expect(create(func(in *fis.CreateExperimentTemplateInput) {
			for i := range actions - 1 {
				in.Actions[fmt.Sprint(i)] = in.Actions["a"]
			}
		})).To(Equal(code))
	}
}

func TestNoPagedReplyIsWholeAndNoneLosesAnItem(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	config, _ := start(t, aws.Options{})
	client, running := ec2.NewFromConfig(config), paged.Filter("instance-state-name", "running")
	request := &ec2.DescribeInstancesInput{MaxResults: new(int32(1000)), Filters: []types.Filter{running}}
	first := launch{}.run(t, config)
	g.Expect(client.DescribeInstances(ctx, request)).
		To(And(HaveField("Reservations", BeEmpty()), HaveField("NextToken", Not(BeNil()))))

	second, pages := launch{}.run(t, config), ec2.NewDescribeInstancesPaginator(client, request)
	g.Expect(pages.NextPage(ctx)).To(HaveField("Reservations", HaveLen(1)))
	g.Expect(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{first}})).NotTo(BeNil())
	g.Expect(pages.NextPage(ctx)).To(HaveField("Reservations",
		HaveExactElements(HaveField("Instances", HaveExactElements(HaveField("InstanceId", &second))))))
	g.Expect(pages.HasMorePages()).To(BeFalse())
}

func TestEveryServiceThrottlesAndTheRetryerSitsItOut(t *testing.T) {
	ctx := t.Context()
	calls := map[string]func(sdk.Config) string{
		"EC2": func(c sdk.Config) string { return codeOf(ec2.NewFromConfig(c).DescribeSubnets(ctx, nil)) },
		"FIS": func(c sdk.Config) string { return codeOf(fis.NewFromConfig(c).ListExperiments(ctx, nil)) },
		"STS": func(c sdk.Config) string { return codeOf(sts.NewFromConfig(c).GetCallerIdentity(ctx, nil)) },
		"EKS": func(c sdk.Config) string {
			return codeOf(eks.NewFromConfig(c).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new(aws.ClusterName)}))
		},
	}
	for service, call := range calls {
		config, _ := start(t, aws.Options{Throttled: 0.5})
		hasty := as("caller", config)
		patient := hasty
		patient.Retryer, patient.RetryMaxAttempts = account.Retryer, 0
		NewWithT(t).Expect(lo.Times(12, func(int) string { return call(patient) })).To(HaveEach(BeEmpty()), service)
		NewWithT(t).Expect(lo.Times(12, func(int) string { return call(hasty) })).
			To(ContainElements(BeEmpty(), MatchRegexp("Throttling|RequestLimitExceeded")), service)
	}
}
