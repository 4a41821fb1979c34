package fault

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// NoCapacity fails Karpenter's launches in a zone, until it is undone. FIS cannot fail a request that spans zones,
// so it shows only on a pool that is confined to this one.
func NoCapacity(zone string) Fault {
	return onKarpentersCalls("a lack of capacity in "+zone, policy.ActionNoCapacity,
		labels.Set{"availabilityZoneIdentifiers": zone})
}

// Throttle has EC2 refuse Karpenter's launches for their rate, until it is undone.
func Throttle() Fault {
	return onKarpentersCalls("throttling of CreateFleet", policy.ActionThrottle,
		labels.Set{"service": "ec2", "operations": "CreateFleet"})
}

type requirement = karpv1.NodeSelectorRequirementWithMinValues

const longestRefusal = 45 * time.Minute

func onKarpentersCalls(name, actionID string, parameters map[string]string) Fault {
	return Fault{
		Name: name, Changes: target.KarpenterCalls,
		inCloud: true, undo: Undo{Experiments: true}, landed: experimentActed,
		check: func(ctx context.Context, in *Injection) error {
			if !arn.IsARN(in.Cloud.KarpenterRole) {
				return errors.New("it needs the ARN of Karpenter's role")
			}
			return checkExperiment(ctx, in)
		},
		inject: func(ctx context.Context, in *Injection) error {
			all := labels.Merge(parameters, labels.Set{"duration": in.lastUntilUndone(longestRefusal), "percentage": "100"})
			return in.startExperiment(ctx, action{actionID, "Roles", "aws:iam:role", all, []string{in.Cloud.KarpenterRole}})
		},
	}
}

// OverQuota confines a pool to the metal size of a family for which the account has no quota. No API lowers a quota.
func OverQuota(pool string) Fault {
	fault := confinePool("a pool whose types have no quota", pool, corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn,
		func(in *Injection) (string, error) {
			if in.Cloud == nil || in.Cloud.FamilyWithoutQuota == "" {
				return "", errors.New("it needs an instance family for which the account has no quota")
			}
			return in.Cloud.FamilyWithoutQuota + ".metal", nil
		})
	// A NodeClaim that cannot launch holds up every pool.
	fault.Changes = target.AllProvisioning
	return fault
}

// AbandonZone takes a zone out of a pool, as people do when that zone is in trouble.
func AbandonZone(pool, zone string) Fault {
	return confinePool("a pool that gives up "+zone, pool, corev1.LabelTopologyZone, corev1.NodeSelectorOpNotIn,
		func(*Injection) (string, error) { return zone, nil })
}

// The pool is the spec's own and goes with it, so there is nothing to undo.
func confinePool(
	name, poolName, key string, operator corev1.NodeSelectorOperator, valueOf func(*Injection) (string, error),
) Fault {
	wanted := requirement{Key: key, Operator: operator}
	return Fault{
		Name: name,
		check: func(_ context.Context, in *Injection) error {
			value, err := valueOf(in)
			wanted.Values = []string{value}
			return err
		},
		inject: func(ctx context.Context, in *Injection) error {
			pool := &karpv1.NodePool{}
			if err := in.Kube.Get(ctx, client.ObjectKey{Name: poolName}, pool); err != nil {
				return err
			}
			before, requirements := pool.DeepCopy(), &pool.Spec.Template.Spec.Requirements
			*requirements = append(slices.DeleteFunc(*requirements, func(r requirement) bool { return r.Key == key }), wanted)
			return in.Kube.Patch(ctx, pool, client.MergeFrom(before))
		},
		landed: func(ctx context.Context, in *Injection) (bool, error) {
			pool := &karpv1.NodePool{}
			err := in.Kube.Get(ctx, client.ObjectKey{Name: poolName}, pool)
			return slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r requirement) bool {
				return equality.Semantic.DeepEqual(r, wanted)
			}), err
		},
	}
}
