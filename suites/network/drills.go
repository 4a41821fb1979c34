package network

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/ovn"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
	kubeovn "github.com/shakedown/shakedown/internal/kube/ovn"
)

var (
	drills  = []any{Label("network", "drill"), Needs(KubeOVN)}
	withVMs = Needs(Karpenter, KubeVirt, NodeOverlays)
	// emptyLab has the drills' subnet and addresses.
	emptyLab = fixtures.Lab{Name: "lab"}
	address  = emptyLab.FixedAddress
)

// A site is a drill's pool and subnet.
type site struct {
	pools  nodepool.Pools
	subnet string
}

func newSite(ctx context.Context) site {
	GinkgoHelper()
	pools, subnet := nodepool.ForVMs(ctx, f), emptyLab.Subnets(f.Namespace())[0]
	ovn.CreateSubnet(ctx, f, subnet)
	return site{pools, subnet.Name}
}

func (s site) start(ctx context.Context, guest fixtures.Guest, name, address string) *virtv1.VirtualMachine {
	GinkgoHelper()
	By("starting VM " + name + " with the address " + address)
	on := fixtures.On(s.pools.Placement)
	return vm.Start(ctx, f, guest.New(name, on, fixtures.InSubnet(s.subnet), fixtures.WithAddress(address)))
}

var _ = Describe("conflicts:", drills, withVMs, func() {
	DescribeTable("with a VM", func(ctx SpecContext, state string) {
		s, stopped := newSite(ctx), state == "is stopped"
		holder := vm.WaitRunning(ctx, f, s.start(ctx, fixtures.Linux, "holder", address(0)))
		before := ovn.Interfaces(ctx, f, holder)
		if stopped {
			vm.Stop(ctx, f, holder)
		}
		second := s.start(ctx, fixtures.Linux, "second", address(0))
		found := expectOnly(ctx, second, finding.OVNAddressConflict)
		expectHolder(found, holder.Name, state)
		Expect(fmt.Sprint(found.Remedy)).
			NotTo(ContainSubstring("delete ips"), "The remedy deletes the record of a holder that exists.")
		drill.ExpectPredicted(ctx, f, finding.OVNAddressConflict)

		drill.Remedy(ctx, f, found, finding.StepChangeAddress)
		if vm.WaitRunning(ctx, f, second); stopped {
			vm.PowerOn(ctx, f, holder)
		}
		vm.WaitRunning(ctx, f, holder)
		Expect(ovn.Interfaces(ctx, f, holder)).To(Equal(before), "The holder lost its address.")
	},
		Entry("Of two VMs with one address, the second sticks [drill-two-vms-one-address]", "is live"),
		Entry("A stopped VM keeps its address from another [drill-stopped-holder]", "is stopped"),
	)

	It("A stale IP object keeps its address from a VM [drill-stale-address]", func(ctx SpecContext) {
		s := newSite(ctx)
		f.Inject(ctx, fault.StaleAddress(s.subnet, address(0), "departed"))
		heir := s.start(ctx, fixtures.Linux, "linux-0", address(0))
		found := expectOnly(ctx, heir, finding.OVNAddressConflict)
		expectHolder(found, "departed", "is gone")

		drill.Remedy(ctx, f, found, finding.StepDeleteAddress)
		vm.WaitRunningWithin(ctx, f, heir, target.BudgetVMOnExistingNode)
	})

	It("An address that leaked in kube-ovn's memory conflicts, though no object shows it [drill-leak-in-memory]",
		Needs(OVNDefects), Changes(target.OVNWorkloads), func(ctx SpecContext) {
			s := newSite(ctx)
			f.Inject(ctx, fault.LeakChangedAddresses())
			mover := s.start(ctx, fixtures.Linux, "mover", address(0))
			vmi := vm.WaitRunning(ctx, f, mover)

			By("giving it another address")
			Edit(ctx, f, mover, func() { fixtures.WithAddress(address(1))(mover) })
			vmi = vm.Restart(ctx, f, vmi)
			f.Premise(ovn.Interfaces(ctx, f, mover)[0].Address == address(1) && len(ovn.Records(ctx, f, s.subnet)) == 1,
				"no IP object has the old address")
			heir := s.start(ctx, fixtures.Linux, "heir", address(0))
			found := expectOnly(ctx, heir, finding.OVNAddressConflict)
			expectHolder(found, mover.Name, "is live")

			drill.Remedy(ctx, f, found, finding.StepRestartOVN)
			vm.WaitRunningWithin(ctx, f, heir, target.BudgetVMOnExistingNode)
			vm.ExpectUndisturbed(ctx, f, vmi)
		})

	It("A full subnet holds a VM back without any event of kube-ovn's [drill-subnet-full]", func(ctx SpecContext) {
		on, subnet := fixtures.On(nodepool.ForVMs(ctx, f).Placement), createTinySubnet(ctx)
		first := vm.Run(ctx, f, fixtures.LinuxVM("first", on))
		f.Premise(ovn.Interfaces(ctx, f, first)[0].Subnet == subnet, "the VM takes its address from the namespace's subnet")
		drill.ExpectPredicted(ctx, f, finding.OVNSubnetExhausted)
		second := vm.Start(ctx, f, fixtures.LinuxVM("second", on))
		found := expectOnly(ctx, second, finding.OVNSubnetExhausted)
		f.Premise(!slices.ContainsFunc(f.Snapshot(ctx).Events, func(e *corev1.Event) bool { return e.Reason == noAddress }),
			"kube-ovn raises no event")

		drill.Remedy(ctx, f, found, finding.StepWidenSubnet)
		vm.WaitRunningWithin(ctx, f, second, target.BudgetVMOnExistingNode)
		vm.ExpectUndisturbed(ctx, f, first)
	})

	It("An address outside its subnet holds a VM back [drill-address-out-of-range]", func(ctx SpecContext) {
		stray := newSite(ctx).start(ctx, fixtures.Linux, "linux-0", fixtures.Lab{Number: 1}.FixedAddress(0))
		found := expectOnly(ctx, stray, finding.OVNAddressOutOfRange)
		drill.ExpectPredicted(ctx, f, finding.OVNAddressOutOfRange)

		drill.Remedy(ctx, f, found, finding.StepChangeAddress)
		vm.WaitRunning(ctx, f, stray)
	})
})

