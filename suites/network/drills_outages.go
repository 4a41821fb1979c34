package network

import (
	"context"
	"slices"

	. "github.com/onsi/gomega"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
)

func outageDrills() []framework.Spec {
	return []framework.Spec{
		changing(framework.OVNWorkloads, drill("drill-deleted-while-controller-down", "A VM that is deleted while kube-ovn's controller is down keeps its address until that returns", deletedWhileDown)),
		changing(framework.AllProvisioning, drill("drill-cni-not-ready", "A new node without kube-ovn's daemon never gets ready", cniNotReady)),
	}
}

func deletedWhileDown(ctx context.Context, f *framework.Framework) {
	s := newSite(ctx, f)
	old := s.start(ctx, f, fixtures.Linux, "old", 0)
	f.WaitForRunning(ctx, old, target.BudgetNewNode)
	f.Inject(ctx, fault.StopAddressController())
	f.By("deleting the VM")
	f.Delete(ctx, old)
	f.WaitForDeletion(ctx, old)
	f.Premise(len(f.Records(ctx, s.subnet)) == 1, "its IP object lingers")
	vm := s.start(ctx, f, fixtures.Linux, "heir", 0)
	// The stale record looks like the cause, but deleting it would hang on its finalizer.
	f.ApplyRemedy(ctx, expectOnly(ctx, f, vm, finding.OVNAddressNotAllocated), finding.StepStartOVN)
	f.WaitForRunning(ctx, vm, target.BudgetVMOnExistingNode)
	f.Expect(f.Interfaces(ctx, vm)[0].Address).To(Equal(s.lab.FixedAddress(0)), "The VM did not get the freed address.")
}

func cniNotReady(ctx context.Context, f *framework.Framework) {
	s := newSite(ctx, f)
	f.Inject(ctx, fault.KeepCNIAway(s.pools.Types[0].Name))
	vm := s.start(ctx, f, fixtures.Linux, "linux-0", 0)
	f.WaitUntil(ctx, target.BudgetNewNode, "a node to register", func() bool {
		return slices.ContainsFunc(f.NodeClaims(ctx), func(claim *karpv1.NodeClaim) bool {
			return claim.StatusConditions().Get(karpv1.ConditionTypeRegistered).IsTrue()
		})
	})
	f.ApplyRemedy(ctx, f.ExpectStuck(ctx, framework.Stall{
		Workload: vm.Name, Budget: target.BudgetNoProgress, Cause: finding.OVNCNINotReady, FromPlainDump: finding.OVNCNINotReady, Also: []finding.Cause{},
	}), finding.StepPlaceCNI)
	f.WaitForRunning(ctx, vm, target.BudgetNewNode)
}
