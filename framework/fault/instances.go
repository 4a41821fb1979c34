package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

// Route is the service through which an instance is stopped or terminated.
type Route string

// The routes.
const (
	ThroughFIS Route = "FIS"
	ThroughEC2 Route = "EC2"
)

// SpotInterruption sends a rebalance recommendation and the warning at once, and terminates two minutes later.
func SpotInterruption(nodes ...*corev1.Node) Fault {
	return Fault{
		Name: "a spot interruption", Nodes: nodes, inCloud: true, undo: Undo{Experiments: true},
		byEviction: new(spotEviction(nodes)),
		check: checkInstances(ThroughFIS, func(instance ec2types.Instance) string {
			if instance.InstanceLifecycle != ec2types.InstanceLifecycleTypeSpot {
				return "is not a spot instance"
			}
			return ""
		}),
		inject: func(ctx context.Context, in *Injection) error {
			return in.startExperiment(ctx, action{
				policy.ActionInterrupt, "SpotInstances", "aws:ec2:spot-instance",
				map[string]string{"durationBeforeInterruption": "PT2M"}, in.instanceARNs(),
			})
		},
		landed: func(ctx context.Context, in *Injection) (bool, error) {
			if acted, err := experimentActed(ctx, in); !acted {
				return false, err
			}
			requests, err := paged.SpotRequests(ctx, in.ec2(), in.instanceFilter())
			return len(requests) == len(nodes) && !slices.ContainsFunc(requests, func(r ec2types.SpotInstanceRequest) bool {
				return r.Status == nil || sdk.ToString(r.Status.Code) == "fulfilled"
			}), err
		},
	}
}

// Stop stops instances. It has no undo: Karpenter terminates what is stopped.
func (route Route) Stop(nodes ...*corev1.Node) Fault {
	fault := powerOff("a stop through "+string(route), route, policy.ActionStop, nodes,
		func(ctx context.Context, in *Injection) error {
			_, err := in.ec2().StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: in.instanceIDs()})
			return err
		})
	fault.check = checkInstances(route, func(instance ec2types.Instance) string {
		if instance.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot {
			return "is a spot instance of a one-time request, which cannot be stopped"
		}
		return ""
	})
	return fault
}

// Terminate terminates instances, and lets their operating system shut down.
func (route Route) Terminate(nodes ...*corev1.Node) Fault {
	return powerOff("a termination through "+string(route), route, policy.ActionTerminate, nodes, terminate(false))
}

// TerminateWithoutNotice cuts the power, as the failure of a host does.
func TerminateWithoutNotice(nodes ...*corev1.Node) Fault {
	return powerOff("a termination without notice", ThroughEC2, "", nodes, terminate(true))
}

func terminate(abruptly bool) step {
	return func(ctx context.Context, in *Injection) error {
		_, err := in.ec2().TerminateInstances(ctx,
			&ec2.TerminateInstancesInput{InstanceIds: in.instanceIDs(), SkipOsShutdown: &abruptly})
		return err
	}
}

func powerOff(name string, route Route, actionID string, nodes []*corev1.Node, direct step) Fault {
	fault := Fault{
		Name: name, Nodes: nodes, inCloud: true, inject: direct,
		check: checkInstances(route, func(ec2types.Instance) string { return "" }),
		landed: func(ctx context.Context, in *Injection) (bool, error) {
			running, err := paged.Instances(ctx, in.ec2(), in.instanceFilter(),
				paged.Filter("instance-state-name", "pending", "running"))
			return len(running) == 0, err
		},
	}
	if route == ThroughFIS {
		fault.undo.Experiments = true
		fault.inject = func(ctx context.Context, in *Injection) error {
			return in.startExperiment(ctx, action{actionID, "Instances", "aws:ec2:instance", nil, in.instanceARNs()})
		}
	}
	return fault
}

// checkInstances waits for EC2's reads to catch up with a new instance.
// Objection says what is wrong with one, if anything.
func checkInstances(route Route, objection func(ec2types.Instance) string) step {
	return func(ctx context.Context, in *Injection) error {
		elsewhere := func(node *corev1.Node) bool { return !strings.HasPrefix(node.Spec.ProviderID, "aws://") }
		if len(in.Nodes) == 0 || slices.ContainsFunc(in.Nodes, elsewhere) {
			return errors.New("it needs nodes that are EC2 instances")
		}
		if route == ThroughFIS {
			if err := checkExperiment(ctx, in); err != nil {
				return err
			}
		}
		var instances []ec2types.Instance
		if err := Poll(ctx, func(ctx context.Context) (known bool, err error) {
			instances, err = paged.Instances(ctx, in.ec2(), in.instanceFilter())
			pending := func(i ec2types.Instance) bool { return i.State.Name == ec2types.InstanceStateNamePending }
			return len(instances) == len(in.Nodes) && !slices.ContainsFunc(instances, pending), err
		}); err != nil {
			return fmt.Errorf("looking for %s: %w", text.List(in.instanceIDs()), err)
		}
		for _, instance := range instances {
			if instance.State.Name != ec2types.InstanceStateNameRunning {
				return fmt.Errorf("%s is %s", *instance.InstanceId, instance.State.Name)
			} else if problem := objection(instance); problem != "" {
				return fmt.Errorf("%s %s", *instance.InstanceId, problem)
			}
		}
		return nil
	}
}

func (in *Injection) instanceIDs() (ids []string) {
	for _, node := range in.Nodes {
		ids = append(ids, kube.InstanceID(node.Spec.ProviderID))
	}
	return ids
}

func (in *Injection) instanceFilter() ec2types.Filter {
	return paged.Filter("instance-id", in.instanceIDs()...)
}

func (in *Injection) instanceARNs() (arns []string) {
	for _, id := range in.instanceIDs() {
		arns = append(arns, in.ec2ARN("instance/"+id))
	}
	return arns
}
