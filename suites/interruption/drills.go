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
	"github.com/shakedown/shakedown/framework/karpenter"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
)

var (
	drills = []any{Label("interruption", "drill"), Needs(Karpenter, KubeVirt, NodeOverlays)}
	inVPC  = Changes(target.CloudAccount)
)

var _ = Describe("joining:", drills, usesFIS, inVPC, RestartsKarpenter, func() {
	// Two VMs run on spot nodes in two zones, with a node class of their own.
	var class string
	var zones []string
	var vmis []*virtv1.VirtualMachineInstance
	var nodes []*corev1.Node

	BeforeEach(func(ctx SpecContext) {
		class, zones = nodepool.CopyNodeClass(ctx, f)
		f.Premise(len(zones) > 1, "the node class has subnets in two zones")
		pools := nodepool.ForVMs(ctx, f, fixtures.WithNodeClass(class))

		By("starting a VM in each of two zones")
		vmis, nodes = bootAll(ctx, []*virtv1.VirtualMachine{
			linuxOn(pools.With(corev1.LabelTopologyZone, zones[0])),
			fixtures.LinuxVM("linux-1", fixtures.On(pools.With(corev1.LabelTopologyZone, zones[1]))),
		})
	})

	// waitLaunch returns when the old nodes have gone, and a replacement in the second zone has got so far.
	waitLaunch := func(ctx context.Context, condition string) {
		GinkgoHelper()
		f.WaitUntil(ctx, target.BudgetNewNode, "a replacement in "+zones[1]+" to be "+condition, func() (reached bool) {
			for _, claim := range nodepool.Claims(ctx, f) {
				if claim.DeletionTimestamp != nil {
					return false
				}
				reached = reached || claim.Labels[corev1.LabelTopologyZone] == zones[1] &&
					claim.Status.NodeName != nodes[1].Name && claim.StatusConditions().Get(condition).IsTrue()
			}
			return reached
		})
	}

	DescribeTable("without egress", func(ctx SpecContext, reached string, fromPlainDump finding.Cause) {
		if reached == karpv1.ConditionTypeRegistered {
			f.Inject(ctx, fault.EC2Endpoint(class))
		}
		f.Inject(ctx, fault.PublicSubnet(class, zones[1]))

		By("running preflight before anything is launched there")
		drill.ExpectPredicted(ctx, f, finding.SubnetNoEgress)
		f.Inject(ctx, fault.SpotInterruption(nodes...))

		By("waiting for the replacement in the good subnet to join")
		joined := vm.WaitReplaced(ctx, f, vmis[0], target.BudgetRecovery)
		waitLaunch(ctx, reached)
		stall := drill.Stall{Workload: vmis[1].Name, Cause: finding.SubnetNoEgress, FromPlainDump: fromPlainDump}
		found := drill.ExpectStall(ctx, f, stall)
		Expect(found.Summary).To(
			MatchRegexp(`^subnet-\w+ in %s routes 0\.0\.0\.0/0 to .*igw-\w+.*no public address`, zones[1]),
			"The finding does not say what is wrong with which subnet.")

		drill.Remedy(ctx, f, found, finding.StepSelectSubnets)
		vm.WaitReplaced(ctx, f, vmis[1], target.BudgetNewNode)
		Expect(vm.Instance(ctx, f, joined.Name)).
			To(HaveField("UID", joined.UID), "The remedy restarted the VM that had joined.")
	},
		Entry("After a spot interruption, replacements in a subnet without egress never join [drill-no-egress]",
			karpv1.ConditionTypeLaunched, finding.NodeNotRegistered),
		// Without the cloud's evidence, nothing shows why the node has no CNI.
		Entry("With an endpoint for EC2 alone, replacements in a subnet without egress stay NotReady "+
			"[drill-no-egress-not-ready]", karpv1.ConditionTypeRegistered, finding.NodeNetworkNotReady),
	)

	It("After a spot interruption, replacements with a role that the cluster does not know never join "+
		"[drill-credentials-rejected]", func(ctx SpecContext) {
		f.Inject(ctx, fault.RejectCredentials(class))
		f.Inject(ctx, fault.SpotInterruption(nodes...))
		waitLaunch(ctx, karpv1.ConditionTypeLaunched)

		// The console says why only once the instance has booted, which beside a spot notice takes as long as the notice.
		drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
			Workload: vmis[1].Name, Budget: target.BudgetOutage,
			Cause: finding.NodeAuthRejected, FromPlainDump: finding.NodeNotRegistered,
		}), finding.StepUseProfile)
		for _, vmi := range vmis {
			vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode)
		}
	})
})

