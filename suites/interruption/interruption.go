// Package interruption holds the specs about nodes that are taken away, and drills for replacements that never come.
package interruption

import (
	"cmp"
	"context"
	"fmt"
	"strings"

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
	"github.com/shakedown/shakedown/framework/workload"
)

var f = New()

var (
	linux, windows   = NeedsOf(fixtures.Linux), NeedsOf(fixtures.Windows)
	usesEC2, usesFIS = Needs(AWS), Needs(AWS, FIS)
	interruptsSpot   = []any{Needs(SpotNotice), RestartsKarpenter}
)

// A loss is a way in which a node goes.
type loss struct {
	fault func(...*corev1.Node) fault.Fault
	// capacityType is empty if any will do.
	capacityType string
	// stays is set when the node is only emptied.
	stays bool
}

var (
	spot         = loss{fault: fault.SpotInterruption, capacityType: karpv1.CapacityTypeSpot}
	fisStop      = loss{fault: fault.ThroughFIS.Stop, capacityType: karpv1.CapacityTypeOnDemand}
	ec2Stop      = loss{fault: fault.ThroughEC2.Stop, capacityType: karpv1.CapacityTypeOnDemand}
	fisTerminate = loss{fault: fault.ThroughFIS.Terminate}
	ec2Terminate = loss{fault: fault.ThroughEC2.Terminate}
	hostFailure  = loss{fault: fault.TerminateWithoutNotice}
	deleteNode   = loss{fault: fault.DeleteNode}
	deleteClaim  = loss{fault: fault.DeleteNodeClaim}
	drain        = loss{fault: func(nodes ...*corev1.Node) fault.Fault { return fault.Drain(nodes[0]) }, stays: true}
)

func (l loss) placement(pools nodepool.Pools) fixtures.Placement {
	if l.capacityType != "" && !pools.AllowForVMs(karpv1.CapacityTypeLabelKey, l.capacityType) {
		f.Inapplicable("The pools for VMs allow no " + l.capacityType + " capacity.")
	}
	// Karpenter prefers spot, and should be free to fall back from it.
	if l.capacityType == karpv1.CapacityTypeOnDemand {
		return pools.With(karpv1.CapacityTypeLabelKey, l.capacityType)
	}
	return pools.Placement
}

func (l loss) expectNoLeaks(ctx context.Context, node *corev1.Node) {
	GinkgoHelper()
	if l.stays {
		nodepool.ExpectNoLeaks(ctx, f)
	} else {
		nodepool.ExpectNoLeaks(ctx, f, node)
	}
}

// A starter runs a workload. It returns its node, and a wait for it to run again that returns its new one.
type starter = func(context.Context, fixtures.Placement) (node *corev1.Node, again func() string)

func plainPod(ctx context.Context, placement fixtures.Placement) (*corev1.Node, func() string) {
	GinkgoHelper()
	By("starting a Deployment")
	f.Create(ctx, fixtures.Deployment("web", 1, placement))
	pod := workload.WaitReplica(ctx, f, "web", nil, target.BudgetNewNode)
	return nodepool.Node(ctx, f, pod.Spec.NodeName), func() string {
		return workload.WaitReplica(ctx, f, "web", pod, target.BudgetRecovery).Spec.NodeName
	}
}

func vmOf(guest fixtures.Guest, options ...fixtures.VMOption) starter {
	return func(ctx context.Context, placement fixtures.Placement) (*corev1.Node, func() string) {
		own := []fixtures.VMOption{fixtures.On(placement), fixtures.WithEvictionStrategy(virtv1.EvictionStrategyNone)}
		vmi, node := boot(ctx, guest.New(guest.ID+"-0", append(own, options...)...))
		return node, func() string { return vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery).Status.NodeName }
	}
}

// boot starts a VM, and returns when it runs.
func boot(ctx context.Context, machine *virtv1.VirtualMachine) (*virtv1.VirtualMachineInstance, *corev1.Node) {
	GinkgoHelper()
	By("starting VM " + machine.Name)
	vmi := vm.Run(ctx, f, machine)
	return vmi, nodepool.Node(ctx, f, vmi.Status.NodeName)
}

