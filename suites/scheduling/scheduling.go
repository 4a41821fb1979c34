// Package scheduling holds the specs about getting a VM the right node, and the drills for when that fails.
package scheduling

import (
	"context"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// Specs returns the area's specs.
func Specs() []framework.Spec {
	return slices.Concat(fullClusterSpecs(), frequencySpecs(), hardwareSpecs(), deviceDrills(), frequencyDrills(), poolDrills())
}

type body = func(ctx context.Context, f *framework.Framework)

func conformance(id, title string, guest fixtures.Guest, run body) framework.Spec {
	return framework.Spec{ID: id, Title: title, Area: framework.Scheduling, Kind: framework.Conformance, Needs: framework.NeedsOf(guest), Run: run}
}

// Drills bring their own pool and overlay, so that they mean the same under any setup.
func drill(id, title string, guest fixtures.Guest, run body, changes ...framework.SharedState) framework.Spec {
	return framework.Spec{
		ID: id, Title: title, Area: framework.Scheduling, Kind: framework.Drill, Waits: 30 * time.Second,
		Needs: append(framework.NeedsOf(guest), framework.NodeOverlays), Changes: changes, Run: run,
	}
}

// fillCluster runs one VM, and leaves the pools no room for another.
func fillCluster(ctx context.Context, f *framework.Framework, pools framework.Pools) *virtv1.VirtualMachineInstance {
	f.By("filling a node, so that only Karpenter can make room")
	resident := f.WaitForRunning(ctx, f.StartVM(ctx, fixtures.LinuxVM("resident", fixtures.On(pools.Placement))), target.BudgetNewNode)
	// The smoke specs inherit nodes.
	for _, node := range f.Nodes(ctx) {
		f.Fill(ctx, pools, node.Name)
	}
	return resident
}

// startWithoutRoom starts a VM, and proves that no node can take it as things stand.
func startWithoutRoom(ctx context.Context, f *framework.Framework, pools framework.Pools, guest fixtures.Guest) *virtv1.VirtualMachine {
	f.By("starting a VM for which there is no room")
	full := f.Nodes(ctx)
	vm := f.StartVM(ctx, guest.New(guest.ID+"-0", fixtures.On(pools.Placement)))
	launcher := f.WaitForLauncher(ctx, vm)
	for _, node := range full {
		f.Premise(!f.HasRoomFor(ctx, node.Name, launcher), "node "+node.Name+" has no room for the VM")
	}
	// The owner's preference may do without reenlightenment, which is one of the cures.
	if vmi := f.VMI(ctx, vm.Name); vmi != nil && kube.NeedsTSCFrequency(&vmi.Spec) {
		f.Premise(selectedFrequency(launcher) > 0, "KubeVirt ties the VM to a TSC frequency")
	}
	return vm
}

func selectedFrequency(launcher *corev1.Pod) int64 {
	for key := range launcher.Spec.NodeSelector {
		if hertz, ok := kube.ParseTSCSelector(key); ok {
			return hertz
		}
	}
	return 0
}

func expectNewNode(ctx context.Context, f *framework.Framework, vm *virtv1.VirtualMachine) *virtv1.VirtualMachineInstance {
	f.By("waiting for the VM to run on a node launched for it")
	vmi := f.WaitForRunning(ctx, vm, target.BudgetNewNode)
	f.Expect(f.LaunchedFor(vmi)).To(BeTrue(), "The VM ran on an old node, so provisioning was never exercised.")
	return vmi
}

// vmTypes lists the pools' types on which the fixtures' guests can run.
func vmTypes(pools framework.Pools) []framework.InstanceType {
	return slices.DeleteFunc(slices.Clone(pools.Types), func(t framework.InstanceType) bool { return !t.Metal || t.Arch != "amd64" })
}
