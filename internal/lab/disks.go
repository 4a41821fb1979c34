package lab

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/kube"
)

// ClassSettings are how a disk's own storage class differs from the cluster's.
type ClassSettings struct {
	// Zone has a claim bound there at once.
	Zone         string   `json:"zone,omitempty"`
	MountOptions []string `json:"mountOptions,omitempty"`
	// ClaimPropertySets are those of its StorageProfile.
	ClaimPropertySets []cdiv1.ClaimPropertySet `json:"claimPropertySets,omitempty"`
}

// Need is what a disk asks of a storage class.
type Need struct {
	// Name is empty for the default one.
	Name string
	// Shared is set for ReadWriteMany.
	Shared   bool
	Settings *ClassSettings
}

// Class is what a site has for a need.
type Class struct {
	Name string
	// StandsIn is set where it is not the one that was asked for, and Block where it shares only such volumes.
	StandsIn, Block bool
}

// ClaimsOf names those of a VM's volumes.
func ClaimsOf(vm *virtv1.VirtualMachine) (names []string) {
	for _, volume := range vm.Spec.Template.Spec.Volumes {
		if name := kube.ClaimOf(volume); name != nil {
			names = append(names, *name)
		}
	}
	return names
}

// DiskOf is the specification of a DataVolume, or of a VM's template for one, or nil.
func (l *Lab) DiskOf(name string) *cdiv1.DataVolumeSpec {
	if disk := Named(l.Disks, name); disk != nil {
		return &disk.Spec
	}
	for _, vm := range l.VMs {
		if template := Named(lo.ToSlicePtr(vm.Spec.DataVolumeTemplates), name); template != nil {
			return &template.Spec
		}
	}
	return nil
}

// addDisks gives a VM new disks. None is bound to, cloned from or restored from anything outside the copy.
func (c *copier) addDisks(vm *virtv1.VirtualMachine) {
	for i := range vm.Spec.DataVolumeTemplates {
		template := &vm.Spec.DataVolumeTemplates[i]
		template.Status = nil
		c.adaptDisk(&template.ObjectMeta, &template.Spec)
	}
	for _, volume := range vm.Spec.Template.Spec.Volumes {
		name := lo.FromPtr(kube.ClaimOf(volume))
		disk, claim := Named(c.original.Disks, name).DeepCopy(), Named(c.original.Claims, name).DeepCopy()
		switch {
		case name == "" || c.DiskOf(name) != nil || Named(c.Claims, name) != nil:
			continue
		case disk != nil || claim != nil:
		case c.staysAbsent(Claim, name):
			continue
		case volume.DataVolume != nil:
			disk = &cdiv1.DataVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
		default:
			claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
			claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			c.notef("Claim %v is not among the manifests, so the copy has an empty one.", name)
		}
		if disk != nil {
			c.adaptDisk(&disk.ObjectMeta, &disk.Spec)
			c.Disks = append(c.Disks, &cdiv1.DataVolume{ObjectMeta: disk.ObjectMeta, Spec: disk.Spec})
		} else {
			// Whatever filled the original, the copy of a plain claim is empty.
			c.refilled = append(c.refilled, name)
			c.adaptClaim(name, &claim.Spec)
			c.Claims = append(c.Claims,
				&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: claim.Spec})
		}
	}
}

// limitGrace is for a guest that may not boot from what stands in for its disk, and so may ignore a shutdown.
func (c *copier) limitGrace(vm *virtv1.VirtualMachine) {
	spec, usual := &vm.Spec.Template.Spec, virtv1.DefaultGracePeriodSeconds
	longer := lo.FromPtr(spec.TerminationGracePeriodSeconds) > usual ||
		(spec.TerminationGracePeriodSeconds == nil && vm.Spec.Preference != nil)
	if longer && slices.ContainsFunc(spec.Volumes, func(volume virtv1.Volume) bool {
		return slices.Contains(c.refilled, lo.FromPtr(kube.ClaimOf(volume)))
	}) {
		spec.TerminationGracePeriodSeconds = &usual
		c.notef("VM %v has %v seconds to shut down, since it may not boot without its own disk.", vm.Name, usual)
	}
}

