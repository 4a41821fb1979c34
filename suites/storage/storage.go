// Package storage holds the specs about VMs' disks, and drills for disks that are never filled, bound or mounted.
package storage

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/disk"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
)

var f = New()

var (
	windows       = NeedsOf(fixtures.Windows)
	placesWorkers = Changes(target.DiskWorkers)
)

// withDisk builds a VM that boots from a disk of its own name.
func withDisk(
	ctx context.Context, guest fixtures.Guest, name string, on fixtures.Placement, options ...fixtures.DiskOption,
) *virtv1.VirtualMachine {
	return guest.New(name, fixtures.On(on), fixtures.BootingFrom(disk.New(ctx, f, guest, name, options...)))
}

// A resident is a VM that runs on its disk.
type resident struct {
	vmi    *virtv1.VirtualMachineInstance
	node   *corev1.Node
	volume *corev1.PersistentVolume
}

func (r resident) zone() string { return r.node.Labels[corev1.LabelTopologyZone] }

// settle waits for a VM of withDisk's to run, with its disk filled, in its node's zone and attached there.
func settle(ctx context.Context, machine *virtv1.VirtualMachine) resident {
	GinkgoHelper()
	By("waiting for VM " + machine.Name + " to run on its disk")
	vmi := vm.WaitRunning(ctx, f, machine)
	r := resident{vmi, nodepool.Node(ctx, f, vmi.Status.NodeName), disk.WaitFilled(ctx, f, machine.Name)}
	disk.ExpectHeldBy(ctx, f, r.volume, vmi)
	return r
}

func boot(ctx context.Context, machine *virtv1.VirtualMachine) resident {
	GinkgoHelper()
	return settle(ctx, vm.Start(ctx, f, machine))
}

// expectReturn waits for the VM's next instance, which must have the same volume on another node.
func (r resident) expectReturn(ctx context.Context) {
	GinkgoHelper()
	By("waiting for the VM to run again")
	again := vm.WaitReplaced(ctx, f, r.vmi, target.BudgetRecovery)
	Expect(again.Status.NodeName).NotTo(Equal(r.node.Name), "The VM is still on the node that went.")
	disk.ExpectHeldBy(ctx, f, r.volume, again)
}

// requireChoice makes the spec inapplicable unless the VM could be in another zone, and its volume could not.
func (r resident) requireChoice(pools nodepool.Pools) {
	if disk.RequireZonal(f, r.volume); !pools.AllowOtherThan(corev1.LabelTopologyZone, r.zone()) {
		f.Inapplicable("The pools for VMs allow only one zone.")
	}
}

// stopAndRemoveNode leaves only the VM's disk.
func (r resident) stopAndRemoveNode(ctx context.Context) {
	GinkgoHelper()
	vm.Stop(ctx, f, r.vmi)
	disk.WaitDetached(ctx, f, r.volume, r.node.Name)
	RequireNoForeignPods(ctx, f)
	f.Delete(ctx, r.node)
	nodepool.ExpectNoLeaks(ctx, f, r.node)
}

