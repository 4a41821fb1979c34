package framework

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/reports"
)

// cleanUp leaves the cluster as the spec found it, so that the next one starts from no launched nodes.
// On a shared cluster it goes on after a step that failed, and then keeps the namespace with its undo records for a sweep.
func (f *Framework) cleanUp(ctx context.Context, before ...func(context.Context)) {
	var first *ending
	for _, step := range append(before,
		f.undoHarm,
		// Pools go first, or Karpenter would replace the nodes.
		f.deletePools, f.deleteWorkloads, f.deleteNodes, f.deleteOverlays, f.restoreSharedState,
		f.awaitNoWorkloads, f.deleteSubnets, f.WaitForNoNodes, f.removeStrayMachines, f.deleteNodeClasses, f.forgetShunnedOfferings,
		func(ctx context.Context) { f.undoFaults(ctx, func(*fault.Injection) bool { return true }) },
	) {
		if end := attempt(func() { step(ctx) }); end.verdict != reports.Passed && f.session.shared == nil {
			panic(end)
		} else if end.verdict != reports.Passed {
			first = cmp.Or(first, &end)
		}
	}
	if first != nil {
		panic(*first)
	}
	f.Must(client.IgnoreNotFound(f.client().Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace()}})), "delete the namespace")
	if f.session.shared != nil {
		f.awaitNoNamespace(ctx)
	}
}

// deletePools goes by the template's label, which the pools that a remedy added have too.
func (f *Framework) deletePools(ctx context.Context) {
	var pools karpv1.NodePoolList
	if f.session.features[Karpenter] {
		f.Must(f.client().List(ctx, &pools), "list NodePools")
	}
	for _, pool := range kube.Pointers(pools.Items) {
		if pool.Spec.Template.Labels[kube.LabelSpec] == f.Namespace() {
			f.Must(client.IgnoreNotFound(f.client().Delete(ctx, pool)), "delete NodePool "+pool.Name)
		}
	}
}

func (f *Framework) deleteNodes(ctx context.Context) {
	if f.session.features[Karpenter] {
		f.Must(f.client().DeleteAllOf(ctx, &karpv1.NodeClaim{}, f.own()), "delete the NodeClaims")
		f.releaseStoppedNodes(ctx)
	}
}

func (f *Framework) deleteOverlays(ctx context.Context) {
	if f.session.features[NodeOverlays] {
		f.Must(f.client().DeleteAllOf(ctx, &karpv1alpha1.NodeOverlay{}, f.own()), "delete the NodeOverlays")
	}
}

// releaseStoppedNodes spares Karpenter the wait for pods whose end no kubelet will report.
func (f *Framework) releaseStoppedNodes(ctx context.Context) {
	for _, node := range f.Nodes(ctx) {
		if !kube.HasTaint(node, kube.TaintShutDown) {
			continue
		}
		for _, pod := range kube.Pointers(listed(ctx, f, &corev1.PodList{}).Items) {
			if pod.Spec.NodeName == node.Name && (f.session.shared == nil || pod.Namespace == f.Namespace()) {
				f.Must(client.IgnoreNotFound(f.client().Delete(ctx, pod, client.GracePeriodSeconds(0))), "delete pod "+pod.Name)
			}
		}
	}
}

func (f *Framework) deleteWorkloads(ctx context.Context) {
	inNamespace := client.InNamespace(f.Namespace())
	if f.session.features[KubeVirt] {
		f.Must(f.client().DeleteAllOf(ctx, &virtv1.VirtualMachine{}, inNamespace), "delete the VMs")
	}
	for _, kind := range []client.Object{&policyv1.PodDisruptionBudget{}, &appsv1.Deployment{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}} {
		f.Must(f.client().DeleteAllOf(ctx, kind, inNamespace, f.own()), "delete the workloads")
	}
}

func (f *Framework) awaitNoWorkloads(ctx context.Context) {
	inNamespace := client.InNamespace(f.Namespace())
	// While a VMI exists, its frequency stays on every node. A VM outlasts its VMI, and the next smoke spec wants its name.
	f.WaitUntil(ctx, target.BudgetRecovery, "the spec's workloads to go", func() bool {
		return !slices.ContainsFunc([]client.ObjectList{&corev1.PodList{}, &virtv1.VirtualMachineInstanceList{}, &virtv1.VirtualMachineList{}},
			func(kind client.ObjectList) bool { return meta.LenList(listed(ctx, f, kind, inNamespace)) > 0 })
	})
}
