package interruption

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
)

func launchDrills() []framework.Spec {
	return []framework.Spec{
		drill("drill-subnet-exhausted", "A subnet without free addresses takes no node", launchesInVain(finding.CloudSubnetExhausted, finding.StepSelectSubnets, fault.FullSubnet),
			usesEC2, wide, shuns),
		drill("drill-nodeclass-not-ready", "A node class that finds no subnet launches nothing",
			classNotReady, usesEC2, wide),
		drill("drill-permission-denied", "A role that Karpenter may not pass launches nothing",
			launchesInVain(finding.CloudPermissionDenied, finding.StepUseProfile, func(class, _ string) fault.Fault { return fault.DenyPermission(class) }), usesEC2, wide),
		drill("drill-no-capacity", "A pool in one zone gets no node while that is sold out", noCapacity, usesFIS, wide, changes(framework.KarpenterCalls), shuns),
		drill("drill-quota-exceeded", "A pool whose types have no quota gets no node", quotaExceeded, usesEC2, changes(framework.AllProvisioning), shuns),
		drill("drill-volume-in-lost-zone", "A VM whose volume is in a zone that its pool gave up gets no node", volumeInLostZone, needs(framework.Volumes)),
	}
}

func stallAndMend(ctx context.Context, f *framework.Framework, pools framework.Pools, cause finding.Cause, step string) {
	f.By("starting a VM")
	vm := f.StartVM(ctx, fixtures.LinuxVM("linux-0", fixtures.On(pools.Placement)))
	f.ApplyRemedy(ctx, f.ExpectStall(ctx, vm, target.BudgetNewNode, cause), step)
	f.WaitForRunning(ctx, vm, target.BudgetNewNode)
}

func classNotReady(ctx context.Context, f *framework.Framework) {
	class, _ := f.CopyNodeClass(ctx)
	pools := f.CreateVMPool(ctx, fixtures.WithNodeClass(class))
	f.Inject(ctx, fault.NoSubnets(class))
	stallAndMend(ctx, f, pools, finding.NodeClassNotReady, finding.StepSelectSubnets)
}

// launchesInVain is for faults at which Karpenter keeps trying to launch, and never rejects the pod.
func launchesInVain(cause finding.Cause, step string, breakIt func(class, zone string) fault.Fault) body {
	return func(ctx context.Context, f *framework.Framework) {
		class, zones := f.CopyNodeClass(ctx)
		pools := f.CreateVMPool(ctx, fixtures.WithNodeClass(class))
		f.Inject(ctx, breakIt(class, zones[0]))
		vm := f.StartVM(ctx, fixtures.LinuxVM("linux-0", fixtures.On(pools.Placement)))
		f.WaitForEvent(ctx, vm, "Nominated")
		f.ApplyRemedy(ctx, f.ExpectStall(ctx, vm, target.BudgetNoProgress, cause), step)
		f.WaitForRunning(ctx, vm, target.BudgetNewNode)
	}
}

func noCapacity(ctx context.Context, f *framework.Framework) {
	class, zones := f.CopyNodeClass(ctx)
	pools := f.CreateVMPool(ctx, fixtures.WithNodeClass(class), fixtures.Requiring(corev1.LabelTopologyZone, zones[0]))
	f.Inject(ctx, fault.NoCapacity(zones[0]))
	stallAndMend(ctx, f, pools, finding.InsufficientCapacity, finding.StepAllowZones)
}

func quotaExceeded(ctx context.Context, f *framework.Framework) {
	pools := f.CreateVMPool(ctx)
	f.Inject(ctx, fault.OverQuota(pools.Name()))
	stallAndMend(ctx, f, pools, finding.CloudQuotaExceeded, finding.StepOtherFamilies)
}

func volumeInLostZone(ctx context.Context, f *framework.Framework) {
	pools := f.CreateVMPool(ctx)
	f.Create(ctx, fixtures.Volume("data"))
	vmi, node := boot(ctx, f, fixtures.LinuxVM("linux-0", fixtures.On(pools.Placement), fixtures.WithVolume("data")))
	f.Inject(ctx, fault.AbandonZone(pools.Name(), zoneOf(node)))
	f.Inject(ctx, fault.DeleteNode(node))
	f.WaitForEnd(ctx, vmi, target.BudgetVMOnExistingNode)
	f.ApplyRemedy(ctx, f.ExpectStuck(ctx, stuckAfter(ctx, f, vmi, target.BudgetNewNode, finding.VolumeZoneConflict)), finding.StepAllowZones)
	f.WaitForReplacement(ctx, vmi, target.BudgetNewNode)
}
