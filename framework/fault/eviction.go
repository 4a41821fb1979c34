package fault

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// conditionPreempted is how AKS passes an eviction's notice on.
const conditionPreempted = "PreemptionScheduled"

func spotEviction(nodes []*corev1.Node) Fault {
	return Fault{
		Name: "a spot eviction", Nodes: nodes,
		check: func(ctx context.Context, in *Injection) error {
			for _, node := range nodes {
				if node.Labels[karpv1.CapacityTypeLabelKey] != karpv1.CapacityTypeSpot {
					return errors.New(node.Name + " is not a spot node")
				}
			}
			return checkHealthy(ctx, in)
		},
		inject: eachNode(func(ctx context.Context, in *Injection, node *corev1.Node) error {
			return in.Evicter.Evict(ctx, target.Machine(kube.InstanceID(node.Spec.ProviderID)))
		}),
		landed: allNodes(func(node *corev1.Node) bool {
			if leaving(node) || notReady(node) {
				return true
			}
			notice := kube.NodeCondition(node, conditionPreempted)
			return notice != nil && notice.Status == corev1.ConditionTrue
		}),
	}
}
