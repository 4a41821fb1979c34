package interruption

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/kube"
)

// bootMigratable starts a VM that migrates when it is evicted.
func bootMigratable(
	ctx context.Context, guest fixtures.Guest, placement fixtures.Placement,
) (*virtv1.VirtualMachineInstance, *corev1.Node) {
	GinkgoHelper()
	vmi, node := boot(ctx, guest.New(guest.ID+"-0", fixtures.On(placement),
		fixtures.WithEvictionStrategy(virtv1.EvictionStrategyLiveMigrateIfPossible)))
	// Unpinned, a VM that starts before any node exists gets no frequency, and cannot migrate.
	if !kube.VMIHas(vmi, virtv1.VirtualMachineInstanceIsMigratable) {
		vmi = vm.Restart(ctx, f, vmi)
		node = nodepool.Node(ctx, f, vmi.Status.NodeName)
	}
	f.Premise(kube.VMIHas(vmi, virtv1.VirtualMachineInstanceIsMigratable), "the VM can migrate")
	return vmi, node
}

var _ = DescribeTableSubtree("migration:", Label("interruption", "conformance"), func(guest fixtures.Guest) {
	title := func(when, id string) string {
		return fmt.Sprintf("%s migrates to a new node %s [%s-migrates-%s]", guest.Title, when, guest.ID, id)
	}
	var pools nodepool.Pools

	BeforeEach(func(ctx SpecContext) { pools = nodepool.Copy(ctx, f, 4) })

	request := func(ctx context.Context, vmi *virtv1.VirtualMachineInstance) *virtv1.VirtualMachineInstance {
		GinkgoHelper()
		return nodepool.MigrateToNewNode(ctx, f, pools, vmi, func() { vm.Migrate(ctx, f, vmi) })
	}
	// After one migration the VM's own pod has the target's selectors, and Karpenter plans a replacement by those.
	bootAndMigrate := func(ctx context.Context) *virtv1.VirtualMachineInstance {
		GinkgoHelper()
		vmi, _ := bootMigratable(ctx, guest, pools.Placement)
		return request(ctx, vmi)
	}
	// expectReplaced edits each pool so that Karpenter replaces the VM's node, whatever the owner's budgets allow.
	expectReplaced := func(ctx context.Context, vmi *virtv1.VirtualMachineInstance, edit func(*karpv1.NodePoolSpec)) {
		GinkgoHelper()
		node := nodepool.Node(ctx, f, vmi.Status.NodeName)
		// If Karpenter weighed the others while the VM's node is too new to take, it would not look again for minutes.
		for _, other := range nodepool.Nodes(ctx, f) {
			if other.Name != node.Name {
				Patch(ctx, f, other, `{"metadata":{"annotations":{%q:"true"}}}`, karpv1.DoNotDisruptAnnotationKey)
			}
		}
		nodepool.MigrateToNewNode(ctx, f, pools, vmi, func() {
			By("having Karpenter replace the VM's node")
			for _, pool := range pools.Items {
				Edit(ctx, f, pool, func() {
					pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "100%"}}
					edit(&pool.Spec)
				})
			}
		})
		nodepool.ExpectNoLeaks(ctx, f, node)
		Expect(vm.Instance(ctx, f, vmi.Name)).To(HaveField("UID", vmi.UID), "The VM was restarted as its old node went.")
	}

	It(title("when it is asked to", "on-request"), func(ctx SpecContext) {
		vm.ExpectUndisturbed(ctx, f, bootAndMigrate(ctx))
	})

	It(title("a second time", "twice"), func(ctx SpecContext) {
		vm.ExpectUndisturbed(ctx, f, request(ctx, bootAndMigrate(ctx)))
	})

	It(title("when its own is drained", "on-drain"), func(ctx SpecContext) {
		vmi, node := bootMigratable(ctx, guest, pools.Placement)
		var outage Outage
		nodepool.MigrateToNewNode(ctx, f, pools, vmi, func() { outage = f.Inject(ctx, fault.BeginDrain(node)) })
		metrics.Recovery(f, outage)
		nodepool.ExpectNoLeaks(ctx, f)
		vm.ExpectUndisturbed(ctx, f, vmi)
	})

	It(title("when its own has drifted", "on-drift"), func(ctx SpecContext) {
		expectReplaced(ctx, bootAndMigrate(ctx), func(spec *karpv1.NodePoolSpec) {
			spec.Template.Annotations = labels.Merge(spec.Template.Annotations, labels.Set{"shakedown.test/drift": "true"})
		})
	})

	It(title("when its own is consolidated", "on-consolidation"), func(ctx SpecContext) {
		const key, cheaper = karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot
		if !pools.AllowForVMs(key, cheaper) || !pools.AllowForVMs(key, karpv1.CapacityTypeOnDemand) {
			f.Inapplicable("The pools for VMs do not allow both spot and on-demand capacity, so no like node is cheaper.")
		}
		By("keeping the pools from spot capacity, for now")
		for _, pool := range pools.Items {
			Edit(ctx, f, pool, func() {
				pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements,
					karpv1.NodeSelectorRequirementWithMinValues{
						Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{cheaper},
					})
			})
		}
		expectReplaced(ctx, bootAndMigrate(ctx), func(spec *karpv1.NodePoolSpec) {
			spec.Template.Spec.Requirements = lo.DropRight(spec.Template.Spec.Requirements, 1)
			spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
			spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
		})
	})
},
	Entry("Linux", linux, fixtures.Linux),
	Entry("Windows", windows, fixtures.Windows),
)

