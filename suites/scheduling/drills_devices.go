package scheduling

import (
	"context"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
)

func deviceDrills() []framework.Spec {
	return []framework.Spec{
		drill("drill-no-overlay", "Without a NodeOverlay, a VM gets no node", fixtures.Linux, noOverlay, framework.AllOverlays),
		drill("drill-overlay-gate-off", "With the NodeOverlay feature gate off, a VM gets no node", fixtures.Linux, overlayGateOff,
			framework.AllProvisioning, framework.KarpenterDeployment),
		drill("drill-devices-never-register", "An overlay that promises KVM where there is none launches a node that never initializes",
			fixtures.Linux, devicesNeverRegister, framework.AllProvisioning),
	}
}

// stallAndMend starts a VM on pools without nodes, and takes it through the stall and its remedy.
func stallAndMend(ctx context.Context, f *framework.Framework, pools framework.Pools, cause finding.Cause, step string, options ...fixtures.VMOption) {
	f.By("starting a VM")
	vm := f.StartVM(ctx, fixtures.LinuxVM("linux-0", append(options, fixtures.On(pools.Placement))...))
	f.ApplyRemedy(ctx, f.ExpectStall(ctx, vm, target.BudgetNewNode, cause), step)
	expectNewNode(ctx, f, vm)
}

func noOverlay(ctx context.Context, f *framework.Framework) {
	f.By("removing all overlays")
	f.RemoveOverlays(ctx)
	stallAndMend(ctx, f, f.CreatePool(ctx, fixtures.VMPool("vms")), finding.ExtendedResourceUnknown, finding.StepAddOverlay)
}

func overlayGateOff(ctx context.Context, f *framework.Framework) {
	f.By("turning the feature gate off, as it is by default")
	f.SetFeatureGate(ctx, "NodeOverlay", false)
	stallAndMend(ctx, f, f.CreateVMPool(ctx), finding.ExtendedResourceUnknown, finding.StepEnableOverlays)
}

func devicesNeverRegister(ctx context.Context, f *framework.Framework) {
	const virtual = "m5.xlarge"
	f.By("promising KVM on a cheap type that has none")
	pools := f.CreateVMPool(ctx, fixtures.WithInstanceTypes(virtual, "c5n.metal"))

	f.By("starting a VM")
	vm := f.StartVM(ctx, fixtures.LinuxVM("linux-0", fixtures.On(pools.Placement)))
	node := f.WaitForRegistration(ctx)
	f.Premise(node.Labels[corev1.LabelInstanceTypeStable] == virtual, "Karpenter launches the cheap type")

	f.WaitUntil(ctx, target.BudgetNewNode, "virt-handler to report on the node", func() bool {
		return slices.ContainsFunc(f.Nodes(ctx), func(node *corev1.Node) bool { return node.Annotations[virtv1.VirtHandlerHeartbeat] != "" })
	})

	// Karpenter never rejects this pod, so the wait uses its whole budget.
	f.ApplyRemedy(ctx, f.ExpectStall(ctx, vm, target.BudgetDevices, finding.ExtendedResourceNotRegistered), finding.StepNarrowOverlay)
	f.Expect(expectNewNode(ctx, f, vm).Status.NodeName).NotTo(Equal(node.Name), "The VM runs on the node without KVM.")
}