var _ = Describe("launching:", drills, func() {
	// With the budget for no progress, Karpenter keeps trying to launch and never rejects the pod.
	expectCure := func(ctx context.Context, pools nodepool.Pools, budget target.Budget, cause finding.Cause, step string) {
		GinkgoHelper()
		By("starting a VM")
		stuck := vm.Start(ctx, f, linuxOn(pools.Placement))
		if budget == target.BudgetNoProgress {
			vm.WaitEvent(ctx, f, stuck, "Nominated")
		}
		drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{Workload: stuck.Name, Budget: budget, Cause: cause}), step)
		vm.WaitRunning(ctx, f, stuck)
	}

	Context("with a broken node class", usesEC2, inVPC, func() {
		var class string
		var zones []string
		var pools nodepool.Pools

		BeforeEach(func(ctx SpecContext) {
			class, zones = nodepool.CopyNodeClass(ctx, f)
			pools = nodepool.ForVMs(ctx, f, fixtures.WithNodeClass(class))
		})

		It("A subnet without free addresses takes no node [drill-subnet-exhausted]",
			RestartsKarpenter, func(ctx SpecContext) {
				f.Inject(ctx, fault.FullSubnet(class, zones[0]))
				expectCure(ctx, pools, target.BudgetNoProgress, finding.CloudSubnetExhausted, finding.StepSelectSubnets)
			})

		It("A node class that finds no subnet launches nothing [drill-nodeclass-not-ready]", func(ctx SpecContext) {
			f.Inject(ctx, fault.NoSubnets(class))
			expectCure(ctx, pools, target.BudgetNewNode, finding.NodeClassNotReady, finding.StepSelectSubnets)
		})

		It("A role that Karpenter may not pass launches nothing [drill-permission-denied]", func(ctx SpecContext) {
			f.Inject(ctx, fault.DenyPermission(class))
			expectCure(ctx, pools, target.BudgetNoProgress, finding.CloudPermissionDenied, finding.StepUseProfile)
		})
	})

	It("A pool in one zone gets no node while that is sold out [drill-no-capacity]",
		usesFIS, inVPC, Changes(target.KarpenterCalls), RestartsKarpenter, func(ctx SpecContext) {
			class, zones := nodepool.CopyNodeClass(ctx, f)
			inZone := fixtures.Requiring(corev1.LabelTopologyZone, zones[0])
			pools := nodepool.ForVMs(ctx, f, fixtures.WithNodeClass(class), inZone)
			f.Inject(ctx, fault.NoCapacity(zones[0]))
			expectCure(ctx, pools, target.BudgetNewNode, finding.InsufficientCapacity, finding.StepAllowZones)
		})

	It("A pool whose types have no quota gets no node [drill-quota-exceeded]",
		usesEC2, Changes(target.AllProvisioning), RestartsKarpenter, func(ctx SpecContext) {
			pools := nodepool.ForVMs(ctx, f)
			f.Inject(ctx, fault.OverQuota(pools.Items[0].Name))
			expectCure(ctx, pools, target.BudgetNewNode, finding.CloudQuotaExceeded, finding.StepOtherFamilies)
		})

	It("A VM whose volume is in a zone that its pool gave up gets no node [drill-volume-in-lost-zone]",
		Needs(Volumes), func(ctx SpecContext) {
			pools := nodepool.ForVMs(ctx, f)
			f.Create(ctx, fixtures.Volume("data"))
			vmi, node := boot(ctx, linuxOn(pools.Placement, fixtures.WithVolume("data")))
			f.Inject(ctx, fault.AbandonZone(pools.Items[0].Name, zoneOf(node)))
			f.Inject(ctx, fault.DeleteNode(node))
			vm.WaitEnded(ctx, f, vmi, target.BudgetVMOnExistingNode)
			expectReplacedAfter(ctx, vmi, target.BudgetNewNode, finding.VolumeZoneConflict, finding.StepAllowZones)
		})
})

