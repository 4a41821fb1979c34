// Package scheduling holds the specs about getting a VM the right node, and the drills for when that fails.
package scheduling

import (
	"cmp"
	"context"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
)

var f = framework.New()

var _ = Describe("scheduling:", Label("scheduling", "conformance"), func() {
	for _, guest := range []fixtures.Guest{fixtures.Linux, fixtures.InvariantTSC, fixtures.Windows} {
		It(guest.Title+" gets a new node when every existing one is full ["+guest.ID+"-on-full-cluster]",
			framework.NeedsOf(guest), func(ctx SpecContext) {
				pools := nodepool.Copy(ctx, f, 2)
				resident := fillCluster(ctx, pools)
				Expect(vm.WaitRunning(ctx, f, startWithoutRoom(ctx, pools, guest))).To(vm.BeOnNewNode(f))
				vm.ExpectUndisturbed(ctx, f, resident)
			})
	}

	It("A Windows VM gets a new node when full ones of one type differ slightly in frequency [like-nodes-differ]",
		framework.NeedsOf(fixtures.Windows), func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 3)
			resident := fillCluster(ctx, pools)

			By("launching and filling a second node of that type")
			first := nodepool.Node(ctx, f, resident.Status.NodeName)
			second := nodepool.LaunchSpare(ctx, f, pools, first, corev1.LabelHostname)
			if nodepool.Fill(ctx, f, pools, second.Name); kube.NodeFrequency(second) >= kube.NodeFrequency(first) {
				f.NotChecked("a later node that is slower", "the second node happened not to be")
			}
			Expect(vm.WaitRunning(ctx, f, startWithoutRoom(ctx, pools, fixtures.Windows))).To(vm.BeOnNewNode(f))
			vm.ExpectUndisturbed(ctx, f, resident)
		})

	Context("with two frequencies", framework.NeedsOf(fixtures.Windows), func() {
		var pools nodepool.Pools
		var fast, slow *corev1.Node

		BeforeEach(func(ctx SpecContext) {
			pools = nodepool.Copy(ctx, f, 3)
			clocked := slices.DeleteFunc(vmTypes(pools), func(t ec2type.Type) bool { return t.BaseHertz == 0 })
			byClock := func(a, b ec2type.Type) int { return cmp.Compare(a.BaseHertz, b.BaseHertz) }
			if len(clocked) == 0 || byClock(slices.MinFunc(clocked, byClock), slices.MaxFunc(clocked, byClock)) == 0 {
				f.Inapplicable("The pools allow no two metal types with different frequencies.")
			}
			By("launching the fastest and the slowest type that the pools allow")
			fast = nodepool.LaunchNode(ctx, f, pools, slices.MaxFunc(clocked, byClock).Name)
			slow = nodepool.LaunchNode(ctx, f, pools, slices.MinFunc(clocked, byClock).Name)
			f.Premise(kube.NodeFrequency(slow) > 0 && kube.NodeFrequency(slow) < kube.NodeFrequency(fast),
				"the two nodes run at different frequencies")
		})

		It("A Windows VM gets a new node when the full ones run at different frequencies [mixed-tsc-frequencies]",
			func(ctx SpecContext) {
				By("running a Windows VM on the fast node, and filling both")
				nodepool.Fill(ctx, f, pools, slow.Name)
				resident := vm.Run(ctx, f, fixtures.WindowsVM("resident", fixtures.On(pools.Placement)))
				for _, node := range slices.Compact([]string{fast.Name, resident.Status.NodeName}) {
					nodepool.Fill(ctx, f, pools, node)
				}

				vmi := vm.WaitRunning(ctx, f, startWithoutRoom(ctx, pools, fixtures.Windows))
				Expect(vmi).To(vm.BeOnNewNode(f))
				if hertz := selectedFrequency(ctx, vmi); hertz > 0 {
					Expect(kube.HonoursFrequency(nodepool.Node(ctx, f, vmi.Status.NodeName), hertz)).
						To(BeTrue(), "The pool declares a frequency that its node cannot keep.")
				}
				vm.ExpectUndisturbed(ctx, f, resident)
			})

		It("A Windows VM runs again when the node with the lowest frequency leaves [slowest-node-leaves]",
			func(ctx SpecContext) {
				By("running a Windows VM on the slow node, and filling both")
				nodepool.Fill(ctx, f, pools, fast.Name)
				vmi := vm.Run(ctx, f, fixtures.WindowsVM("windows-0", fixtures.On(pools.Placement)))
				Expect(vmi.Status.NodeName).
					To(Equal(slow.Name), "The VM cannot use the slow node, though the pools allow its type.")
				nodepool.Fill(ctx, f, pools, slow.Name)

				f.Inject(ctx, fault.DeleteNodeClaim(slow))
				Expect(vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode).Status.NodeName).
					NotTo(BeElementOf(fast.Name, slow.Name), "The VM ran on an old node.")
			})
	})

	Context("hardware", framework.NeedsOf(fixtures.Linux), func() {
		It("A VM runs on every metal size that the pools allow [every-metal-size]", func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, len(ec2type.MetalSizes()))

			By("starting a VM for each size")
			var vms []*virtv1.VirtualMachine
			for _, size := range ec2type.MetalSizes() {
				if slices.ContainsFunc(vmTypes(pools), func(t ec2type.Type) bool { return t.Size() == size }) {
					on := fixtures.On(pools.With(kube.LabelInstanceSize, size))
					vms = append(vms, vm.Start(ctx, f, fixtures.LinuxVM(size, on)))
				}
			}
			if len(vms) == 0 {
				f.Inapplicable("The pools allow no x86 metal type.")
			}
			for _, sized := range vms {
				node := nodepool.Node(ctx, f, vm.WaitRunning(ctx, f, sized).Status.NodeName)
				Expect(node.Labels[corev1.LabelInstanceTypeStable]).
					To(HaveSuffix("."+sized.Name), "The VM ran on another size than it selects.")
			}
		})

		It("A VM runs though virt-handler is slow to open its node, and no spare node stays [slow-virt-handler]",
			func(ctx SpecContext) {
				// Karpenter looks at a waiting pod every ten seconds, so it is sure to see the node closed.
				pools := nodepool.Copy(ctx, f, 2, fixtures.WithSlowHandler(15*time.Second))
				linux := start(ctx, pools)
				closed := func() bool {
					return slices.ContainsFunc(nodepool.Nodes(ctx, f), func(node *corev1.Node) bool {
						return node.Labels[kube.LabelSchedulable] == "false"
					})
				}
				f.WaitUntil(ctx, target.BudgetNewNode, "virt-handler to start", func() bool {
					return closed() || vm.Running(ctx, f, linux.Name) != nil
				})
				f.Premise(closed(), "virt-handler closes its node to VMs while it starts")
				Expect(f.Diagnose(ctx)).To(BeEmpty(), "The classifier takes a handler that is starting for a fault.")
				vmi := vm.WaitRunning(ctx, f, linux)
				f.Measure("nodesLaunched", float64(nodepool.ClaimsMade(f)))

				By("waiting for the nodes to go that Karpenter launched meanwhile")
				nodepool.RequireRemoval(ctx, f, pools, karpv1.DisruptionReasonEmpty)
				nodepool.CapConsolidateAfter(ctx, f, pools, time.Second)
				f.WaitUntil(ctx, target.BudgetNodeRemoval, "only the VM's node to be left", func() bool {
					return len(nodepool.Claims(ctx, f)) == 1
				})
				vm.ExpectUndisturbed(ctx, f, vmi)
			})

		It("A VM never lands on a node without KVM [never-without-kvm]", func(ctx SpecContext) {
			const roomyMiB = 8 << 10
			pools := nodepool.Copy(ctx, f, 2)
			virtual := slices.IndexFunc(pools.Types, func(t ec2type.Type) bool {
				return !t.HasKVM() && t.Arch() == "amd64" && t.MemoryMiB >= roomyMiB
			})
			if virtual < 0 {
				f.Inapplicable("The pools allow no type without KVM that a VM would fit on.")
			}
			hasKVM := func(node *corev1.Node) bool { return !node.Status.Allocatable.Name(kube.DeviceKVM, "").IsZero() }

			By("launching a node that has room, but no KVM")
			tempting := nodepool.LaunchNode(ctx, f, pools, pools.Types[virtual].Name)
			f.Premise(!hasKVM(tempting), "a virtual instance has no KVM")

			linux := start(ctx, pools)
			f.Premise(hasRoom(ctx, tempting, linux), "the node without KVM has room for the VM")
			node := nodepool.Node(ctx, f, vm.WaitRunning(ctx, f, linux).Status.NodeName)
			Expect(hasKVM(node)).To(BeTrue(), "The VM runs on a node without KVM.")
		})
	})
})

