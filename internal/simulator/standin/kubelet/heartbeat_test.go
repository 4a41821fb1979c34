package kubelet

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/internal/kube"
)

func TestANodeIsReadyAndHoldsItsLeaseOnlyWhileItsKubeletCan(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	k := &Kubelet{client: fake.NewClientBuilder().Build(), lease: 16 * time.Second, machines: map[string]*machineState{}}
	request, node := reconcile.Request{NamespacedName: client.ObjectKey{Name: "n"}}, &corev1.Node{}
	ready := func() bool {
		for range 2 {
			g.Expect(k.syncNode(ctx, request)).To(BeZero())
		}
		g.Expect(k.client.Get(ctx, request.NamespacedName, node)).To(Succeed())
		return kube.NodeReady(node)
	}
	k.Join(Machine{Name: "n"})
	g.Expect(ready()).To(BeFalse(), "without a CNI")
	k.InstallNetwork(ctx, "n")
	g.Expect(ready()).To(BeTrue())

	renewed := func() time.Time {
		g.Expect(k.renewLease(ctx, request)).To(HaveField("RequeueAfter", 4*time.Second))
		lease := &coordinationv1.Lease{}
		g.Expect(k.client.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: "n"}, lease)).To(Succeed())
		return lease.Spec.RenewTime.Time
	}
	first := renewed()
	g.Expect(renewed()).To(BeTemporally(">", first))

	k.Silence("n")
	ready()
	g.Expect(k.renewLease(ctx, request)).To(BeZero())
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].Status = corev1.ConditionUnknown // As the node controller would.
	}
	g.Expect(k.client.Status().Update(ctx, node)).To(Succeed())
	g.Expect(ready()).To(BeFalse(), "while it is silent")
	k.Revive("n")
	g.Expect(ready()).To(BeTrue())
	g.Expect(node.Status.Conditions).
		To(And(HaveLen(4), HaveEach(HaveField("Status", Not(Equal(corev1.ConditionUnknown))))))
}

func TestANewNodeIsNotReadyBeforeKarpenterHasHadTimeToLiftItsTaint(t *testing.T) {
	for _, lifted := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			k := &Kubelet{client: fake.NewClientBuilder().Build(), machines: map[string]*machineState{}}
			request, node := reconcile.Request{NamespacedName: client.ObjectKey{Name: "n"}}, &corev1.Node{}
			sync := func() time.Duration {
				result, err := k.syncNode(ctx, request)
				g.Expect(k.client.Get(ctx, request.NamespacedName, node), err).To(Succeed())
				return result.RequeueAfter
			}
			k.Join(Machine{Name: "n", Taints: []corev1.Taint{karpv1.UnregisteredNoExecuteTaint}})
			sync()
			k.InstallNetwork(ctx, "n")
			delay := sync()
			g.Expect(kube.NodeReady(node)).To(BeFalse())
			if lifted {
				node.Spec.Taints = nil
				g.Expect(k.client.Update(ctx, node)).To(Succeed())
			} else {
				<-time.After(delay)
			}
			g.Expect(sync()).To(BeZero())
			g.Expect(kube.NodeReady(node)).To(BeTrue())
		})
	}
}