var _ = Describe("outages of kube-ovn:", drills, withVMs, func() {
	It("A VM that is deleted while kube-ovn's controller is down keeps its address until that returns "+
		"[drill-deleted-while-controller-down]", Changes(target.OVNWorkloads), func(ctx SpecContext) {
		s := newSite(ctx)
		old := s.start(ctx, fixtures.Linux, "old", address(0))
		vm.WaitRunning(ctx, f, old)
		f.Inject(ctx, fault.StopAddressController())

		By("deleting the VM")
		f.Delete(ctx, old)
		vm.WaitDeleted(ctx, f, old)
		f.Premise(len(ovn.Records(ctx, f, s.subnet)) == 1, "its IP object lingers")

		heir := s.start(ctx, fixtures.Linux, "heir", address(0))
		// The stale record looks like the cause, but deleting it would hang on its finalizer.
		drill.Remedy(ctx, f, expectOnly(ctx, heir, finding.OVNControllerNotReady), finding.StepStartOVN)
		vm.WaitRunningWithin(ctx, f, heir, target.BudgetVMOnExistingNode)
		Expect(ovn.Interfaces(ctx, f, heir)[0].Address).To(Equal(address(0)), "The VM did not get the freed address.")
	})

	It("A new node without kube-ovn's daemon never gets ready [drill-cni-not-ready]",
		Changes(target.AllProvisioning), func(ctx SpecContext) {
			s := newSite(ctx)
			f.Inject(ctx, fault.KeepCNIAway(s.pools.Types[0].Name))
			stuck := s.start(ctx, fixtures.Linux, "linux-0", address(0))
			f.WaitUntil(ctx, target.BudgetNewNode, "a node to register", func() bool { return metrics.Count(f).Registered > 0 })

			drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
				Workload: stuck.Name, Cause: finding.OVNCNINotReady, FromPlainDump: finding.OVNCNINotReady, Also: noOther,
			}), finding.StepPlaceCNI)
			vm.WaitRunning(ctx, f, stuck)
		})
})