// bootAll is boot for VMs that start together.
func bootAll(
	ctx context.Context, vms []*virtv1.VirtualMachine,
) (vmis []*virtv1.VirtualMachineInstance, nodes []*corev1.Node) {
	GinkgoHelper()
	for _, machine := range vms {
		vm.Start(ctx, f, machine)
	}
	for _, machine := range vms {
		vmi := vm.WaitRunning(ctx, f, machine)
		vmis, nodes = append(vmis, vmi), append(nodes, nodepool.Node(ctx, f, vmi.Status.NodeName))
	}
	return vmis, nodes
}

func linuxOn(placement fixtures.Placement, options ...fixtures.VMOption) *virtv1.VirtualMachine {
	return fixtures.LinuxVM("linux-0", append(options, fixtures.On(placement))...)
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

var _ = Describe("interruption:", Label("interruption", "conformance"), Needs(Karpenter), func() {
	const withRoom, withoutRoom = true, false
	linuxVM, windowsVM := vmOf(fixtures.Linux), vmOf(fixtures.Windows)
	// On a stopped instance a VM waits out its grace period, which for Windows is an hour. A drill shows that.
	hasty := fixtures.WithGracePeriod(5)

	// Every workload meets the spot interruption both ways. The other losses are spread, as each dead node costs minutes.
	DescribeTable("losses", func(ctx SpecContext, start starter, l loss, room bool) {
		pools := nodepool.Copy(ctx, f, 3)
		victim, again := start(ctx, l.placement(pools))
		var spare *corev1.Node
		if room {
			By("making room elsewhere")
			spare = nodepool.LaunchSpare(ctx, f, pools, victim, corev1.LabelHostname)
		} else {
			f.Premise(len(nodepool.Nodes(ctx, f)) == 1, "the workload's node is the only one")
		}
		outage := f.Inject(ctx, l.fault(victim))

		By("waiting for the workload to run again")
		node := again()
		metrics.Recovery(f, outage)
		Expect(node).NotTo(Equal(victim.Name), "The workload is still on the node that was hit.")
		if room {
			Expect(node).To(Equal(spare.Name), "The workload waited for a new node, though one had room.")
		}
		l.expectNoLeaks(ctx, victim)
	},
		Entry("A plain pod runs again on a node with room after a spot interruption [pod-spot-with-room]",
			interruptsSpot, plainPod, spot, withRoom),
		Entry("A plain pod runs again on a new node after a spot interruption [pod-spot-only-node]",
			interruptsSpot, plainPod, spot, withoutRoom),
		Entry("A Linux VM runs again on a node with room after a spot interruption [linux-spot-with-room]",
			linux, interruptsSpot, linuxVM, spot, withRoom),
		Entry("A Linux VM runs again on a new node after a spot interruption [linux-spot-only-node]",
			linux, interruptsSpot, linuxVM, spot, withoutRoom),
		Entry("A Windows VM runs again on a node with room after a spot interruption [windows-spot-with-room]",
			windows, interruptsSpot, windowsVM, spot, withRoom),
		Entry("A Windows VM runs again on a new node after a spot interruption [windows-spot-only-node]",
			windows, interruptsSpot, windowsVM, spot, withoutRoom),
		Entry("A Linux VM with a short grace period runs again on a new node after FIS stops its instance "+
			"[linux-fis-stop-only-node]", linux, usesFIS, vmOf(fixtures.Linux, hasty), fisStop, withoutRoom),
		Entry("A Windows VM with a short grace period runs again on a node with room after its instance is stopped "+
			"[windows-ec2-stop-with-room]", windows, usesEC2, vmOf(fixtures.Windows, hasty), ec2Stop, withRoom),
		Entry("A Linux VM runs again on a node with room after FIS terminates its instance [linux-fis-terminate-with-room]",
			linux, usesFIS, linuxVM, fisTerminate, withRoom),
		Entry("A plain pod runs again on a new node after its instance is terminated [pod-ec2-terminate-only-node]",
			usesEC2, plainPod, ec2Terminate, withoutRoom),
		Entry("A Windows VM runs again on a new node after its instance dies without notice [windows-no-notice-only-node]",
			windows, usesEC2, windowsVM, hostFailure, withoutRoom),
		Entry("A plain pod runs again on a node with room after its Node is deleted [pod-delete-node-with-room]",
			plainPod, deleteNode, withRoom),
		Entry("A Windows VM runs again on a new node after its Node is deleted [windows-delete-node-only-node]",
			windows, windowsVM, deleteNode, withoutRoom),
		Entry("A Linux VM runs again on a new node after its NodeClaim is deleted [linux-delete-nodeclaim-only-node]",
			linux, linuxVM, deleteClaim, withoutRoom),
		Entry("A Windows VM runs again on a node with room after a drain [windows-drain-with-room]",
			windows, windowsVM, drain, withRoom),
	)

	It("A VM on a ReadWriteOnce volume comes back in its zone, though another has room [volume-keeps-its-zone]",
		linux, Needs(Volumes), func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 3)
			f.Create(ctx, fixtures.Volume("data"))
			vmi, node := boot(ctx, linuxOn(pools.Placement, fixtures.WithVolume("data")))
			if !pools.AllowOtherThan(corev1.LabelTopologyZone, zoneOf(node)) {
				f.Inapplicable("The pools for VMs allow only one zone.")
			}

			By("making room in another zone")
			nodepool.LaunchSpare(ctx, f, pools, node, corev1.LabelTopologyZone)
			outage := f.Inject(ctx, fault.DeleteNode(node))
			again := vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
			metrics.Recovery(f, outage)
			Expect(zoneOf(nodepool.Node(ctx, f, again.Status.NodeName))).
				To(Equal(zoneOf(node)), "The VM runs in another zone than its volume.")
			nodepool.ExpectNoLeaks(ctx, f, node)
		})

	// The VMs of the first few strategies come back.
	strategies := []virtv1.VirtualMachineRunStrategy{"Always", "RerunOnFailure", "Manual", "Once"}
	DescribeTable("run strategies", linux, func(ctx SpecContext, l loss, end virtv1.VirtualMachineInstancePhase, few int) {
		on := fixtures.On(nodepool.Copy(ctx, f, 3).Placement)
		var vmis []*virtv1.VirtualMachineInstance
		var node *corev1.Node
		for _, strategy := range strategies {
			vmi, own := boot(ctx, fixtures.LinuxVM(strings.ToLower(string(strategy)), on,
				fixtures.WithRunStrategy(strategy), fixtures.WithEvictionStrategy(virtv1.EvictionStrategyNone)))
			vmis, node = append(vmis, vmi), cmp.Or(node, own)
			f.Premise(own.Name == node.Name, "the VMs share a node")
		}
		outage := f.Inject(ctx, l.fault(node))
		for i, vmi := range vmis {
			f.Premise(vm.WaitEnded(ctx, f, vmi, target.BudgetRecovery) == end, "VMI "+vmi.Name+" ends as "+string(end))
			if i < few {
				vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
			}
		}
		metrics.Recovery(f, outage)
		// By now the others have run again, so one that was due to start would have.
		l.expectNoLeaks(ctx, node)
		for _, vmi := range vmis[few:] {
			vm.ExpectStaysOff(ctx, f, vmi)
		}
	},
		Entry("After a drain has shut them down, only VMs that always run come back [run-strategies-after-drain]",
			deleteNode, virtv1.Succeeded, 1),
		Entry("After their node has died, VMs that always run or rerun on failure come back [run-strategies-after-node-loss]",
			usesEC2, hostFailure, virtv1.Failed, 2),
	)

	It("VMs run again when six nodes are terminated together [several-nodes-at-once]",
		windows, usesFIS, func(ctx SpecContext) {
			const count = 6 // One more than a target of FIS can hold.
			on := fixtures.On(nodepool.Copy(ctx, f, 2*count+1).Placement)

			By("starting Linux and Windows VMs, each on a node of its own")
			var vms []*virtv1.VirtualMachine
			for i := range count {
				guest := []fixtures.Guest{fixtures.Linux, fixtures.Windows}[i%2]
				vms = append(vms, guest.New(fmt.Sprint(guest.ID, "-", i), on, fixtures.Alone()))
			}
			vmis, nodes := bootAll(ctx, vms)
			outage := f.Inject(ctx, fault.ThroughFIS.Terminate(nodes...))
			for _, vmi := range vmis {
				vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
			}
			metrics.Recovery(f, outage)
			nodepool.ExpectNoLeaks(ctx, f, nodes...)
		})
})
