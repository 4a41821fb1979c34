package nodepool

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	virtv1 "kubevirt.io/api/core/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/internal/guard"
)

// Plan is what a run would do with the owner's pools.
type Plan struct {
	// Digest covers the owner's pools, node classes and overlays, and KubeVirt's settings and preferences.
	Digest string
	Copies []PoolCopy
	// HourlyPrice is that of the dearest type that a copy allows.
	HourlyPrice float64
}

// PoolCopy is how a spec's copy of a pool differs from it, as a merge patch in YAML.
type PoolCopy struct{ Source, Differences string }

// Preview changes nothing. Its error has every reason for which the pools cannot be copied.
func Preview(ctx context.Context, f *framework.Framework) (preview Plan, err error) {
	var refusals []error
	if end := f.Try(func() { preview = previewInto(ctx, f, Pools{refusals: &refusals}) }); !end.Passed() {
		reason := strings.TrimSuffix(strings.TrimPrefix(end.Reason, "Refused: "), ".")
		refusals = append(refusals, errors.New(reason))
	}
	return preview, errors.Join(refusals...)
}

func previewInto(ctx context.Context, f *framework.Framework, into Pools) (preview Plan) {
	digest := sha256.New()
	configuration := json.NewEncoder(digest)
	copies, renamed := planCopies(ctx, f, into, f.Session.Limits.Caps.Nodes)
	for _, source := range ownersPools(ctx, f) {
		f.Must(configuration.Encode(source.Spec), "read NodePool "+source.Name)
		differences := "It is not copied, since each of its types could change the TSC frequency.\n"
		for _, copied := range copies.Items {
			if copied.Name == renamed[source.Name] {
				differences = compare(f, source, copied)
				preview.HourlyPrice = max(preview.HourlyPrice, guard.MaxPrice(planned(copied)))
			}
		}
		preview.Copies = append(preview.Copies, PoolCopy{source.Name, differences})
	}
	var overlays karpv1alpha1.NodeOverlayList
	var settings virtv1.KubeVirtList
	var preferences instancetypev1.VirtualMachineClusterPreferenceList
	classes := &unstructured.UnstructuredList{}
	classRef := ownersPools(ctx, f)[0].Spec.Template.Spec.NodeClassRef
	if mapping, err := f.Client().RESTMapper().RESTMapping(classRef.GroupKind()); err == nil {
		classes.SetGroupVersionKind(mapping.GroupVersionKind)
		f.Must(f.Client().List(ctx, classes), "list the node classes")
	}
	// The API server lists by name, and the cache in any order.
	for _, list := range []client.ObjectList{&overlays, &settings, &preferences} {
		if err := f.Client().List(ctx, list); !meta.IsNoMatchError(err) {
			f.Must(err, "read the cluster's configuration")
		}
	}
	for _, class := range classes.Items {
		f.Must(configuration.Encode(class.Object["spec"]), "read node class "+class.GetName())
	}
	for _, preference := range preferences.Items {
		f.Must(configuration.Encode(preference.Spec), "read preference "+preference.Name)
	}
	for _, overlay := range overlays.Items {
		f.Must(configuration.Encode(overlay.Spec), "read NodeOverlay "+overlay.Name)
	}
	for _, kubeVirt := range settings.Items {
		f.Must(configuration.Encode(kubeVirt.Spec), "read KubeVirt's settings")
	}
	preview.Digest = fmt.Sprintf("sha256:%x", digest.Sum(nil))
	return preview
}

func compare(f *framework.Framework, source, copied *karpv1.NodePool) string {
	before, after := &karpv1.NodePool{Spec: source.Spec}, copied.DeepCopy()
	before.Name, before.Labels, before.Annotations = source.Name, source.Labels, source.Annotations
	after.Labels = f.State.Labels()
	patch, err := client.MergeFrom(before).Data(after)
	if err == nil {
		patch, err = yaml.JSONToYAML(patch)
	}
	f.Must(err, "compare NodePool "+source.Name+" with its copy")
	return string(patch)
}
