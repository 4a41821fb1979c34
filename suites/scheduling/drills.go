package scheduling

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/karpenter"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/kube"
)

// Drills bring their own pool and overlay, so that they mean the same under any setup.
var drills = []any{Label("scheduling", "drill"), Needs(Karpenter, KubeVirt, NodeOverlays)}

var _ = Describe("devices:", drills, func() {
	It("Without a NodeOverlay, a VM gets no node [drill-no-overlay]", Changes(target.AllOverlays), func(ctx SpecContext) {
		By("removing all overlays")
		nodepool.RemoveOverlays(ctx, f)
		linux := start(ctx, nodepool.Create(ctx, f, fixtures.VMPool("vms")))
		expectCure(ctx, linux, finding.ExtendedResourceUnknown, finding.StepAddOverlay)
	})

	It("With the NodeOverlay feature gate off, a VM gets no node [drill-overlay-gate-off]",
		Changes(target.AllProvisioning, target.KarpenterDeployment), func(ctx SpecContext) {
			By("turning the feature gate off, as it is by default")
			karpenter.SetFeatureGate(ctx, f, "NodeOverlay", false)
			expectCure(ctx, start(ctx, nodepool.ForVMs(ctx, f)), finding.ExtendedResourceUnknown, finding.StepEnableOverlays)
		})

	It("An overlay that promises KVM where there is none launches a node that never initializes "+
		"[drill-devices-never-register]", Changes(target.AllProvisioning), func(ctx SpecContext) {
		const virtual = "m5.xlarge"
		By("promising KVM on a cheap type that has none")
		linux := start(ctx, nodepool.ForVMs(ctx, f, fixtures.WithInstanceTypes(virtual, "c5n.metal")))
		var nodes []*corev1.Node
		f.WaitUntil(ctx, target.BudgetNewNode, "a node to join", func() bool {
			nodes = nodepool.Nodes(ctx, f)
			return len(nodes) > 0 && kube.NodeReady(nodes[0])
		})
		f.Premise(nodes[0].Labels[corev1.LabelInstanceTypeStable] == virtual, "Karpenter launches the cheap type")
		nodepool.WaitNode(ctx, f, nodes[0].Name, target.BudgetNewNode, "to hear from virt-handler",
			func(node *corev1.Node) bool { return node.Annotations[virtv1.VirtHandlerHeartbeat] != "" })

		// Karpenter never rejects this pod, so the wait uses its whole budget.
		drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
			Workload: linux.Name, Budget: target.BudgetDevices, Cause: finding.ExtendedResourceNotRegistered,
		}), finding.StepNarrowOverlay)
		vmi := vm.WaitRunning(ctx, f, linux)
		Expect(vmi).To(vm.BeOnNewNode(f))
		Expect(vmi.Status.NodeName).NotTo(Equal(nodes[0].Name), "The VM runs on the node without KVM.")
	})
})

