package evidence

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	virtv1 "kubevirt.io/api/core/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/message"
)

// A kind says how objects of one kind are found, decoded and stored.
type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
	// goType is a pointer to the objects' struct, and field is the index of their list in a Snapshot.
	goType reflect.Type
	field  int
}

const (
	clusterScoped = false
	namespaced    = true
)

// kindIn describes the kind that has the name of its Go type.
func kindIn[O Object](apiVersion string, scope bool) *kind {
	k := &kind{namespaced: scope, goType: reflect.TypeFor[O]()}
	k.GroupVersionKind = schema.FromAPIVersionAndKind(apiVersion, "")
	k.field = slices.IndexFunc(reflect.VisibleFields(reflect.TypeFor[Snapshot]()), func(f reflect.StructField) bool {
		return f.Type == reflect.TypeFor[[]O]()
	})
	return k.named(k.goType.Elem().Name(), strings.ToLower(k.goType.Elem().Name())+"s")
}

func (k *kind) named(name, resource string) *kind {
	k.Kind, k.resource = name, resource
	return k
}

func (k *kind) newObject() Object { return reflect.New(k.goType.Elem()).Interface().(Object) }

func (k *kind) list(s *Snapshot) reflect.Value { return reflect.ValueOf(s).Elem().Field(k.field) }

// holds is for an object of the kind's Go type, which may serve several kinds.
func (k *kind) holds(object Object) bool { return KindOf(object) == k.Kind || k.Kind == vmType.Kind }

// store replaces the object at an index, or appends it when that is negative. It returns the index.
func (k *kind) store(s *Snapshot, object Object, index int) int {
	list := k.list(s)
	if index < 0 {
		list.Set(reflect.Append(list, reflect.ValueOf(object)))
		return list.Len() - 1
	}
	list.Index(index).Set(reflect.ValueOf(object))
	return index
}

// kinds has an entry for each list of objects in a Snapshot. The node classes of all clouds share one.
var kinds = sync.OnceValue(func() []*kind {
	const virt, instancetype = "kubevirt.io/v1", "instancetype.kubevirt.io/v1beta1"
	const cdi, storage = "cdi.kubevirt.io/v1beta1", "storage.k8s.io/v1"
	return []*kind{
		kindIn[*corev1.Node]("v1", clusterScoped),
		kindIn[*corev1.Pod]("v1", namespaced),
		kindIn[*corev1.Event]("v1", namespaced),
		kindIn[*corev1.PersistentVolume]("v1", clusterScoped),
		kindIn[*corev1.PersistentVolumeClaim]("v1", namespaced),
		kindIn[*appsv1.Deployment]("apps/v1", namespaced),
		kindIn[*appsv1.DaemonSet]("apps/v1", namespaced),
		kindIn[*policyv1.PodDisruptionBudget]("policy/v1", namespaced),
		kindIn[*karpv1.NodePool]("karpenter.sh/v1", clusterScoped),
		kindIn[*karpv1.NodeClaim]("karpenter.sh/v1", clusterScoped),
		kindIn[*karpv1alpha1.NodeOverlay]("karpenter.sh/v1alpha1", clusterScoped),
		kindIn[*NodeClass]("karpenter.k8s.aws/v1", clusterScoped).named("EC2NodeClass", "ec2nodeclasses"),
		kindIn[*NodeClass]("karpenter.azure.com/v1beta1", clusterScoped).named("AKSNodeClass", "aksnodeclasses"),
		kindIn[*virtv1.KubeVirt](virt, namespaced),
		kindIn[*virtv1.VirtualMachine](virt, namespaced),
		kindIn[*virtv1.VirtualMachineInstance](virt, namespaced),
		kindIn[*instancetypev1.VirtualMachinePreference](instancetype, namespaced),
		kindIn[*instancetypev1.VirtualMachineClusterPreference](instancetype, clusterScoped),
		kindIn[*instancetypev1.VirtualMachineInstancetype](instancetype, namespaced),
		kindIn[*instancetypev1.VirtualMachineClusterInstancetype](instancetype, clusterScoped),
		kindIn[*virtv1.VirtualMachineInstanceMigration](virt, namespaced),
		kindIn[*ControllerRevision]("apps/v1", namespaced),
		kindIn[*corev1.ResourceQuota]("v1", namespaced),
		kindIn[*DataVolume](cdi, namespaced),
		kindIn[*cdiv1.DataSource](cdi, namespaced),
		kindIn[*cdiv1.StorageProfile](cdi, clusterScoped),
		kindIn[*CDI](cdi, clusterScoped),
		kindIn[*StorageClass](storage, clusterScoped).named("StorageClass", "storageclasses"),
		kindIn[*VolumeAttachment](storage, clusterScoped),
		kindIn[*storagev1.CSINode](storage, clusterScoped),
		kindIn[*NetworkAttachment]("k8s.cni.cncf.io/v1", namespaced).
			named("NetworkAttachmentDefinition", "network-attachment-definitions"),
		kindIn[*Subnet]("kubeovn.io/v1", clusterScoped),
		kindIn[*IP]("kubeovn.io/v1", clusterScoped),
	}
})

