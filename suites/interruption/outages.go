package interruption

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/kube"
)

// In these the node comes back, and its guests have run all the while.
var _ = Describe("outages:", Label("interruption", "conformance"), Needs(Karpenter, KubeVirt), func() {
	It("A VM is neither restarted nor doubled while its kubelet is silent [silent-kubelet]", func(ctx SpecContext) {
		pools := nodepool.Copy(ctx, f, 3)
		nodepool.RequireShell(ctx, f, pools)
		vmi, node := boot(ctx, linuxOn(pools.Placement))

		By("making room for a second copy")
		nodepool.LaunchSpare(ctx, f, pools, node, corev1.LabelHostname)
		outage := f.Inject(ctx, fault.SilenceKubelet(node, f.Budget(target.BudgetOutage)))
		nodepool.WaitNode(ctx, f, node.Name, target.BudgetController, "to be seen as not ready",
			func(node *corev1.Node) bool { return !kube.NodeReady(node) })
		expectSameGuest(ctx, vmi)
		metrics.Recovery(f, outage)
	})

	It("A VM outlives its node's virt-handler, and the next one starts elsewhere [dead-virt-handler]",
		func(ctx SpecContext) {
			placement := nodepool.Copy(ctx, f, 3).Placement
			vmi, node := boot(ctx, fixtures.LinuxVM("resident", fixtures.On(placement)))
			outage := f.Inject(ctx, fault.KillHandler(node))
			schedulable := func(wanted string) func(*corev1.Node) bool {
				return func(node *corev1.Node) bool { return node.Labels[kube.LabelSchedulable] == wanted }
			}
			nodepool.WaitNode(ctx, f, node.Name, target.BudgetRecovery, "to be closed to VMs", schedulable("false"))

			// The fault's own taint must not be what keeps the VM away.
			placement = placement.Tolerating(corev1.Toleration{Key: fault.TaintNoHandler, Operator: "Exists"})
			_, other := boot(ctx, linuxOn(placement))
			metrics.Recovery(f, outage)
			Expect(other.Name).NotTo(Equal(node.Name), "The VM went to the node without a handler.")

			f.Lift(ctx, outage)
			nodepool.WaitNode(ctx, f, node.Name, target.BudgetNewNode, "to be open to VMs again", schedulable("true"))
			expectSameGuest(ctx, vmi)
		})

	It("While a zone is cut off, a pod moves to another and a VM is not doubled [zone-cut-off]",
		usesFIS, Changes(target.ZoneNetwork), func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 3)
			// By default a pod stays five minutes on a node that cannot be reached.
			placement := pools.Tolerating(corev1.Toleration{
				Key: corev1.TaintNodeUnreachable, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(1)),
			})
			vmi, node := boot(ctx, linuxOn(placement.With(corev1.LabelTopologyZone, nodepool.ZoneToCut(ctx, f, pools))))
			shared, again := plainPod(ctx, placement)
			f.Premise(shared.Name == node.Name, "the pod and the VM share a node")

			By("making room in another zone")
			nodepool.LaunchSpare(ctx, f, pools, node, corev1.LabelTopologyZone)
			outage := f.Inject(ctx, fault.CutOffZone(node))

			By("waiting until both are evicted, though the guest still runs where nobody can see it")
			f.WaitUntil(ctx, target.BudgetController, "the VM's pod to be evicted", func() bool {
				return vm.Launcher(ctx, f, vmi).DeletionTimestamp != nil
			})
			Expect(zoneOf(nodepool.Node(ctx, f, again()))).
				NotTo(Equal(zoneOf(node)), "The pod is still in the zone that is cut off.")
			metrics.Recovery(f, outage)
			// The pod has run again since, so a second copy of the VM would have been made by now.
			Expect(vm.Instance(ctx, f, vmi.Name)).To(And(Not(BeNil()), HaveField("UID", vmi.UID)),
				"The VM was started again while its first copy may still run.")

			f.Lift(ctx, outage)
			vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
			nodepool.ExpectNoLeaks(ctx, f)
		})

	It("A VM gets one node once EC2 stops throttling Karpenter [throttled-launch]",
		usesFIS, Changes(target.KarpenterCalls), func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 2)
			outage := f.Inject(ctx, fault.Throttle())
			waiting := vm.Start(ctx, f, linuxOn(pools.Placement))
			f.WaitUntil(ctx, target.BudgetNewNode, "Karpenter to be throttled", func() bool {
				return slices.ContainsFunc(nodepool.Claims(ctx, f), func(claim *karpv1.NodeClaim) bool {
					return claim.StatusConditions().Get(karpv1.ConditionTypeLaunched).Reason == "RequestLimitExceeded"
				})
			})

			f.Lift(ctx, outage)
			vm.WaitRunning(ctx, f, waiting)
			metrics.Recovery(f, outage)
			Expect(nodepool.Claims(ctx, f)).To(HaveLen(1), "The retries launched several nodes for one VM.")
			nodepool.ExpectNoLeaks(ctx, f)
		})
})

func expectSameGuest(ctx context.Context, vmi *virtv1.VirtualMachineInstance) {
	GinkgoHelper()
	By("waiting for the node to return")
	nodepool.WaitNode(ctx, f, vmi.Status.NodeName, target.BudgetRecovery, "to be ready again", kube.NodeReady)
	vm.WaitRunningWithin(ctx, f, vmi, target.BudgetVMOnExistingNode)
	vm.ExpectUndisturbed(ctx, f, vmi)
	nodepool.ExpectNoLeaks(ctx, f)
}
