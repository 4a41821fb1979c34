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
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
)

// smallPool is for drills that need a node but no VM.
func smallPool(ctx context.Context) nodepool.Pools {
	GinkgoHelper()
	pool := fixtures.VMPool("pods", fixtures.WithoutLabels(), fixtures.WithInstanceTypes("m5.large"))
	return nodepool.Create(ctx, f, pool)
}

var _ = Describe("nodes that stay or keep going:", drills, func() {
	It("A finalizer whose controller is gone keeps a node after its instance [drill-node-finalizer]",
		func(ctx SpecContext) {
			node, again := plainPod(ctx, smallPool(ctx).Placement)
			f.Inject(ctx, fault.HoldNode(node))
			f.Inject(ctx, fault.DeleteNodeClaim(node))
			again()
			nodepool.WaitNode(ctx, f, node.Name, target.BudgetNodeRemoval, "to be let go by Karpenter, and go silent",
				func(node *corev1.Node) bool {
					return !slices.Contains(node.Finalizers, karpv1.TerminationFinalizer) && !kube.NodeReady(node)
				})

			drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
				Kind: "Node", Workload: node.Name, Cause: finding.NodeStuckTerminating, Overdue: true,
				Over: func() bool { return Cached[corev1.Node](ctx, f, "", node.Name) == nil },
			}), finding.StepRemoveFinalizer)
			nodepool.ExpectNoLeaks(ctx, f, node)
		})

	It("A VM stays on a node whose kubelet never returns [drill-node-never-returns]", func(ctx SpecContext) {
		pools := nodepool.ForVMs(ctx, f)
		nodepool.RequireShell(ctx, f, pools)
		vmi, node := boot(ctx, linuxOn(pools.Placement, fixtures.WithGracePeriod(0),
			fixtures.WithEvictionStrategy(virtv1.EvictionStrategyNone)))
		f.Inject(ctx, fault.SilenceKubelet(node, 2*f.Budget(target.BudgetRecovery)))

		drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
			Workload: vmi.Name, Cause: finding.NodeNotReady, Overdue: true, Also: []finding.Cause{},
			Over: func() bool { return kube.NodeReady(nodepool.Node(ctx, f, node.Name)) },
		}), finding.StepReplaceNode)
		vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
		nodepool.ExpectNoLeaks(ctx, f, node)
	})

	It("A pipeline that stamps a pool at every run has its node replaced again and again [drill-node-churn]",
		func(ctx SpecContext) {
			const runs = 4
			pools := smallPool(ctx)
			pool := pools.Items[0]
			stamp := func(run int) {
				By("stamping the pool's template")
				Patch(ctx, f, pool, `{"spec":{"template":{"metadata":{"annotations":{"shakedown.test/build":"%d"}}}}}`, run)
			}
			plainPod(ctx, pools.Placement)
			for run := range runs {
				old := workload.Replicas(ctx, f, "web")[0]
				stamp(run)
				workload.WaitReplica(ctx, f, "web", old, target.BudgetNewNode)
				f.WaitUntil(ctx, target.BudgetNodeRemoval, "the old node to go", func() bool {
					return len(nodepool.Claims(ctx, f)) == 1
				})
			}
			drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
				Kind: "NodePool", Workload: pool.Name, Cause: finding.NodeChurn, Over: func() bool { return false },
			}), finding.StepPauseDisruption)

			made := nodepool.ClaimsMade(f)
			stamp(runs)
			f.WaitUntil(ctx, target.BudgetController, "the node to drift", func() bool {
				return slices.ContainsFunc(nodepool.Claims(ctx, f), func(claim *karpv1.NodeClaim) bool {
					return claim.StatusConditions().Get(karpv1.ConditionTypeDrifted).IsTrue()
				})
			})
			f.Throughout(ctx, target.BudgetLull, func() {
				Expect(nodepool.ClaimsMade(f)).To(Equal(made), "Karpenter went on replacing the node.")
			})
		})
})

var _ = Describe("migrating:", drills, func() {
	It("A migration that loses its target pod fails, and the guest runs on [drill-migration-target-lost]",
		func(ctx SpecContext) {
			pools := nodepool.ForVMs(ctx, f)
			vmi, node := boot(ctx, linuxOn(pools.Placement))
			nodepool.LaunchSpare(ctx, f, pools, node, corev1.LabelHostname)
			f.Inject(ctx, fault.LoseMigrationTarget(vmi.Name))
			vm.ExpectUndisturbed(ctx, f, vmi)

			drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
				Workload: vmi.Name, Cause: finding.MigrationFailed, Also: []finding.Cause{},
				Over: func() bool { return vm.Launcher(ctx, f, vmi).Spec.NodeName != node.Name },
			}), finding.StepMigrateAgain)
			vm.WaitMigrated(ctx, f, vmi)
		})
})
