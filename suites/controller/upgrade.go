package controller

import (
	"context"

	. "github.com/onsi/gomega"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
)

// Upgrade returns the spec that swaps Karpenter under running VMs.
func Upgrade() framework.Spec {
	return framework.Spec{
		ID: "karpenter-upgrade", Title: "VMs keep running and get new nodes through an upgrade of Karpenter and its rollback",
		Area: framework.Controller, Kind: framework.Conformance, Run: upgradeAndRollBack,
		Needs: append(framework.NeedsOf(fixtures.Windows), framework.TwoKarpenters), Changes: []framework.SharedState{framework.KarpenterDeployment},
	}
}

func upgradeAndRollBack(ctx context.Context, f *framework.Framework) {
	pools := f.CopyPools(ctx, 5)
	var running []*virtv1.VirtualMachineInstance
	// Each VM leaves its node full, so the next one needs Karpenter.
	startOnNewNode := func(vm *virtv1.VirtualMachine) {
		f.By("starting VM " + vm.Name + ", which needs a new node")
		vmi := f.WaitForRunning(ctx, f.StartVM(ctx, vm), target.BudgetNewNode)
		f.Expect(f.LaunchedFor(vmi)).To(BeTrue(), "The VM ran on an old node, so provisioning was never exercised.")
		f.Fill(ctx, pools, vmi.Status.NodeName)
		running = append(running, vmi)
		for _, earlier := range running {
			f.ExpectUndisturbed(ctx, earlier)
		}
	}
	on := fixtures.On(pools.Placement)
	startOnNewNode(fixtures.LinuxVM("linux-before", on))
	startOnNewNode(fixtures.WindowsVM("windows-before", on))

	f.By("upgrading the CRDs and the controller")
	f.SwapKarpenter(ctx, true)
	startOnNewNode(fixtures.WindowsVM("windows-upgraded", on))

	f.By("rolling back")
	f.SwapKarpenter(ctx, false)
	startOnNewNode(fixtures.WindowsVM("windows-rolled-back", on))
}