var _ = Describe("migration:", Label("interruption", "conformance"), linux, func() {
	It("A Linux VM migrates to a node with room before its spot instance ends [linux-migrates-on-spot]",
		interruptsSpot, func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 3)
			vmi, node := bootMigratable(ctx, fixtures.Linux, spot.placement(pools))

			By("making room elsewhere")
			spare := nodepool.LaunchSpare(ctx, f, pools, node, corev1.LabelHostname)
			outage := f.Inject(ctx, fault.SpotInterruption(node))

			By("waiting for the VM to move")
			Expect(vm.WaitMigrated(ctx, f, vmi).Status.NodeName).
				To(Equal(spare.Name), "The VM did not move to the node with room.")
			metrics.Recovery(f, outage)
			nodepool.ExpectNoLeaks(ctx, f, node)
			vm.ExpectUndisturbed(ctx, f, vmi)
		})

	It("A Linux VM with no room to migrate to restarts after a spot notice, as preflight says "+
		"[linux-migration-misses-spot-notice]", interruptsSpot, func(ctx SpecContext) {
		vmi, node := bootMigratable(ctx, fixtures.Linux, spot.placement(nodepool.Copy(ctx, f, 3)))
		f.Premise(len(nodepool.Nodes(ctx, f)) == 1, "the VM's node is the only one")
		Expect(drill.ExpectPredicted(ctx, f, finding.ShutdownOutlastsNotice)).
			To(ContainElement(HaveField("Summary", ContainSubstring("restarts"))), "Preflight does not foresee the restart.")
		outage := f.Inject(ctx, fault.SpotInterruption(node))

		By("waiting for the VM to run again")
		f.WaitUntil(ctx, target.BudgetRecovery, "the VM to leave its node", func() bool {
			now := vm.Instance(ctx, f, vmi.Name)
			if now != nil && now.UID == vmi.UID && now.IsRunning() && now.Status.NodeName != node.Name {
				f.Inapplicable("The pools' nodes boot within a spot notice, so the VM migrated.")
			}
			return now == nil || now.UID != vmi.UID
		})
		vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode)
		metrics.Recovery(f, outage)
		nodepool.ExpectNoLeaks(ctx, f, node)
	})

	It("A drained Linux VM migrates to a node that boots more slowly than KubeVirt waits [linux-migrates-to-slow-node]",
		usesEC2, inVPC, func(ctx SpecContext) {
			class, _ := nodepool.CopyNodeClass(ctx, f)
			f.Inject(ctx, fault.SlowBoot(class, 10*time.Second))
			pools := nodepool.Copy(ctx, f, 3, fixtures.WithNodeClass(class))
			vmi, node := bootMigratable(ctx, fixtures.Linux, pools.Placement)
			f.Inject(ctx, fault.BeginDrain(node))

			By("ending KubeVirt's wait of five minutes once a node is on its way")
			var first *corev1.Pod
			vm.AwaitTarget(ctx, f, vmi, target.BudgetNewNode, func() bool {
				first = vm.OtherPod(ctx, f, vmi)
				return first != nil && nodepool.ClaimsMade(f) > 1
			})
			migration := &virtv1.VirtualMachineInstanceMigration{}
			migration.Namespace, migration.Name = f.Namespace(), first.Annotations[virtv1.MigrationJobNameAnnotation]
			Patch(ctx, f, migration, `{"metadata":{"annotations":{%q:"1"}}}`,
				virtv1.MigrationUnschedulablePodTimeoutSecondsAnnotation)
			f.WaitUntil(ctx, target.BudgetController, "KubeVirt to place its target or give up on it", func() bool {
				first = Cached[corev1.Pod](ctx, f, first.Namespace, first.Name)
				return first == nil || first.Spec.NodeName != ""
			})
			f.Premise(first == nil, "KubeVirt gives up on its first target")

			By("waiting for KubeVirt to try again")
			vm.WaitMigratedWithin(ctx, f, vmi, target.BudgetNewNode)
			Expect(nodepool.ClaimsMade(f)).
				To(Equal(2), "The node that was launched for the first target was not kept for the next.")
			vm.ExpectUndisturbed(ctx, f, vmi)
		})
})

var _ = Describe("migration:", drills, func() {
	var vmi *virtv1.VirtualMachineInstance

	BeforeEach(func(ctx SpecContext) {
		vmi, _ = bootMigratable(ctx, fixtures.Linux, nodepool.ForVMs(ctx, f).Placement)
	})

	expectCure := func(ctx context.Context, cure func(finding.Finding)) {
		GinkgoHelper()
		vm.Migrate(ctx, f, vmi)
		cure(drill.ExpectStall(ctx, f, drill.Stall{
			Workload: vmi.Name, Cause: finding.MigrationTargetUnschedulable, Also: []finding.Cause{},
			Over: func() bool { return len(nodepool.Claims(ctx, f)) > 1 },
		}))
		vm.WaitMigratedWithin(ctx, f, vmi, target.BudgetNewNode)
		vm.ExpectUndisturbed(ctx, f, vmi)
	}

	It("The migration of a host-model VM gets no node, until a companion pool declares its CPU [drill-migration-target]",
		func(ctx SpecContext) {
			expectCure(ctx, func(found finding.Finding) { drill.Remedy(ctx, f, found, finding.StepCompanionPool) })
		})

	It("Preflight foresees that a migration gets no node, and its fix goes in under the running VM "+
		"[drill-migration-preflight-fix]", func(ctx SpecContext) {
		By("running preflight while all is well")
		Expect(drill.ExpectPredicted(ctx, f, finding.MigrationTargetUnschedulable)).
			To(ContainElement(HaveField("Severity", finding.Error)))
		fix, err := preflight.BuildFix(f.Snapshot(ctx))
		f.Must(err, "write the fix")
		expectCure(ctx, func(finding.Finding) { drill.ApplyFix(ctx, f, fix) })
	})
})
