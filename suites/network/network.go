// Package network holds the specs about kube-ovn's addresses, and the drills that tell its faults from Karpenter's.
package network

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/ovn"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/kube"
)

var f = New()

// The reasons of the kubelet's event and of kube-ovn's own.
const noSandbox, noAddress = "FailedCreatePodSandBox", "AcquireAddressFailed"

var _ = Describe("addresses:", Label("network", "conformance"), NeedsOf(fixtures.Windows), Needs(KubeOVN), func() {
	var (
		pools   nodepool.Pools
		options []fixtures.VMOption
		lab     fixtures.Lab
		vms     []*virtv1.VirtualMachine
		vmis    []*virtv1.VirtualMachineInstance
	)

	deploy := func(ctx context.Context, wanted fixtures.Lab) {
		GinkgoHelper()
		lab, pools = wanted, nodepool.Copy(ctx, f, 3)
		options = []fixtures.VMOption{
			fixtures.On(pools.Placement), fixtures.WithEvictionStrategy(virtv1.EvictionStrategyLiveMigrateIfPossible),
		}
		By("deploying a lab")
		vms = ovn.DeployLab(ctx, f, lab, options...)
		vmis = waitRunning(ctx, vms...)
	}
	// interfaces also checks that each guest answers, and that the fixed addresses were granted.
	interfaces := func(ctx context.Context) (all [][]ovn.Interface) {
		GinkgoHelper()
		for i, m := range vms {
			ovn.ExpectReachable(ctx, f, pools.Placement, m)
			if all = append(all, ovn.Interfaces(ctx, f, m)); i < lab.Fixed {
				Expect(all[i][0].Address).To(Equal(lab.FixedAddress(i)), "VM %s does not have its fixed address.", m.Name)
			}
			Expect(all[i]).To(HaveLen(len(lab.Subnets(f.Namespace()))), "VM %s is not on each of the lab's networks.", m.Name)
		}
		return all
	}

	Context("of a VM", Needs(Multus), func() {
		var before [][]ovn.Interface

		BeforeEach(func(ctx SpecContext) {
			// A fixed and a pooled address on the first network, and pooled ones on the second.
			deploy(ctx, fixtures.Lab{Name: "lab", Windows: 1, Linux: 1, Fixed: 1, SecondNetwork: true})
			before = interfaces(ctx)
		})

		expectKept := func(ctx context.Context) {
			GinkgoHelper()
			Expect(interfaces(ctx)).To(Equal(before), "An address or a MAC has changed.")
		}

		DescribeTable("that is stopped", func(ctx SpecContext, meanwhile ...fault.Fault) {
			for _, machine := range vms {
				vm.Stop(ctx, f, machine)
			}
			for _, planned := range meanwhile {
				f.Inject(ctx, planned)
			}
			// The newcomer would take a pooled address if that had been freed.
			By("starting a newcomer, and then the lab")
			subnet := fixtures.InSubnet(lab.Subnets(f.Namespace())[0].Name)
			vm.Run(ctx, f, fixtures.LinuxVM("newcomer", fixtures.On(pools.Placement), subnet))
			for _, machine := range vms {
				vm.PowerOn(ctx, f, machine)
			}
			waitRunning(ctx, vms...)
			expectKept(ctx)
		},
			Entry("A VM keeps its addresses and MACs while it is stopped [address-survives-stop]"),
			Entry("A stopped VM keeps its addresses and MACs when kube-ovn's controller restarts "+
				"[address-survives-controller-restart]", Changes(target.OVNWorkloads), fault.RestartAddressController()),
		)

		It("A VM keeps its addresses and MACs across a restart [address-survives-restart]", func(ctx SpecContext) {
			for _, vmi := range vmis {
				vm.Restart(ctx, f, vmi)
			}
			expectKept(ctx)
		})

		It("A VM keeps its addresses and MACs across a live migration [address-survives-migration]", func(ctx SpecContext) {
			vmi := vmis[1]
			f.Premise(kube.VMIHas(vmi, virtv1.VirtualMachineInstanceIsMigratable), "the Linux VM can migrate")
			nodepool.MigrateToNewNode(ctx, f, pools, vmi, func() { vm.Migrate(ctx, f, vmi) })
			expectKept(ctx)
		})

		It("A VM keeps its addresses and MACs when its node dies [address-survives-node-loss]",
			Needs(AWS), func(ctx SpecContext) {
				node := nodepool.Node(ctx, f, vmis[0].Status.NodeName)
				f.Inject(ctx, fault.TerminateWithoutNotice(node))
				for _, vmi := range vmis {
					if vmi.Status.NodeName == node.Name {
						vm.WaitReplaced(ctx, f, vmi, target.BudgetRecovery)
					}
				}
				expectKept(ctx)
			})
	})

	It("Deleting a lab frees its subnets and every address, those of stopped VMs too [lab-frees-everything]",
		Needs(Multus), func(ctx SpecContext) {
			deploy(ctx, fixtures.Lab{Name: "lab", Windows: 1, Linux: 3, Fixed: 2, SecondNetwork: true})
			interfaces(ctx)
			vm.Stop(ctx, f, vms[1])
			vm.Stop(ctx, f, vms[3])
			for _, s := range lab.Subnets(f.Namespace()) {
				f.Premise(len(ovn.Records(ctx, f, s.Name)) == len(vms), "each VM, stopped or not, holds an address in "+s.Name)
			}

			By("deleting the lab")
			ovn.TearDownLab(ctx, f, lab)
			ovn.ExpectLabGone(ctx, f, lab)
		})

	It("A lab that is redeployed at once gets its fixed addresses back [lab-redeployed-at-once]",
		Needs(Multus), func(ctx SpecContext) {
			deploy(ctx, fixtures.Lab{Name: "lab", Windows: 1, Linux: 3, Fixed: 3, SecondNetwork: true})

			By("redeploying it")
			vm.Redeploy(ctx, f, lab.VMs(f.Namespace(), options...)...)
			for _, vmi := range vmis {
				vm.WaitReplaced(ctx, f, vmi, target.BudgetNewNode)
			}
			interfaces(ctx)
		})

	// The framework watches every spec for an address that is held twice. This one gives it the best chance.
	It("No address is held twice while a lab replaces another on the same addresses [address-never-held-twice]",
		func(ctx SpecContext) {
			deploy(ctx, fixtures.Lab{Name: "lab", Windows: 1, Linux: 3, Fixed: 2})
			old := vms

			By("starting its successor under other names, before deleting it")
			vms = lab.VMs(f.Namespace(), options...)
			for _, next := range vms {
				next.Name = "next-" + next.Name
				vm.Start(ctx, f, next)
			}
			vm.WaitEvent(ctx, f, vms[0], noAddress)
			for _, machine := range old {
				f.Delete(ctx, machine)
			}
			waitRunning(ctx, vms...)
			var addresses []string
			for _, own := range interfaces(ctx) {
				Expect(addresses).NotTo(ContainElement(own[0].Address), "Two VMs have one address.")
				addresses = append(addresses, own[0].Address)
			}
		})
})

func waitRunning(ctx context.Context, vms ...*virtv1.VirtualMachine) (vmis []*virtv1.VirtualMachineInstance) {
	GinkgoHelper()
	for _, machine := range vms {
		vmis = append(vmis, vm.WaitRunning(ctx, f, machine))
	}
	return vmis
}