// findKind goes by group and name; versions differ too little to matter. A cut paste may lack the apiVersion.
func findKind(meta metav1.TypeMeta) *kind {
	for _, k := range kinds() {
		if k.Kind == meta.Kind && (meta.APIVersion == "" || k.Group == meta.GroupVersionKind().Group) {
			return k
		}
	}
	return nil
}

// spells overlooks case, look-alike letters and a full stop.
func spells(written, kind string) bool {
	return strings.EqualFold(kind, strings.Trim(norm.NFKC.String(written), ". "))
}

// intendedKind is the kind of which another is a misspelling, or empty.
func intendedKind(meta metav1.TypeMeta) string {
	group := meta.GroupVersionKind().Group
	for _, k := range kinds() {
		if k.Group == group && k.Kind != meta.Kind && spells(meta.Kind, k.Kind) {
			return k.Kind
		}
	}
	for made := range makers {
		if made.Group == group && group != "" && made.Kind != meta.Kind && spells(meta.Kind, made.Kind) {
			return made.Kind
		}
	}
	return ""
}

// decodeObject returns nil for a kind that no rule reads.
func decodeObject(meta metav1.TypeMeta, raw []byte) (object Object, err error) {
	if decode := ownDecoders[meta.GroupVersionKind().GroupKind()]; decode != nil {
		object, err = decode(raw)
	} else if k := findKind(meta); k != nil {
		object = k.newObject()
		err = json.Unmarshal(raw, object)
	} else {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", meta.Kind, strings.TrimPrefix(err.Error(), "json: "))
	}
	if KindOf(object) == "" {
		object.GetObjectKind().SetGroupVersionKind(meta.GroupVersionKind())
	}
	return object, nil
}

// Add puts objects into the snapshot, in the place of any that have the same name, and strips
// their secrets. It ignores kinds that no rule reads.
func (s *Snapshot) Add(objects ...Object) {
	for _, object := range objects {
		s.addAt(object, Position{})
	}
}

// kindFor goes by the Go type, so that an object need not name its kind. It is nil if no rule reads it.
func kindFor(object Object) *kind {
	for _, k := range kinds() {
		if k.goType == reflect.TypeOf(object) && (KindOf(object) == "" || k.holds(object)) {
			return k
		}
	}
	return nil
}

func (s *Snapshot) addAt(object Object, position Position) {
	k := kindFor(object)
	if k == nil {
		return
	}
	if object.GetObjectKind().GroupVersionKind().Version == "" {
		object.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	}
	redact(object)
	s.put(k, object, position)
}

// put is for an object that has lost its secrets.
func (s *Snapshot) put(k *kind, object Object, position Position) {
	if isOwnEvent(object) {
		return
	}
	if s.entries == nil {
		s.entries = map[finding.Subject]entry{}
	}
	existing, replaces := s.entries[SubjectOf(object)]
	if !replaces || object.GetName() == "" {
		existing.index = -1
	}
	s.entries[SubjectOf(object)] = entry{index: k.store(s, object, existing.index), position: position}
}

// isOwnEvent keeps a diagnosis from becoming evidence for the next.
func isOwnEvent(object Object) bool {
	event, ok := object.(*corev1.Event)
	return ok && event.Reason == message.ReasonDiagnosis
}