var _ = Describe("TSC frequencies:", drills, Needs(WindowsPreference), Changes(target.KubeVirtSettings), func() {
	var pools nodepool.Pools
	var resident *virtv1.VirtualMachineInstance
	var windows *virtv1.VirtualMachine

	BeforeEach(func(ctx SpecContext) {
		vm.UnpinFrequency(ctx, f)
		pools = nodepool.ForVMs(ctx, f)
	})

	// plant starts a Windows VM that needs the frequency of a full node.
	plant := func(ctx context.Context) (hertz int64) {
		GinkgoHelper()
		resident = fillCluster(ctx, pools)
		windows = startWithoutRoom(ctx, pools, fixtures.Windows)
		hertz = selectedFrequency(ctx, windows)
		vm.RequireFrequency(f, hertz > 0)
		return hertz
	}
	cure := func(ctx context.Context, step string) *virtv1.VirtualMachineInstance {
		GinkgoHelper()
		drill.Remedy(ctx, f, drill.Expect(ctx, f, windows, finding.TSCFrequencyUnavailable), step)
		vmi := vm.WaitRunning(ctx, f, windows)
		Expect(vmi.Status.NodeName).NotTo(Equal(resident.Status.NodeName), "The VM runs on the full node.")
		vm.ExpectUndisturbed(ctx, f, resident)
		return vmi
	}

	It("A Windows VM sticks on a full cluster, and a companion pool frees it without a restart [drill-tsc-stall]",
		func(ctx SpecContext) {
			plant(ctx)
			stuck := vm.Instance(ctx, f, windows.Name)
			Expect(cure(ctx, finding.StepCompanionPool).UID).To(Equal(stuck.UID), "The VM had to be restarted.")
		})

	It("Preflight foresees the TSC stall, and its fix goes in under running VMs [drill-preflight-fix]",
		Changes(target.FrequencyHint), func(ctx SpecContext) {
			resident = vm.Run(ctx, f, fixtures.WindowsVM("resident", fixtures.On(pools.Placement)))
			vm.RequireFrequency(f, kube.NeedsTSCFrequency(&resident.Spec))

			By("running preflight while all is well")
			f.Premise(len(f.Diagnose(ctx)) == 0, "nothing is stuck yet")
			Expect(drill.ExpectPredicted(ctx, f, finding.TSCFrequencyUnavailable)).
				To(ContainElement(HaveField("Severity", finding.Error)))
			fix, err := preflight.BuildFix(f.Snapshot(ctx))
			f.Must(err, "write the fix")

			nodepool.Fill(ctx, f, pools, resident.Status.NodeName)
			windows = startWithoutRoom(ctx, pools, fixtures.Windows)
			drill.Expect(ctx, f, windows, finding.TSCFrequencyUnavailable)
			drill.ApplyFix(ctx, f, fix)
			Expect(vm.WaitRunning(ctx, f, windows)).To(vm.BeOnNewNode(f))
			vm.ExpectUndisturbed(ctx, f, resident)
		})

	It("A frequency label that is added by hand is stripped, and the stall remains [drill-hand-added-label]",
		func(ctx SpecContext) {
			label := kube.TSCSelector(plant(ctx) / 2)

			By("labelling the node by hand for a lower frequency")
			node := nodepool.Node(ctx, f, resident.Status.NodeName)
			f.Premise(node.Labels[kube.LabelSpec] == f.Namespace(), "the node was launched by one of the spec's pools")
			Edit(ctx, f, node, func() { node.Labels[label] = "true" })
			f.Premise(node.Labels[label] == "true", "the node takes the label")
			nodepool.WaitNode(ctx, f, node.Name, target.BudgetController, "to lose the label", func(now *corev1.Node) bool {
				// The watch may not have brought the label yet.
				order, err := resourceversion.CompareResourceVersion(now.ResourceVersion, node.ResourceVersion)
				return (err != nil || order >= 0) && now.Labels[label] == ""
			})
			cure(ctx, finding.StepCompanionPool)
		})

	DescribeTable("the next node of the type", Changes(target.FrequencyHint), func(ctx SpecContext, pinned bool) {
		hertz := plant(ctx)
		found := drill.Expect(ctx, f, windows, finding.TSCFrequencyUnavailable)
		if drill.Remedy(ctx, f, found, finding.StepCompanionPool); pinned {
			drill.Remedy(ctx, f, found, finding.StepPinFrequency)
		}
		next := nodepool.Node(ctx, f, vm.WaitRunning(ctx, f, windows).Status.NodeName)
		f.Premise(kube.NodeFrequency(next) < hertz, "the companion's node is a little slower than the first")

		By("starting a second Windows VM, for which there is no room either")
		nodepool.Fill(ctx, f, pools, next.Name)
		second := vm.Start(ctx, f, fixtures.WindowsVM("windows-1", fixtures.On(pools.Placement)))
		Expect(selectedFrequency(ctx, second)).To(Equal(lo.Ternary(pinned, hertz, kube.NodeFrequency(next))))
		Expect(vm.WaitRunning(ctx, f, second)).To(vm.BeOnNewNode(f))
		vm.ExpectUndisturbed(ctx, f, resident)
	},
		Entry("A companion pool holds when its own node lowers the frequency [drill-slower-node]", false),
		Entry("A pinned frequency holds on a node that is a little slower [drill-pin-frequency]", true),
	)

	DescribeTable("freeing the guest", func(ctx SpecContext, step string) {
		plant(ctx)
		Expect(selectedFrequency(ctx, cure(ctx, step))).To(BeZero(), "The VM is still tied to a frequency.")
	},
		Entry("Removing the Windows preference clears the TSC stall [drill-remove-preference]", finding.StepRemovePreference),
		Entry("Turning off reenlightenment clears the TSC stall [drill-no-reenlightenment]", finding.StepNoReenlightenment),
	)
})

var _ = Describe("pools:", drills, func() {
	It("A pool that does not declare KubeVirt's labels launches nothing for a VM [drill-undeclared-labels]",
		func(ctx SpecContext) {
			linux := start(ctx, nodepool.ForVMs(ctx, f, fixtures.WithoutLabels()))
			expectCure(ctx, linux, finding.DynamicNodeLabel, finding.StepCompanionPool)
		})

	It("A pool at its limit launches nothing more [drill-pool-limit]", func(ctx SpecContext) {
		// A c5n.metal has 72 vCPUs, so the limit is not reached, and yet no second node fits under it.
		pools := nodepool.ForVMs(ctx, f, fixtures.WithCPULimit(100))
		resident := fillCluster(ctx, pools)
		expectCure(ctx, startWithoutRoom(ctx, pools, fixtures.Linux), finding.NodePoolLimitReached, finding.StepRaiseLimit)
		vm.ExpectUndisturbed(ctx, f, resident)
	})

	It("A VM larger than every allowed type gets no node [drill-vm-too-large]", func(ctx SpecContext) {
		// A c5n.metal has 192 GiB.
		linux := start(ctx, nodepool.ForVMs(ctx, f), fixtures.WithMemory("256Gi"))
		expectCure(ctx, linux, finding.InstanceTooSmall, finding.StepLargerPool)
	})
})

// expectCure takes a VM through its stall and the remedy to a new node.
func expectCure(ctx context.Context, stuck *virtv1.VirtualMachine, cause finding.Cause, step string) {
	GinkgoHelper()
	drill.Remedy(ctx, f, drill.Expect(ctx, f, stuck, cause), step)
	Expect(vm.WaitRunning(ctx, f, stuck)).To(vm.BeOnNewNode(f))
}