var _ = Describe("draining:", drills, func() {
	stopInstance := func(ctx context.Context, name string, cause finding.Cause, options ...fixtures.VMOption) {
		GinkgoHelper()
		onDemand := nodepool.ForVMs(ctx, f).With(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand)
		vmi, node := boot(ctx, fixtures.LinuxVM(name, append(options, fixtures.On(onDemand))...))
		f.Inject(ctx, fault.ThroughEC2.Stop(node))
		nodepool.WaitNode(ctx, f, node.Name, target.BudgetRecovery, "to be marked as shut down",
			func(node *corev1.Node) bool { return kube.HasTaint(node, kube.TaintShutDown) })
		expectReplacedAfter(ctx, vmi, target.BudgetNoProgress, cause, finding.StepReleaseDeadNode)
	}

	It("Without an interruption queue, a VM stays on its stopped instance [drill-no-interruption-queue]",
		usesEC2, Changes(target.KarpenterDeployment), func(ctx SpecContext) {
			By("running Karpenter without a queue, as it does by default")
			karpenter.SetEnv(ctx, f, "INTERRUPTION_QUEUE", "")
			stopInstance(ctx, "linux-0", finding.InterruptionQueueMissing)
		})

	It("A VM with the hour-long grace period of Windows waits it out on a stopped instance "+
		"[drill-grace-period-on-dead-node]", usesEC2, func(ctx SpecContext) {
		// The preference's hour without its frequency, which would hold the VM up in a second way.
		stopInstance(ctx, "patient", finding.EvictionBlocked, fixtures.WithGracePeriod(3600))
	})

	It("A budget that allows no disruption blocks a drain [drill-disruption-budget]", func(ctx SpecContext) {
		node, again := plainPod(ctx, nodepool.ForVMs(ctx, f).Placement)
		pod := workload.Replicas(ctx, f, "web")[0]
		f.Create(ctx, fixtures.DisruptionBudget("web", 0))
		workload.WaitBudget(ctx, f, "web")
		f.Inject(ctx, fault.DeleteNodeClaim(node))

		found := drill.ExpectStall(ctx, f, drill.Stall{Workload: pod.Name, Cause: finding.EvictionBlocked, Over: func() bool {
			return !slices.ContainsFunc(workload.Replicas(ctx, f, "web"), func(p *corev1.Pod) bool { return p.UID == pod.UID })
		}})
		drill.Remedy(ctx, f, found, finding.StepLoosenBudget)
		again()
		nodepool.ExpectNoLeaks(ctx, f, node)
	})

	It("A VM that must migrate and cannot blocks a drain [drill-unmigratable-vm]", Needs(Volumes), func(ctx SpecContext) {
		pools := nodepool.ForVMs(ctx, f)
		f.Create(ctx, fixtures.Volume("data"))
		vmi, node := boot(ctx, linuxOn(pools.Placement,
			fixtures.WithVolume("data"), fixtures.WithEvictionStrategy(virtv1.EvictionStrategyLiveMigrate)))
		f.Premise(!kube.VMIHas(vmi, virtv1.VirtualMachineInstanceIsMigratable),
			"a ReadWriteOnce volume keeps the VM from migrating")
		f.Inject(ctx, fault.DeleteNodeClaim(node))
		expectReplacedAfter(ctx, vmi, target.BudgetNoProgress, finding.EvictionBlocked, finding.StepRestartVM)
		nodepool.ExpectNoLeaks(ctx, f, node)
	})

	It("A Windows VM takes its frequency from the node that it is leaving, and sticks [drill-frequency-of-dying-node]",
		windows, Changes(target.KubeVirtSettings, target.FrequencyHint), func(ctx SpecContext) {
			vm.UnpinFrequency(ctx, f)
			vmi, node := boot(ctx, fixtures.WindowsVM("windows-0", fixtures.On(nodepool.ForVMs(ctx, f).Placement)))
			vm.RequireFrequency(f, kube.NeedsTSCFrequency(&vmi.Spec))

			// The VM restarts while its old node is still there, as whenever a guest shuts down faster than its node goes.
			f.Inject(ctx, fault.Drain(node))
			f.WaitUntil(ctx, target.BudgetVMOnExistingNode, "the VM to get a new instance and its frequency", func() bool {
				now := vm.Instance(ctx, f, vmi.Name)
				return now != nil && now.UID != vmi.UID && now.Status.TopologyHints != nil
			})
			f.Inject(ctx, fault.DeleteNode(node))
			nodepool.WaitNoNodes(ctx, f)
			expectReplacedAfter(ctx, vmi, target.BudgetNewNode, finding.TSCFrequencyUnavailable, finding.StepRestartVM)
		})
})

// expectReplacedAfter expects that no instance comes to run in the place of one until the remedy is applied.
func expectReplacedAfter(
	ctx context.Context, old *virtv1.VirtualMachineInstance, budget target.Budget, cause finding.Cause, step string,
) {
	GinkgoHelper()
	found := drill.ExpectStall(ctx, f, drill.Stall{Workload: old.Name, Budget: budget, Cause: cause, Over: func() bool {
		vmi := vm.Running(ctx, f, old.Name)
		return vmi != nil && vmi.UID != old.UID
	}})
	drill.Remedy(ctx, f, found, step)
	vm.WaitReplaced(ctx, f, old, target.BudgetNewNode)
}