// All of these show as a VMI that stays in Scheduling.
var _ = Describe("lookalikes:", drills, withVMs, func() {
	const conflict, tsc = finding.OVNAddressConflict, finding.TSCFrequencyUnavailable
	var s site
	rulesOut := func(cause finding.Cause) OmegaMatcher {
		return HaveField("RuledOut", ContainElement(HaveField("Cause", cause)))
	}

	// There is one node, which is full, and whose VM holds the first address.
	JustBeforeEach(func(ctx SpecContext) {
		s = newSite(ctx)
		holder := vm.WaitRunning(ctx, f, s.start(ctx, fixtures.Linux, "holder", address(0)))
		nodepool.Fill(ctx, f, s.pools, holder.Status.NodeName)
	})

	It("A conflict is not blamed on Karpenter, which is launching a node for the VM [drill-conflict-while-launching]",
		func(ctx SpecContext) {
			second := s.start(ctx, fixtures.Linux, "second", address(0))
			vm.WaitEvent(ctx, f, second, "Nominated")

			By("asking the classifier while the node is on its way")
			Expect(f.Diagnose(ctx)).To(HaveExactElements(And(HaveField("Cause", conflict), rulesOut(tsc))),
				"The conflict is not the only finding, or Karpenter is not ruled out.")
			found := expectOnly(ctx, second, conflict)
			Expect(found).To(rulesOut(tsc), "Karpenter is not ruled out.")

			drill.Remedy(ctx, f, found, finding.StepChangeAddress)
			vm.WaitRunning(ctx, f, second)
		})

	Context("with a TSC stall", Needs(WindowsPreference), Changes(target.KubeVirtSettings), func() {
		BeforeEach(func(ctx SpecContext) { vm.UnpinFrequency(ctx, f) })

		startTied := func(ctx context.Context, address string) *virtv1.VirtualMachine {
			GinkgoHelper()
			tied := s.start(ctx, fixtures.Windows, "windows-0", address)
			vm.Launcher(ctx, f, tied)
			vm.RequireFrequency(f, kube.NeedsTSCFrequency(&vm.Instance(ctx, f, tied.Name).Spec))
			return tied
		}

		It("A TSC stall is not blamed on kube-ovn for a conflict that is over [drill-tsc-after-old-conflict]",
			func(ctx SpecContext) {
				f.Inject(ctx, fault.StaleAddress(s.subnet, address(1), "departed"))
				tied := startTied(ctx, address(1))
				vm.WaitEvent(ctx, f, tied, noAddress)
				for _, found := range f.Diagnose(ctx) {
					if found.Cause == conflict {
						drill.Remedy(ctx, f, found, finding.StepDeleteAddress)
					}
				}
				stall := drill.Stall{Workload: tied.Name, Budget: target.BudgetNewNode, Cause: tsc, Also: noOther}
				found := drill.ExpectStall(ctx, f, stall)
				Expect(found).To(rulesOut(conflict), "kube-ovn is not ruled out.")

				drill.Remedy(ctx, f, found, finding.StepCompanionPool)
				vm.WaitRunning(ctx, f, tied)
			})

		DescribeTable("and a conflict", func(ctx SpecContext, onOnePod bool) {
			var tied, conflicting *virtv1.VirtualMachine
			if onOnePod {
				tied = startTied(ctx, address(0))
				conflicting = tied
			} else {
				// Its node has to be full too, or the Windows VM would go there.
				conflicting = s.start(ctx, fixtures.Linux, "second", address(0))
				vm.WaitEvent(ctx, f, conflicting, noSandbox)
				nodepool.Fill(ctx, f, s.pools, vm.Launcher(ctx, f, conflicting).Spec.NodeName)
				tied = startTied(ctx, address(1))
			}
			drill.ExpectStall(ctx, f, drill.Stall{
				Workload: tied.Name, Budget: target.BudgetNewNode, Cause: tsc, Also: []finding.Cause{conflict},
			})
			findings := drill.Findings(f)
			Expect(findings[1].Subject.Name).To(Equal(conflicting.Name), "The conflict is blamed on another VM.")

			drill.Remedy(ctx, f, findings[0], finding.StepCompanionPool)
			drill.Remedy(ctx, f, findings[1], finding.StepChangeAddress)
			waitRunning(ctx, tied, conflicting)
		},
			Entry("A TSC stall and a conflict in one lab are two findings [drill-both-in-one-lab]", false),
			Entry("A TSC stall and a conflict on one pod are two findings [drill-both-on-one-pod]", true),
		)
	})
})