var _ = Describe("disks:", Label("storage", "conformance"), NeedsOf(fixtures.Linux), Needs(DataVolumes), func() {
	var pools nodepool.Pools
	BeforeEach(func(ctx SpecContext) {
		pools = nodepool.Copy(ctx, f, 3)
		f.Premise(len(nodepool.Claims(ctx, f)) == 0, "the pools start without nodes")
	})

	DescribeTable("first starts", func(ctx SpecContext, guest fixtures.Guest) {
		first := boot(ctx, withDisk(ctx, guest, guest.ID+"-0", pools.Placement))
		Expect(first.vmi).To(vm.BeOnNewNode(f))
		Expect(nodepool.ClaimsMade(f)).To(Equal(1), "The import took a node of its own.")
		Expect(f.Diagnose(ctx)).To(BeEmpty(), "The classifier finds fault with a VM that runs.")
	},
		Entry("A Linux VM with a disk to import starts from no nodes [linux-disk-from-no-nodes]", fixtures.Linux),
		Entry("A Windows VM with a disk to import starts from no nodes [windows-disk-from-no-nodes]",
			windows, fixtures.Windows),
	)

	It("Without a populator, a temporary launcher binds the disk, and the VM follows it [disk-first-consumer]",
		placesWorkers, func(ctx SpecContext) {
			disk.ConfineWorkers(ctx, f, pools.Placement)
			machine := vm.Start(ctx, f, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement,
				fixtures.Annotated(kube.AnnotationUsePopulator, "false")))
			Expect(vm.Launcher(ctx, f, machine).Annotations).To(HaveKey(virtv1.EphemeralProvisioningObject))
			settle(ctx, machine)
			Expect(nodepool.ClaimsMade(f)).To(Equal(1), "The VM did not run on the node that bound its disk.")
		})

	It("VMs in two zones each get their disk in the zone of their node [disk-in-zone-of-node]", func(ctx SpecContext) {
		first := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement))
		first.requireChoice(pools)
		apart := withDisk(ctx, fixtures.Linux, "linux-1", pools.Placement)
		apart.Spec.Template.Spec.Affinity = fixtures.ApartFrom(&metav1.LabelSelector{}, corev1.LabelTopologyZone)
		f.Premise(boot(ctx, apart).zone() != first.zone(), "the VMs run in different zones")
	})

	It("A VM boots from a clone of a golden image [disk-clone]", placesWorkers, func(ctx SpecContext) {
		disk.ConfineWorkers(ctx, f, pools.Placement)
		disk.Fill(ctx, f, disk.New(ctx, f, fixtures.Linux, "golden"))
		golden := &cdiv1.DataSource{ObjectMeta: metav1.ObjectMeta{Name: "latest"}}
		golden.Spec.Source.PVC = &cdiv1.DataVolumeSourcePVC{Namespace: f.Namespace(), Name: "golden"}
		f.Create(ctx, golden)

		clone := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement, fixtures.FromDataSource(golden.Name)))
		Expect(clone.volume.Name).NotTo(Equal(disk.Volume(ctx, f, "golden").Name), "The VM took the golden image itself.")
		Expect(f.Diagnose(ctx)).To(BeEmpty(), "The classifier finds fault with a VM that runs.")
	})

	It("A stopped VM whose node has gone starts again on its disk, though another zone has room [disk-stop-start]",
		func(ctx SpecContext) {
			first := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement))
			first.requireChoice(pools)
			By("making room in another zone")
			nodepool.LaunchSpare(ctx, f, pools, first.node, corev1.LabelTopologyZone)
			first.stopAndRemoveNode(ctx)
			vm.PowerOn(ctx, f, first.vmi)
			first.expectReturn(ctx)
		})

	DescribeTable("spot interruptions", Needs(SpotNotice), RestartsKarpenter, func(ctx SpecContext, guest fixtures.Guest) {
		if !pools.AllowForVMs(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot) {
			f.Inapplicable("The pools for VMs allow no spot capacity.")
		}
		first := boot(ctx, withDisk(ctx, guest, guest.ID+"-0", pools.Placement))
		outage := f.Inject(ctx, fault.SpotInterruption(first.node))
		first.expectReturn(ctx)
		metrics.Recovery(f, outage)
		nodepool.ExpectNoLeaks(ctx, f, first.node)
	},
		Entry("A Linux VM returns with its disk after a spot interruption [linux-disk-spot]", fixtures.Linux),
		Entry("A Windows VM returns with its disk after a spot interruption [windows-disk-spot]", windows, fixtures.Windows),
	)

	// Kubernetes waits six minutes for a dead node to unmount, and has no setting for that.
	It("A VM returns with its disk, unaided, after its instance dies without notice [disk-node-lost]",
		Needs(AWS), func(ctx SpecContext) {
			first := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement))
			outage := f.Inject(ctx, fault.TerminateWithoutNotice(first.node))
			vm.WaitEnded(ctx, f, first.vmi, target.BudgetRecovery)
			By("waiting for the volume to detach")
			disk.WaitDetached(ctx, f, first.volume, first.node.Name)
			first.expectReturn(ctx)
			metrics.Recovery(f, outage)
			nodepool.ExpectNoLeaks(ctx, f, first.node)
		})

	It("A VM gets a new node when the only one can take no more volumes [disk-volume-limit]", func(ctx SpecContext) {
		first := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-0", pools.Placement))
		slots, class := disk.Slots(ctx, f, first.node.Name), disk.Class(ctx, f)

		By("taking up the node's other slots")
		filler := fixtures.PausePod("filler", pools.With(corev1.LabelHostname, first.node.Name), nil)
		for i := range slots - 1 {
			name := fmt.Sprint("filler-", i)
			disk.Claim(ctx, f, name, class)
			fixtures.Mount(filler, name)
		}
		workload.Run(ctx, f, filler, target.BudgetVMOnExistingNode)

		second := boot(ctx, withDisk(ctx, fixtures.Linux, "linux-1", pools.Placement))
		Expect(second.node.Name).NotTo(Equal(first.node.Name), "The VM runs on the node that had no slot left.")
		vm.ExpectUndisturbed(ctx, f, first.vmi)
	})

	It("Tearing down a lab leaves no disk, volume or attachment [lab-leaves-no-volume]", windows, func(ctx SpecContext) {
		var lab []*virtv1.VirtualMachine
		for _, guest := range []fixtures.Guest{fixtures.Linux, fixtures.Windows} {
			lab = append(lab, vm.Start(ctx, f, withDisk(ctx, guest, guest.ID+"-0", pools.Placement)))
		}
		running, stopped := settle(ctx, lab[0]), settle(ctx, lab[1])
		vm.Stop(ctx, f, stopped.vmi)
		f.Premise(len(disk.Volumes(ctx, f)) >= len(lab), "each VM has a volume")

		By("deleting the VMs")
		vm.Delete(ctx, f, lab...)
		disk.WaitNone(ctx, f)
		for _, r := range []resident{running, stopped} {
			disk.WaitDetached(ctx, f, r.volume, r.node.Name)
		}
	})
})
