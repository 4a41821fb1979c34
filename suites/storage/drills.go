package storage

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/disk"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/kube"
)

// expectStall waits for a VM's fault to show as a warning, and then for the classifier to name it and nothing else.
func expectStall(ctx context.Context, machine metav1.Object, warning string, cause finding.Cause) finding.Finding {
	GinkgoHelper()
	drill.WaitWarning(ctx, f, target.BudgetNewNode, warning)
	return drill.ExpectStall(ctx, f, drill.Stall{Workload: machine.GetName(), Cause: cause, Also: []finding.Cause{}})
}

var _ = Describe("stuck disks:", Label("storage", "drill"), Needs(Karpenter, KubeVirt, NodeOverlays, DataVolumes),
	func() {
		const name = "linux-0"
		var pools nodepool.Pools
		BeforeEach(func(ctx SpecContext) { pools = nodepool.ForVMs(ctx, f) })
		start := func(ctx context.Context, options ...fixtures.DiskOption) *virtv1.VirtualMachine {
			return vm.Start(ctx, f, withDisk(ctx, fixtures.Linux, name, pools.Placement, options...))
		}

		It("A disk whose source has a wrong host is never filled [drill-disk-import-failed]", func(ctx SpecContext) {
			const wrong = "images.invalid/linux"
			url := ""
			machine := start(ctx, func(mistyped *cdiv1.DataVolume) {
				// Only the URL is wrong. The disk has the login that the right one needs.
				mistyped.Namespace = f.Namespace()
				f.Must(f.Session.Limits.Mirror().Supply(ctx, f.Client(), mistyped), "give the disk its login")
				if mistyped.Namespace = ""; mistyped.Spec.Source.HTTP != nil {
					url, mistyped.Spec.Source.HTTP.URL = mistyped.Spec.Source.HTTP.URL, "https://"+wrong
				} else {
					url, mistyped.Spec.Source.Registry.URL = *mistyped.Spec.Source.Registry.URL, new("docker://"+wrong)
				}
			})
			found := expectStall(ctx, machine, "ErrImportFailed", finding.DiskImportFailed)
			drill.Remedy(ctx, f, drill.Given(found, "NEW_URL", url), finding.StepRemakeDisk)
			settle(ctx, machine)
		})

		It("A disk that is smaller than its image is never filled [drill-disk-too-small]", func(ctx SpecContext) {
			// CDI would round a size under `storage` up to the least that the driver offers.
			machine := start(ctx, fixtures.OfSize(resource.MustParse("16Mi")), func(tiny *cdiv1.DataVolume) {
				storage := tiny.Spec.Storage
				tiny.Spec.Storage, tiny.Spec.PVC = nil, &corev1.PersistentVolumeClaimSpec{
					AccessModes: storage.AccessModes, Resources: storage.Resources, StorageClassName: storage.StorageClassName,
				}
			})
			drill.Remedy(ctx, f, expectStall(ctx, machine, "ErrImportFailed", finding.DiskTooSmall), finding.StepRemakeDisk)
			settle(ctx, machine)
		})

		It("A clone of a claim that does not exist never begins [drill-disk-clone-failed]", placesWorkers,
			func(ctx SpecContext) {
				disk.ConfineWorkers(ctx, f, pools.Placement)
				disk.Fill(ctx, f, disk.New(ctx, f, fixtures.Linux, "golden"))
				machine := start(ctx, fixtures.FromClaim(f.Namespace(), "glden"))
				found := expectStall(ctx, machine, "CloneWithoutSource", finding.DiskCloneFailed)
				drill.Remedy(ctx, f, drill.Given(found, "SOURCE_CLAIM", "golden"), finding.StepRemakeDisk)
				settle(ctx, machine)
			})

		It("A disk gets no claim while its StorageProfile has no access mode for it [drill-storage-profile]",
			func(ctx SpecContext) {
				By("making a class whose profile knows only block volumes, as that of EBS does")
				class := disk.CopyClass(ctx, f)
				Patch(ctx, f, &cdiv1.StorageProfile{ObjectMeta: metav1.ObjectMeta{Name: class.Name}},
					`{"spec":{"claimPropertySets":[{"accessModes":["ReadWriteOnce"],"volumeMode":"Block"}]}}`)
				disk.WaitProfile(ctx, f, class, func(known cdiv1.StorageProfileStatus) bool {
					return len(known.ClaimPropertySets) == 1 && *known.ClaimPropertySets[0].VolumeMode == corev1.PersistentVolumeBlock
				})
				machine := start(ctx, fixtures.OfClass(class.Name), func(vague *cdiv1.DataVolume) {
					vague.Spec.Storage.AccessModes, vague.Spec.Storage.VolumeMode = nil, new(corev1.PersistentVolumeFilesystem)
				})
				found := expectStall(ctx, machine, "ErrClaimNotValid", finding.StorageProfileIncomplete)
				drill.Remedy(ctx, f, found, finding.StepSetDiskModes)
				settle(ctx, machine)
			})

		It("A disk of a class that does not exist gets no volume [drill-volume-not-provisioned]", func(ctx SpecContext) {
			machine := start(ctx, fixtures.OfClass(f.Namespace()+"-none"))
			found := expectStall(ctx, machine, "ProvisioningFailed", finding.VolumeNotProvisioned)
			drill.Remedy(ctx, f, drill.Given(found, "STORAGE_CLASS", disk.Class(ctx, f).Name), finding.StepRemakeDisk)
			settle(ctx, machine)
		})

		It("A VM that names a claim that does not exist gets no launcher [drill-claim-not-found]", func(ctx SpecContext) {
			disk.Claim(ctx, f, "data", disk.Class(ctx, f))
			machine := vm.Start(ctx, f, fixtures.LinuxVM(name, fixtures.On(pools.Placement), fixtures.WithVolume("dta")))
			found := expectStall(ctx, machine, "FailedPvcNotFound", finding.ClaimNotFound)
			drill.Remedy(ctx, f, drill.Given(found, "CLAIM_NAME", "data"), finding.StepCorrectClaim)
			vmi := vm.WaitRunning(ctx, f, machine)
			disk.ExpectHeldBy(ctx, f, disk.Volume(ctx, f, "data"), vmi)
		})

		It("A volume with a misspelt mount option holds its VM on the node [drill-volume-mount-failed]",
			func(ctx SpecContext) {
				disk.Claim(ctx, f, "data", disk.CopyClass(ctx, f, "noatiem"))
				machine := vm.Start(ctx, f, fixtures.LinuxVM(name, fixtures.On(pools.Placement), fixtures.WithVolume("data")))
				found := expectStall(ctx, machine, "FailedMount", finding.VolumeMountFailed)
				volume, stuck := disk.Volume(ctx, f, "data"), vm.Instance(ctx, f, name)
				drill.Remedy(ctx, f, found, finding.StepDropMountOptions)
				disk.ExpectHeldBy(ctx, f, volume, vm.WaitReplaced(ctx, f, stuck, target.BudgetNewNode))
			})

		It("A VM whose pool has left the zone of its disk gets no node [drill-volume-zone-conflict]",
			func(ctx SpecContext) {
				first := settle(ctx, start(ctx))
				disk.RequireZonal(f, first.volume)
				first.stopAndRemoveNode(ctx)

				By("taking the disk's zone from the pool")
				pool := pools.Items[0]
				Edit(ctx, f, pool, func() {
					pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements,
						karpv1.NodeSelectorRequirementWithMinValues{
							Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpNotIn, Values: []string{first.zone()},
						})
				})
				vm.PowerOn(ctx, f, first.vmi)
				drill.Remedy(ctx, f, drill.Expect(ctx, f, first.vmi, finding.VolumeZoneConflict), finding.StepAllowZones)
				first.expectReturn(ctx)
			})

		It("A disk stays attached to a stopped instance after its launcher is deleted by force [drill-volume-attach-stuck]",
			Needs(AWS), func(ctx SpecContext) {
				onDemand := pools.With(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand)
				first := boot(ctx, withDisk(ctx, fixtures.Linux, name, onDemand))
				launcher := vm.Launcher(ctx, f, first.vmi)
				f.Inject(ctx, fault.ThroughEC2.Stop(first.node))
				nodepool.WaitNode(ctx, f, first.node.Name, target.BudgetRecovery, "to be marked as shut down",
					func(node *corev1.Node) bool { return kube.HasTaint(node, kube.TaintShutDown) })

				By("deleting the launcher by force")
				err := f.Client().Delete(ctx, launcher, client.GracePeriodSeconds(0))
				f.Must(client.IgnoreNotFound(err), "delete the launcher")
				found := expectStall(ctx, first.vmi, "FailedAttachVolume", finding.VolumeAttachStuck)
				drill.Remedy(ctx, f, found, finding.StepOutOfService)
				// Kubernetes would let go by itself, but only after six minutes.
				vm.WaitReplaced(ctx, f, first.vmi, target.BudgetController)
				first.expectReturn(ctx)
			})

		It("An importer that Karpenter cannot place is a scheduling cause [drill-importer-unschedulable]", placesWorkers,
			func(ctx SpecContext) {
				By("sending CDI's pods to the VMs' pool without its toleration")
				disk.ConfineWorkers(ctx, f, fixtures.Placement{Selector: pools.Selector})
				machine := start(ctx, fixtures.Annotated(kube.AnnotationUsePopulator, "false"))
				found := expectStall(ctx, machine, corev1.PodReasonUnschedulable, finding.TaintNotTolerated)
				drill.Remedy(ctx, f, found, finding.StepPlaceImporters)
				settle(ctx, machine)
			})
	})
