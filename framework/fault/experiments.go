package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	fistypes "github.com/aws/aws-sdk-go-v2/service/fis/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/paged"
)

// An action is one of FIS's, with the resources that it is aimed at.
type action struct {
	id, targetKey, resourceType string
	parameters                  map[string]string
	arns                        []string
}

// FIS allows five ARNs in a target, and ten actions at once in an experiment.
const (
	arnsPerTarget = 5
	mostTargets   = 10 * arnsPerTarget
)

// lastUntilUndone gives the duration of an action whose end is the undo. It bounds the harm if that never comes.
func (in *Injection) lastUntilUndone(longest time.Duration) string {
	in.lasting = true
	return fmt.Sprintf("PT%dM", max(1, longest/cmp.Or(in.Cloud.Minute, time.Minute)))
}

func checkExperiment(_ context.Context, in *Injection) error {
	if !arn.IsARN(in.Cloud.FISRole) {
		return errors.New("it needs the ARN of a role that FIS may assume")
	}
	if len(in.Nodes) > mostTargets {
		return fmt.Errorf("one experiment can hit at most %d instances", mostTargets)
	}
	return nil
}

// ec2ARN names a resource in the account of the experiments' role.
func (in *Injection) ec2ARN(resource string) string {
	name, _ := arn.Parse(in.Cloud.FISRole) // checkExperiment has.
	name.Service, name.Region, name.Resource = "ec2", in.Cloud.Config.Region, resource
	return name.String()
}

// startExperiment names its targets by ARN, never by tag, so that it cannot hit more than it was given.
func (in *Injection) startExperiment(ctx context.Context, a action) error {
	tags := labels.Merge(in.Labels, labels.Set{tagFault: in.ID})
	template := &fis.CreateExperimentTemplateInput{
		ClientToken: &in.ID, Description: new("shakedown: " + in.Name), RoleArn: &in.Cloud.FISRole, Tags: tags,
		StopConditions: []fistypes.CreateExperimentTemplateStopConditionInput{{Source: new("none")}},
		Actions:        map[string]fistypes.CreateExperimentTemplateActionInput{},
		Targets:        map[string]fistypes.CreateExperimentTemplateTargetInput{},
	}
	for arns := range slices.Chunk(a.arns, arnsPerTarget) {
		name := fmt.Sprint("part-", len(template.Actions))
		template.Targets[name] = fistypes.CreateExperimentTemplateTargetInput{
			ResourceType: &a.resourceType, SelectionMode: new("ALL"), ResourceArns: arns,
		}
		template.Actions[name] = fistypes.CreateExperimentTemplateActionInput{
			ActionId: &a.id, Parameters: a.parameters, Targets: map[string]string{a.targetKey: name},
		}
	}
	created, err := in.fis().CreateExperimentTemplate(ctx, template)
	if err != nil {
		return err
	}
	// An account runs only five experiments at once, so this waits for its turn.
	var refusal error
	err = Poll(ctx, func(ctx context.Context) (bool, error) {
		started, err := in.fis().StartExperiment(ctx, &fis.StartExperimentInput{
			ClientToken: &in.ID, ExperimentTemplateId: created.ExperimentTemplate.Id, Tags: tags,
		})
		if errorCode(err) == "ServiceQuotaExceededException" {
			refusal = err
			return false, nil
		} else if err == nil {
			in.experiment = started.Experiment.Id
		}
		return true, err
	})
	if err != nil {
		return errors.Join(err, refusal)
	}
	return nil
}

// Held reports an experiment that has failed, run out or been stopped. It must not be asked after the undo.
func (in *Injection) Held(ctx context.Context) error {
	_, err := experimentActed(ctx, in)
	return err
}

func experimentActed(ctx context.Context, in *Injection) (bool, error) {
	if in.experiment == nil {
		return false, nil
	}
	current, err := in.fis().GetExperiment(ctx, &fis.GetExperimentInput{Id: in.experiment})
	if err != nil {
		return false, err
	}
	state := current.Experiment.State
	ended := fmt.Errorf("experiment %s ended as %s: %s", *in.experiment, state.Status, sdk.ToString(state.Reason))
	switch state.Status {
	case fistypes.ExperimentStatusPending, fistypes.ExperimentStatusInitiating:
		return false, nil
	case fistypes.ExperimentStatusRunning:
		return true, nil
	case fistypes.ExperimentStatusStopping, fistypes.ExperimentStatusStopped, fistypes.ExperimentStatusCancelled:
		return false, fmt.Errorf("%w: %w", target.ErrEmergencyStop, ended)
	case fistypes.ExperimentStatusCompleted:
		if !in.lasting {
			return true, nil
		}
	}
	return false, ended
}

// RemoveExperiments stops the experiments and deletes the templates that have a tag.
func RemoveExperiments(ctx context.Context, c Clients, tag, value string) error {
	return errors.Join(stopExperiments(ctx, c, tag, value), deleteTemplates(ctx, c, tag, value))
}

func stopExperiments(ctx context.Context, c Clients, tag, value string) error {
	return Poll(ctx, func(ctx context.Context) (over bool, err error) {
		experiments, err := paged.All(ctx, fis.NewListExperimentsPaginator(c.fis(), &fis.ListExperimentsInput{}),
			func(page *fis.ListExperimentsOutput) []fistypes.ExperimentSummary { return page.Experiments })
		over = true
		for _, experiment := range experiments {
			if experiment.Tags[tag] != value {
				continue
			}
			switch experiment.State.Status {
			case fistypes.ExperimentStatusPending, fistypes.ExperimentStatusInitiating, fistypes.ExperimentStatusRunning:
				_, stopErr := c.fis().StopExperiment(ctx, &fis.StopExperimentInput{Id: experiment.Id})
				// It is refused if the experiment has just ended by itself.
				over, err = false, errors.Join(err, ignoreCode(stopErr, "ValidationException"))
			case fistypes.ExperimentStatusStopping:
				over = false
			}
		}
		return over, err
	})
}

func deleteTemplates(ctx context.Context, c Clients, tag, value string) error {
	templates, err := paged.All(ctx, fis.NewListExperimentTemplatesPaginator(c.fis(), &fis.ListExperimentTemplatesInput{}),
		func(page *fis.ListExperimentTemplatesOutput) []fistypes.ExperimentTemplateSummary {
			return page.ExperimentTemplates
		})
	for _, template := range templates {
		if template.Tags[tag] == value {
			_, deleteErr := c.fis().DeleteExperimentTemplate(ctx, &fis.DeleteExperimentTemplateInput{Id: template.Id})
			err = errors.Join(err, ignoreCode(deleteErr, "ResourceNotFoundException"))
		}
	}
	return err
}