func (c *copier) adaptDisk(meta *metav1.ObjectMeta, spec *cdiv1.DataVolumeSpec) {
	name := meta.Name
	// With these, CDI's pods go through the scheduler, to anybody's nodes.
	kept := lo.PickByKeys(meta.Annotations, []string{kube.AnnotationBindAtOnce, kube.AnnotationUsePopulator})
	if len(kept) > 0 && !c.site.PlacesImporters {
		kept = nil
		c.notef("Disk %v is filled when its VM has a node, and on that node.", name)
	}
	*meta = metav1.ObjectMeta{Name: name, Annotations: kept}
	spec.Source, spec.SourceRef, spec.PriorityClassName, spec.Checkpoints = c.sourceOf(name, spec, nil), nil, "", nil
	if spec.PVC != nil {
		c.adaptClaim(name, spec.PVC)
		return
	}
	storage := lo.FromPtr(spec.Storage)
	claim := corev1.PersistentVolumeClaimSpec{
		AccessModes: storage.AccessModes, Resources: storage.Resources, StorageClassName: storage.StorageClassName,
		VolumeMode: storage.VolumeMode,
	}
	c.adaptClaim(name, &claim)
	spec.Storage = &cdiv1.StorageSpec{
		AccessModes: claim.AccessModes, Resources: claim.Resources, StorageClassName: claim.StorageClassName,
		VolumeMode: claim.VolumeMode,
	}
}

// sourceOf keeps an import from a URL. A clone of one of the lab's own disks is filled as that is.
func (c *copier) sourceOf(name string, spec *cdiv1.DataVolumeSpec, followed []string) *cdiv1.DataVolumeSource {
	source := lo.FromPtr(spec.Source.DeepCopy())
	has := func(secret, certificates string) bool {
		return (secret == "" || Named(c.Secrets, secret) != nil) &&
			(certificates == "" || Named(c.ConfigMaps, certificates) != nil)
	}
	switch http, registry, cloned := source.HTTP, source.Registry, lo.FromPtr(source.PVC).Name; {
	case source.Blank != nil:
		return &cdiv1.DataVolumeSource{Blank: source.Blank}
	case http != nil && http.URL != "" && has(http.SecretRef, http.CertConfigMap):
		return &cdiv1.DataVolumeSource{HTTP: http}
	case registry != nil && lo.FromPtr(registry.URL) != "" &&
		has(lo.FromPtr(registry.SecretRef), lo.FromPtr(registry.CertConfigMap)):
		return &cdiv1.DataVolumeSource{Registry: registry}
	case cloned == "" || Named(c.original.Claims, cloned) != nil || slices.Contains(followed, cloned):
	case c.original.DiskOf(cloned) != nil:
		c.notef("Disk %v is not cloned from %v, but filled as that is.", name, cloned)
		return c.sourceOf(name, c.original.DiskOf(cloned), append(followed, cloned))
	case c.staysAbsent(Claim, cloned):
		return &cdiv1.DataVolumeSource{PVC: &cdiv1.DataVolumeSourcePVC{Namespace: c.site.Namespace, Name: cloned}}
	}
	c.refilled = append(c.refilled, name)
	c.notef("Disk %v has the guests' image, since a copy may not or cannot read its source.", name)
	return fixtures.Disk(name, fixtures.FromImage(c.site.Image)).Spec.Source
}

func (c *copier) adaptClaim(name string, spec *corev1.PersistentVolumeClaimSpec) {
	if spec.VolumeName != "" || spec.Selector != nil || spec.DataSource != nil || spec.DataSourceRef != nil {
		c.notef("Claim %v gets a new volume, and not the one that it names.", name)
	}
	*spec = corev1.PersistentVolumeClaimSpec{
		AccessModes: spec.AccessModes, Resources: spec.Resources, StorageClassName: spec.StorageClassName,
		VolumeMode: spec.VolumeMode,
	}
	if spec.Resources.Requests.Storage().IsZero() {
		size := cmp.Or(c.site.Size, new(resource.MustParse("1Gi")))
		spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *size}
	}
	need := Need{Name: lo.FromPtr(spec.StorageClassName), Shared: slices.Contains(spec.AccessModes, corev1.ReadWriteMany)}
	if settings, given := c.site.Disks[name]; given {
		settings.Zone = c.site.Zones.Of(settings.Zone)
		need.Settings = &settings
	} else if need.Name != "" && c.staysAbsent(StorageClass, need.Name) {
		spec.StorageClassName = new(c.site.Namespace + "-absent")
		return
	}
	class := c.site.Class(need)
	if spec.StorageClassName = &class.Name; class.StandsIn && need.Settings == nil {
		c.notef("Disk %v does not have its storage class, %v, but %v.", name, cmp.Or(need.Name, "the default one"),
			lo.Ternary(class.Block, "one of block volumes that a zone's nodes can share", class.Name))
		// The other class's profile may have no access mode for this volume mode.
		spec.AccessModes = lo.CoalesceSliceOrEmpty(spec.AccessModes, fixtures.Volume(name).Spec.AccessModes)
	}
	if class.Block {
		spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
}
