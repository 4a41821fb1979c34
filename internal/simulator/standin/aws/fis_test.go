package aws_test

import (
	"errors"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
)

const spotAction = "aws:ec2:send-spot-instance-interruptions"

func arnOf(resource string) string {
	return "arn:aws:ec2:" + aws.Region + ":" + aws.Account + ":" + resource
}

func template(
	action, key, resourceType string, parameters map[string]string, arns ...string,
) *fis.CreateExperimentTemplateInput {
	return &fis.CreateExperimentTemplateInput{
		Description: new("test"), RoleArn: new(aws.FISRole),
		StopConditions: []fistypes.CreateExperimentTemplateStopConditionInput{{Source: new("none")}},
		Targets: map[string]fistypes.CreateExperimentTemplateTargetInput{
			"t": {ResourceType: &resourceType, SelectionMode: new("ALL"), ResourceArns: arns},
		},
		Actions: map[string]fistypes.CreateExperimentTemplateActionInput{
			"a": {ActionId: &action, Parameters: parameters, Targets: map[string]string{key: "t"}},
		},
	}
}

func interruption(before string, ids ...string) *fis.CreateExperimentTemplateInput {
	for i, id := range ids {
		ids[i] = arnOf("instance/" + id)
	}
	return template(spotAction, "SpotInstances", "aws:ec2:spot-instance",
		map[string]string{"durationBeforeInterruption": before}, ids...)
}

func begin(
	t *testing.T, config sdk.Config, input *fis.CreateExperimentTemplateInput,
) (*fis.StartExperimentOutput, error) {
	t.Helper()
	client := fis.NewFromConfig(config)
	created, err := client.CreateExperimentTemplate(t.Context(), input)
	if err != nil {
		return nil, err
	}
	return client.StartExperiment(t.Context(),
		&fis.StartExperimentInput{ExperimentTemplateId: created.ExperimentTemplate.Id})
}

// reach starts an experiment, and waits until it has a status.
func reach(
	t *testing.T, config sdk.Config, input *fis.CreateExperimentTemplateInput, status fistypes.ExperimentStatus,
) (experiment *fistypes.Experiment) {
	t.Helper()
	g := NewWithT(t)
	started, err := begin(t, config, input)
	g.Expect(started, err).To(HaveField("Experiment.State.Status", fistypes.ExperimentStatusInitiating))
	g.Eventually(func() (fistypes.ExperimentStatus, error) {
		current, err := fis.NewFromConfig(config).GetExperiment(t.Context(),
			&fis.GetExperimentInput{Id: started.Experiment.Id})
		if err != nil {
			return "", err
		}
		experiment = current.Experiment
		g.Expect(status.Values()).To(ContainElement(experiment.State.Status))
		return experiment.State.Status, nil
	}, time.Minute).Should(Equal(status))
	return experiment
}

func TestASpotInterruptionRecommendsWarnsAndTerminatesBeforeMetalCouldBoot(t *testing.T) {
	g := NewWithT(t)
	config, events := start(t, aws.Options{Minute: 500 * time.Millisecond})
	id := launch{spot: true}.run(t, config)
	g.Expect(<-events).To(Equal("booted " + id))
	g.Expect(begin(t, config, interruption("PT2M", id))).NotTo(BeNil())
	next := func() string {
		received, err := sqs.NewFromConfig(config).ReceiveMessage(t.Context(),
			&sqs.ReceiveMessageInput{QueueUrl: new(aws.QueueName), WaitTimeSeconds: 20})
		g.Expect(err).NotTo(HaveOccurred())
		return *received.Messages[0].Body
	}
	g.Expect(next()).To(ContainSubstring("Rebalance Recommendation"))
	g.Expect(next()).
		To(And(ContainSubstring("Spot Instance Interruption Warning"),
			ContainSubstring(`{"instance-id":"`+id+`","instance-action":"terminate"}`)))
	replacement := launch{}.run(t, config)
	g.Expect([]string{<-events, <-events}).To(HaveExactElements("off "+id, "booted "+replacement))
	g.Expect(next()).To(ContainSubstring("shutting-down"))
}

