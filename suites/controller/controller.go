// Package controller holds the specs about Karpenter itself.
package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// Specs returns the area's specs, apart from the upgrade.
func Specs() []framework.Spec {
	spec := func(kind framework.Kind, id, title string, run func(context.Context, *framework.Framework), needs ...framework.Feature) framework.Spec {
		return framework.Spec{
			ID: id, Title: title, Area: framework.Controller, Kind: kind, Run: run, Waits: 30 * time.Second,
			Needs: append(needs, framework.Karpenter, framework.OwnKarpenter), Changes: []framework.SharedState{framework.KarpenterDeployment},
		}
	}
	return []framework.Spec{
		spec(framework.Conformance, "leader-lost", "Provisioning goes on after Karpenter's leader is lost", leaderLost),
		spec(framework.Drill, "drill-one-static-node", "With one static node, Karpenter's second replica stays Pending", oneStaticNode, framework.StaticNodes),
		spec(framework.Drill, "drill-static-nodes-in-one-zone", "Two static nodes in one zone hold only one replica once another zone has a node that takes none", staticNodesInOneZone, framework.StaticNodes),
		spec(framework.Drill, "drill-cloud-api-unreachable", "A Karpenter that cannot reach EC2 launches nothing", cloudUnreachable, framework.AWS),
		spec(framework.Drill, "drill-karpenter-oom", "A Karpenter with less memory than its live heap launches nothing", outOfMemory),
	}
}

// startApart starts a pod that needs a node without any other pod of the spec's.
func startApart(ctx context.Context, f *framework.Framework, pools framework.Pools, name string) {
	deployment := fixtures.Deployment(name, 1, pools.Placement)
	deployment.Spec.Template.Spec.Affinity = fixtures.ApartFrom(&metav1.LabelSelector{}, corev1.LabelHostname)
	f.Create(ctx, deployment)
}

// waitForRefusal returns one of some pods once the scheduler has found no node for it.
func waitForRefusal(ctx context.Context, f *framework.Framework, pods func() []*corev1.Pod) (refused *corev1.Pod) {
	f.WaitUntil(ctx, target.BudgetController, "the scheduler to find no node for a pod", func() bool {
		for _, pod := range pods() {
			if scheduled := kube.PodCondition(pod, corev1.PodScheduled); scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable {
				refused = pod
			}
		}
		return refused != nil
	})
	return refused
}
