package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// renewLease goes on for as long as the node's kubelet is heard, four times in each lease.
func (k *Kubelet) renewLease(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node := &corev1.Node{}
	if err := k.client.Get(ctx, request.NamespacedName, node, client.UnsafeDisableDeepCopy); err != nil || !Alive(node) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	now := metav1.NowMicro()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: corev1.NamespaceNodeLease, Name: node.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(node.Name), LeaseDurationSeconds: new(int32(k.lease / time.Second)), RenewTime: &now,
		},
	}
	renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	err := k.client.Patch(ctx, lease, client.RawPatch(types.MergePatchType, renewal))
	if apierrors.IsNotFound(err) {
		err = k.client.Create(ctx, lease)
	}
	if err != nil {
		// A backoff that grows through an outage of the API server would outlast the lease.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return reconcile.Result{RequeueAfter: k.lease / 4}, nil
}

// conditionsOf is what a machine's kubelet reports.
func conditionsOf(machine machineState) []corev1.NodeCondition {
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		Message: "kubelet is posting ready status",
	}
	if !machine.hasNetwork && !machine.HasOwnNetwork {
		ready.Status, ready.Reason = corev1.ConditionFalse, "KubeletNotReady"
		ready.Message = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
			"message:Network plugin returns error: cni plugin not initialized"
	}
	without := func(pressure corev1.NodeConditionType, reason, has string) corev1.NodeCondition {
		return corev1.NodeCondition{
			Type: pressure, Status: corev1.ConditionFalse, Reason: "KubeletHas" + reason, Message: "kubelet has " + has,
		}
	}
	return []corev1.NodeCondition{
		without(corev1.NodeMemoryPressure, "SufficientMemory", "sufficient memory available"),
		without(corev1.NodeDiskPressure, "NoDiskPressure", "no disk pressure"),
		without(corev1.NodePIDPressure, "SufficientPID", "sufficient PID available"),
		ready,
	}
}

// report brings a node's conditions up to date if its readiness is not, and says whether it was not.
func report(node *corev1.Node, machine machineState) (changed bool) {
	own, all := conditionsOf(machine), &node.Status.Conditions
	ready := own[len(own)-1]
	if slices.ContainsFunc(*all, func(c corev1.NodeCondition) bool {
		return c.Type == ready.Type && c.Status == ready.Status
	}) {
		return false
	}
	for _, condition := range own {
		condition.LastHeartbeatTime, condition.LastTransitionTime = metav1.Now(), metav1.Now()
		at := slices.IndexFunc(*all, func(c corev1.NodeCondition) bool { return c.Type == condition.Type })
		if at < 0 {
			*all = append(*all, condition)
			continue
		}
		if (*all)[at].Status == condition.Status {
			condition.LastTransitionTime = (*all)[at].LastTransitionTime
		}
		(*all)[at] = condition
	}
	return true
}