func TestFISRefusesAtOnceOrFailsLate(t *testing.T) {
	g := NewWithT(t)
	config, _ := start(t, aws.Options{Minute: time.Hour})
	spot, onDemand := launch{spot: true}.run(t, config), launch{}.run(t, config)
	for _, input := range []*fis.CreateExperimentTemplateInput{
		interruption("PT2M", "1", "2", "3", "4", "5", "6"), interruption("PT1M", spot), interruption("120", spot),
		template("aws:ec2:melt", "Instances", "aws:ec2:instance", nil, arnOf(spot)),
		template(spotAction, "Instances", "aws:ec2:instance", nil, arnOf(spot)),
	} {
		_, err := begin(t, config, input)
		g.Expect(errors.As(err, new(*fistypes.ValidationException))).To(BeTrue(), "%v", err)
	}
	_, err := fis.NewFromConfig(config).GetExperiment(t.Context(), &fis.GetExperimentInput{Id: new("EXP0")})
	g.Expect(errors.As(err, new(*fistypes.ResourceNotFoundException))).To(BeTrue())

	untrusted := interruption("PT2M", spot)
	untrusted.RoleArn = new(aws.KarpenterRole)
	for reason, input := range map[string]*fis.CreateExperimentTemplateInput{
		"assume the role": untrusted, "not a running Spot": interruption("PT2M", onDemand),
		"not authorized to perform: ec2:SendSpot": interruption("PT2M", launch{spot: true, pool: "vms"}.run(t, config)),
		"can't stop the Spot": template("aws:ec2:stop-instances", "Instances", "aws:ec2:instance", nil,
			arnOf("instance/"+spot)),
	} {
		g.Expect(*reach(t, config, input, fistypes.ExperimentStatusFailed).State.Reason).To(ContainSubstring(reason))
	}

	for range 5 {
		reach(t, config, interruption("PT15M", spot), fistypes.ExperimentStatusRunning)
	}
	_, err = begin(t, config, interruption("PT15M", spot))
	g.Expect(errors.As(err, new(*fistypes.ServiceQuotaExceededException))).To(BeTrue())
	pages := 0
	templates, err := paged.All(t.Context(), fis.NewListExperimentTemplatesPaginator(fis.NewFromConfig(config),
		&fis.ListExperimentTemplatesInput{MaxResults: sdk.Int32(4)}),
		func(page *fis.ListExperimentTemplatesOutput) []fistypes.ExperimentTemplateSummary {
			pages++
			return page.ExperimentTemplates
		})
	g.Expect(templates, err).To(HaveLen(10))
	g.Expect(pages).To(Equal(3))
}

func TestLastingActionsEndWithTheirExperiment(t *testing.T) {
	g := NewWithT(t)
	config, events := start(t, aws.Options{Minute: time.Hour})
	during := func(input *fis.CreateExperimentTemplateInput, check func()) {
		experiment := reach(t, config, input, fistypes.ExperimentStatusRunning)
		check()
		g.Expect(fis.NewFromConfig(config).StopExperiment(t.Context(), &fis.StopExperimentInput{Id: experiment.Id})).
			To(HaveField("Experiment.State.Status", fistypes.ExperimentStatusStopping))
	}
	onKarpenter := func(action string, parameters labels.Set) *fis.CreateExperimentTemplateInput {
		return template(action, "Roles", "aws:iam:role",
			labels.Merge(parameters, labels.Set{"duration": "PT5M", "percentage": "100"}), aws.KarpenterRole)
	}
	during(onKarpenter("aws:ec2:api-insufficient-instance-capacity-error",
		labels.Set{"availabilityZoneIdentifiers": aws.Region + "a"}), func() {
		g.Expect(launch{}.fleet(t, config)).To(failsWith("InsufficientInstanceCapacity"))
	})
	during(onKarpenter("aws:fis:inject-api-throttle-error", labels.Set{"service": "ec2", "operations": "CreateFleet"}),
		func() {
			g.Expect(codeOf(launch{}.fleet(t, config))).To(Equal("RequestLimitExceeded"))
		})
	id := launch{}.run(t, config)
	during(template("aws:network:disrupt-connectivity", "Subnets", "aws:ec2:subnet",
		map[string]string{"duration": "PT5M", "scope": "all"}, arnOf("subnet/"+private)), func() {})
	g.Expect([]string{<-events, <-events, <-events}).
		To(HaveExactElements("booted "+id, "connected false "+id, "connected true "+id))
}
