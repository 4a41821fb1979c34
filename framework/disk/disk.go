// Package disk gives a spec's VMs disks that CDI fills, and follows their volumes.
package disk

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/onsi/ginkgo/v2"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// New builds a DataVolume with the owner's class, size and image for a kind of guest.
func New(
	ctx context.Context, f *framework.Framework, guest fixtures.Guest, name string, options ...fixtures.DiskOption,
) *cdiv1.DataVolume {
	limits := f.Session.Limits
	image := limits.Images.OfGuest(guest.ID == fixtures.Windows.ID)
	own := []fixtures.DiskOption{
		fixtures.OfClass(Class(ctx, f).Name), fixtures.FromImage(cmp.Or(limits.Disks.Source, image)),
	}
	if limits.Disks.Size != nil {
		own = append(own, fixtures.OfSize(*limits.Disks.Size))
	}
	return fixtures.Disk(name, append(own, options...)...)
}

// Claim makes a small claim of a class.
func Claim(ctx context.Context, f *framework.Framework, name string, class *storagev1.StorageClass) {
	claim := fixtures.Volume(name)
	claim.Spec.StorageClassName = &class.Name
	f.Create(ctx, claim)
}

// Fill has CDI fill a disk that no VM waits for. Its importer needs ConfineWorkers.
func Fill(ctx context.Context, f *framework.Framework, disk *cdiv1.DataVolume) {
	ginkgo.By("filling disk " + disk.Name)
	fixtures.Annotated(kube.AnnotationBindAtOnce, "true")(disk)
	f.Create(ctx, disk)
	WaitFilled(ctx, f, disk.Name)
}

// WaitFilled returns the volume of a DataVolume once that has succeeded.
func WaitFilled(ctx context.Context, f *framework.Framework, name string) *corev1.PersistentVolume {
	f.WaitUntil(ctx, target.BudgetNewNode, "DataVolume "+name+" to succeed", func() bool {
		disk := framework.Cached[cdiv1.DataVolume](ctx, f, f.Namespace(), name)
		return disk != nil && disk.Status.Phase == cdiv1.Succeeded
	})
	return Volume(ctx, f, name)
}

// Volume waits for the one that a claim is bound to.
func Volume(ctx context.Context, f *framework.Framework, name string) (bound *corev1.PersistentVolume) {
	f.WaitUntil(ctx, target.BudgetController, "claim "+name+" to be bound", func() bool {
		if claim := framework.Cached[corev1.PersistentVolumeClaim](ctx, f, f.Namespace(), name); claim != nil {
			bound = framework.Cached[corev1.PersistentVolume](ctx, f, "", claim.Spec.VolumeName)
		}
		return bound != nil
	})
	return bound
}

// RequireZonal makes the spec inapplicable if a volume can be used anywhere.
func RequireZonal(f *framework.Framework, bound *corev1.PersistentVolume) {
	if bound.Spec.NodeAffinity == nil {
		f.Inapplicable("The volumes of class " + bound.Spec.StorageClassName + " are tied to no zone.")
	}
}

// Attachments lists those that pass a test.
func Attachments(
	ctx context.Context, f *framework.Framework, wanted func(volume, node string) bool,
) []storagev1.VolumeAttachment {
	all := framework.Listed(ctx, f, &storagev1.VolumeAttachmentList{}).Items
	return slices.DeleteFunc(all, func(a storagev1.VolumeAttachment) bool {
		return !wanted(lo.FromPtr(a.Spec.Source.PersistentVolumeName), a.Spec.NodeName)
	})
}

// WaitDetached waits until a node has let go of a volume.
func WaitDetached(ctx context.Context, f *framework.Framework, bound *corev1.PersistentVolume, from string) {
	f.WaitUntil(ctx, target.BudgetDetach, "volume "+bound.Name+" to detach from node "+from, func() bool {
		return len(Attachments(ctx, f, func(volume, node string) bool { return volume == bound.Name && node == from })) == 0
	})
}

// ExpectHeldBy fails the spec unless a volume is still an instance's, is in its node's zone, and is attached there
// and nowhere else.
func ExpectHeldBy(
	ctx context.Context, f *framework.Framework, bound *corev1.PersistentVolume, vmi *virtv1.VirtualMachineInstance,
) {
	node := lo.FromPtr(framework.Cached[corev1.Node](ctx, f, "", vmi.Status.NodeName))
	if now := Volume(ctx, f, bound.Spec.ClaimRef.Name); now.UID != bound.UID {
		f.Fail(fmt.Sprintf("VM %s has the volume %s in the place of %s.", vmi.Name, now.Name, bound.Name))
	} else if volume.CheckNodeAffinity(bound, node.Labels) != nil {
		f.Fail(fmt.Sprintf("VM %s runs in %s, and its volume %s is elsewhere.",
			vmi.Name, node.Labels[corev1.LabelTopologyZone], bound.Name))
	}
	if !lo.FromPtr(driverOf(ctx, f, Class(ctx, f)).Spec.AttachRequired) {
		f.NotChecked("that the volume is attached to the VM's node alone", "its driver attaches nothing")
		return
	}
	f.WaitUntil(ctx, target.BudgetController, "volume "+bound.Name+" to be attached to "+node.Name+" alone", func() bool {
		all := Attachments(ctx, f, func(volume, _ string) bool { return volume == bound.Name })
		return len(all) == 1 && all[0].Spec.NodeName == node.Name && all[0].Status.Attached
	})
}

// Volumes lists those that were made for the spec's claims.
func Volumes(ctx context.Context, f *framework.Framework) []corev1.PersistentVolume {
	all := framework.Listed(ctx, f, &corev1.PersistentVolumeList{}).Items
	return slices.DeleteFunc(all, func(one corev1.PersistentVolume) bool {
		return !kube.OfSpec(lo.FromPtr(one.Spec.ClaimRef).Namespace, f.Namespace())
	})
}

// WaitNone waits until the spec has no DataVolume, claim or volume but those that their class retains.
func WaitNone(ctx context.Context, f *framework.Framework) {
	left := func(kind client.ObjectList) bool { return framework.AnyLeft(ctx, f, kind) }
	f.WaitUntil(ctx, target.BudgetDetach, "the spec's disks and volumes to go", func() bool {
		return !left(&cdiv1.DataVolumeList{}) && !left(&corev1.PersistentVolumeClaimList{}) &&
			!slices.ContainsFunc(Volumes(ctx, f), func(one corev1.PersistentVolume) bool {
				return one.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
			})
	})
}