// These need neither Karpenter nor KubeVirt, so that they can run against a real kube-ovn on kind.
var _ = Describe("pods:", drills, func() {
	var placement fixtures.Placement

	BeforeEach(func(ctx SpecContext) {
		if placement = (fixtures.Placement{}); f.Has(Karpenter) {
			placement = nodepool.Copy(ctx, f, 2).Placement
		}
	})

	start := func(ctx context.Context, name string, annotations map[string]string) {
		GinkgoHelper()
		By("starting pod " + name)
		deployment := fixtures.Deployment(name, 1, placement)
		deployment.Spec.Template.Annotations = annotations
		f.Create(ctx, deployment)
	}
	expectStuck := func(ctx context.Context, name string, cause finding.Cause) finding.Finding {
		GinkgoHelper()
		return drill.ExpectStall(ctx, f, drill.Stall{
			Workload: workload.WaitEvent(ctx, f, name, noSandbox).Name, Budget: target.BudgetNoAddress,
			Cause: cause, Also: noOther, Over: func() bool {
				pods := workload.Replicas(ctx, f, name)
				return len(pods) > 0 && pods[0].Status.Phase == corev1.PodRunning
			},
		})
	}
	key := kubeovn.Default.Key

	It("A stale IP object keeps its address from a pod [drill-pod-stale-address]", func(ctx SpecContext) {
		subnet := emptyLab.Subnets(f.Namespace())[0]
		ovn.CreateSubnet(ctx, f, subnet)
		f.Inject(ctx, fault.StalePodAddress(subnet.Name, address(0), "departed"))
		start(ctx, "heir", map[string]string{key(kubeovn.Switch): subnet.Name, key(kubeovn.Address): address(0)})
		found := expectStuck(ctx, "heir", finding.OVNAddressConflict)
		expectHolder(found, "departed", "is gone")

		drill.Remedy(ctx, f, found, finding.StepDeleteAddress)
		workload.WaitReplica(ctx, f, "heir", nil, target.BudgetVMOnExistingNode)
	})

	It("A full subnet holds a pod back [drill-pod-subnet-full]", func(ctx SpecContext) {
		subnet := createTinySubnet(ctx)
		start(ctx, "first", nil)
		first := workload.WaitReplica(ctx, f, "first", nil, target.BudgetNewNode)
		f.Premise(first.Annotations[key(kubeovn.Switch)] == subnet, "the pod takes its address from the namespace's subnet")
		start(ctx, "second", nil)

		drill.Remedy(ctx, f, expectStuck(ctx, "second", finding.OVNSubnetExhausted), finding.StepWidenSubnet)
		workload.WaitReplica(ctx, f, "second", nil, target.BudgetVMOnExistingNode)
	})
})

var noOther = []finding.Cause{}

// expectOnly waits until the VM has a node and no network, and expects one finding.
func expectOnly(ctx context.Context, stuck *virtv1.VirtualMachine, cause finding.Cause) finding.Finding {
	GinkgoHelper()
	vm.WaitEvent(ctx, f, stuck, noSandbox)
	stall := drill.Stall{Workload: stuck.Name, Budget: target.BudgetNoAddress, Cause: cause, Also: noOther}
	return drill.ExpectStall(ctx, f, stall)
}

func expectHolder(found finding.Finding, holder, state string) {
	GinkgoHelper()
	for _, fact := range []string{address(0), f.Namespace() + "/" + holder, state} {
		Expect(found.Summary).To(ContainSubstring(fact), "The finding does not name the address, its holder and its state.")
	}
}

func createTinySubnet(ctx context.Context) (name string) {
	GinkgoHelper()
	By("giving the namespace a subnet with one address")
	ovn.RequireUnused(ctx, f, emptyLab.Subnets(f.Namespace())[0]) // The remedy widens the subnet within this one.
	subnet := emptyLab.TinySubnet(f.Namespace())
	subnet.Spec.Namespaces = []string{f.Namespace()}
	ovn.CreateSubnet(ctx, f, subnet)
	return subnet.Name
}