func start(ctx context.Context, pools nodepool.Pools, options ...fixtures.VMOption) *virtv1.VirtualMachine {
	GinkgoHelper()
	By("starting a VM")
	return vm.Start(ctx, f, fixtures.LinuxVM("linux-0", append(options, fixtures.On(pools.Placement))...))
}

// fillCluster runs one VM, and leaves the pools no room for another.
func fillCluster(ctx context.Context, pools nodepool.Pools) *virtv1.VirtualMachineInstance {
	GinkgoHelper()
	By("filling a node, so that only Karpenter can make room")
	resident := vm.Run(ctx, f, fixtures.LinuxVM("resident", fixtures.On(pools.Placement)))
	// The smoke specs inherit nodes.
	for _, node := range nodepool.Nodes(ctx, f) {
		nodepool.Fill(ctx, f, pools, node.Name)
	}
	return resident
}

// startWithoutRoom starts a VM, and proves that no node can take it as things stand.
func startWithoutRoom(ctx context.Context, pools nodepool.Pools, guest fixtures.Guest) *virtv1.VirtualMachine {
	GinkgoHelper()
	By("starting a VM for which there is no room")
	full := nodepool.Nodes(ctx, f)
	next := vm.Start(ctx, f, guest.New(guest.ID+"-0", fixtures.On(pools.Placement)))
	hertz := selectedFrequency(ctx, next)
	for _, node := range full {
		f.Premise(!hasRoom(ctx, node, next), "node "+node.Name+" has no room for the VM")
	}
	// The owner's preference may do without reenlightenment, which is one of the cures.
	if vmi := vm.Instance(ctx, f, next.Name); vmi != nil && kube.NeedsTSCFrequency(&vmi.Spec) {
		f.Premise(hertz > 0, "KubeVirt ties the VM to a TSC frequency")
	}
	return next
}

func hasRoom(ctx context.Context, node *corev1.Node, machine *virtv1.VirtualMachine) bool {
	GinkgoHelper()
	requests, free := kube.Requests(vm.Launcher(ctx, f, machine)), nodepool.Free(ctx, f, node.Name)
	return requests.Cpu().Cmp(*free.Cpu()) <= 0 && requests.Memory().Cmp(*free.Memory()) <= 0
}

func selectedFrequency(ctx context.Context, machine metav1.Object) int64 {
	GinkgoHelper()
	for key := range vm.Launcher(ctx, f, machine).Spec.NodeSelector {
		if hertz, ok := kube.ParseTSCSelector(key); ok {
			return hertz
		}
	}
	return 0
}

// vmTypes lists the pools' types on which the fixtures' guests can run.
func vmTypes(pools nodepool.Pools) []ec2type.Type {
	return slices.DeleteFunc(slices.Clone(pools.Types), func(t ec2type.Type) bool {
		return !t.Metal() || t.Arch() != "amd64"
	})
}
