// Package nodepool gives a spec NodePools of its own, and looks after their overlays and nodes.
package nodepool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/plan"
	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/guard"
	"github.com/shakedown/shakedown/internal/kube"
)

// Pools are a spec's own NodePools. Their Placement keeps workloads on them, and their taint keeps others off.
type Pools struct {
	fixtures.Placement
	// A drill has only one.
	Items []*karpv1.NodePool
	// Types lists the known instance types that the pools allow, cheapest first within each pool.
	Types []ec2type.Type

	// forLabs is set for the owner's own workloads, which have to tolerate the owner's taints themselves.
	forLabs bool
	// refusals, if set, gathers what would otherwise end the spec at its first pool.
	refusals *[]error
}

// AllowForVMs reports whether a pool that is meant for VMs could launch a node with a label's value.
func (p Pools) AllowForVMs(key, value string) bool {
	return slices.ContainsFunc(p.Items, func(pool *karpv1.NodePool) bool {
		return MeantForVMs(pool) && planned(pool).Allows(key, value)
	})
}

// Allow reports whether every pool could launch a node with a label's value.
func (p Pools) Allow(key, value string) bool {
	return !slices.ContainsFunc(p.Items, func(pool *karpv1.NodePool) bool { return !planned(pool).Allows(key, value) })
}

// AllowOtherThan reports whether a pool that is meant for VMs allows any other value of a label.
func (p Pools) AllowOtherThan(key, value string) bool {
	only := func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{value})
	}
	return slices.ContainsFunc(p.Items, func(pool *karpv1.NodePool) bool {
		return MeantForVMs(pool) && !slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, only)
	})
}

// MeantForVMs goes by KubeVirt's label, and by metal types.
func MeantForVMs(pool *karpv1.NodePool) bool {
	return pool.Spec.Template.Labels[kube.LabelSchedulable] != "" ||
		slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
			return r.Key == kube.LabelSchedulable ||
				r.Operator == corev1.NodeSelectorOpIn && strings.Contains(strings.Join(r.Values, " "), "metal")
		})
}

func planned(pool *karpv1.NodePool) *plan.Pool { return plan.NewPool(&evidence.Snapshot{}, pool) }

// ownersPools lists the pools that could take a spec's workloads: those without taints, and those meant for VMs.
func ownersPools(ctx context.Context, f *framework.Framework) []*karpv1.NodePool {
	return poolsFor(ctx, f, false)
}

func poolsFor(ctx context.Context, f *framework.Framework, anyTaint bool) []*karpv1.NodePool {
	named, pools := f.Session.Limits.Pools, kube.Pointers(framework.Listed(ctx, f, &karpv1.NodePoolList{}).Items)
	pools = slices.DeleteFunc(pools, func(pool *karpv1.NodePool) bool {
		if named != nil {
			return !slices.Contains(named, pool.Name) || pool.Spec.Replicas != nil
		}
		reserved := slices.ContainsFunc(pool.Spec.Template.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule
		})
		return pool.Spec.Template.Labels[kube.LabelRun] != "" || pool.Spec.Replicas != nil ||
			pool.DeletionTimestamp != nil || (reserved && !anyTaint && !MeantForVMs(pool))
	})
	for _, name := range named {
		f.Premise(slices.ContainsFunc(pools, func(pool *karpv1.NodePool) bool { return pool.Name == name }),
			"the cluster has the NodePool "+name+" that the configuration names, and it is not static")
	}
	f.Premise(len(pools) > 0, "the cluster has a NodePool that could take a VM")
	slices.SortFunc(pools, func(a, b *karpv1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	return pools
}

// handedOn has the pools that the smoke specs share, by their namespace.
var handedOn = map[string]Pools{}

// Copy copies the owner's pools, and the overlays that name them. Each copy can grow to about nodeLimit nodes.
func Copy(ctx context.Context, f *framework.Framework, nodeLimit int, options ...fixtures.PoolOption) Pools {
	if kept, ok := handedOn[f.Namespace()]; ok {
		return kept
	}
	return copyPools(ctx, f, Pools{}, nodeLimit, options...)
}

func copyPools(
	ctx context.Context, f *framework.Framework, into Pools, nodeLimit int, options ...fixtures.PoolOption,
) Pools {
	copies, renamed := planCopies(ctx, f, into, nodeLimit, options...)
	for _, overlay := range framework.Listed(ctx, f, &karpv1alpha1.NodeOverlayList{}).Items {
		if copied := renamePools(&overlay, renamed); copied != nil {
			CreateOverlay(ctx, f, copied)
		}
	}
	if create(ctx, f, copies); f.State.SharesNodes() {
		handedOn[f.Namespace()] = copies
	}
	return copies
}

// planCopies makes nothing. Renamed has the name of each copy by that of its source.
func planCopies(
	ctx context.Context, f *framework.Framework, copies Pools, nodeLimit int, options ...fixtures.PoolOption,
) (_ Pools, renamed map[string]string) {
	if most := f.Session.Limits.Caps.Nodes; f.State.SharesNodes() || (most > 0 && most < nodeLimit) {
		nodeLimit = most
	}
	renamed, dropped := map[string]string{}, ""
	for _, original := range poolsFor(ctx, f, copies.forLabs && f.Session.Shared == nil) {
		// Only the spec is copied: tracking labels would make a GitOps tool prune the copy.
		pool := &karpv1.NodePool{ObjectMeta: copyOf(original.Name), Spec: *original.Spec.DeepCopy()}
		for _, option := range options {
			option(pool)
		}
		if f.State.SharesNodes() {
			pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(karpv1.Never)
		}
		if adopt(ctx, f, original, pool, &copies) {
			limitNodes(pool, nodeLimit)
			renamed[original.Name] = pool.Name
		} else if MeantForVMs(original) || dropped == "" {
			dropped = original.Name
		}
	}
	if dropped != "" && !slices.ContainsFunc(copies.Items, MeantForVMs) {
		f.Refuse(changesFrequency("each type of NodePool " + dropped))
	}
	return copies, renamed
}

// copyOf names a copy's source, so that a remedy can speak of the owner's object.
func copyOf(source string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: source, Annotations: map[string]string{kube.AnnotationCopyOf: source}}
}

func limitNodes(pool *karpv1.NodePool, nodes int) {
	limit := resource.NewQuantity(int64(nodes)*guard.MaxVCPUs(planned(pool).Offers), resource.DecimalSI)
	if own, limited := pool.Spec.Limits[corev1.ResourceCPU]; !limited || own.Cmp(*limit) > 0 {
		pool.Spec.Limits = karpv1.Limits(resources.Merge(corev1.ResourceList(pool.Spec.Limits)))
		pool.Spec.Limits[corev1.ResourceCPU] = *limit
	}
}

// Create makes a drill's pool, with the node class of the owner's unless it names one.
func Create(ctx context.Context, f *framework.Framework, pool *karpv1.NodePool) (pools Pools) {
	spec := &pool.Spec.Template.Spec
	spec.NodeClassRef = cmp.Or(spec.NodeClassRef, ownersPools(ctx, f)[0].Spec.Template.Spec.NodeClassRef)
	requireNoNesting(ctx, f, pool)
	if !adopt(ctx, f, pool.DeepCopy(), pool, &pools) {
		f.Refuse(changesFrequency("each type of NodePool " + pool.Name))
	}
	if most := f.Session.Limits.Caps.Nodes; most > 0 {
		limitNodes(pool, most)
	}
	create(ctx, f, pools)
	f.State.OwnPools = true
	return pools
}

// ForVMs makes a drill's pool for VMs and its overlay, so that the drill means the same under any setup.
func ForVMs(ctx context.Context, f *framework.Framework, options ...fixtures.PoolOption) Pools {
	CreateOverlay(ctx, f, fixtures.DeviceOverlay("devices"))
	return Create(ctx, f, fixtures.VMPool("vms", options...))
}

// ownName shortens a name that would no longer fit in a label.
func ownName(f *framework.Framework, name string) string {
	const longest, kept = 63, 16
	if room := longest - len(f.Namespace()) - 1; len(name) > room {
		name = fmt.Sprintf("%s-%08x", strings.TrimRight(name[:min(kept, room-9)], "-."), crc32.ChecksumIEEE([]byte(name)))
	}
	return f.Namespace() + "-" + name
}

func runsTaint(f *framework.Framework) corev1.Taint {
	key := cmp.Or(f.Session.Limits.TaintKey, kube.TaintCriticalAddons)
	return corev1.Taint{Key: key, Value: f.State.RunID, Effect: corev1.TaintEffectNoSchedule}
}

// adopt gives a pool the spec's name, labels and taint. It reports whether the pool may be used.
func adopt(ctx context.Context, f *framework.Framework, source, pool *karpv1.NodePool, into *Pools) bool {
	own, runs, template := f.State.Labels(), runsTaint(f), &pool.Spec.Template
	pool.Name, template.Labels = ownName(f, pool.Name), labels.Merge(template.Labels, own)
	isRuns := func(taint corev1.Taint) bool { return taint.MatchTaint(&runs) }
	// A key has only one taint for each effect. The owner's can stay only where there is nobody to keep off.
	if at := slices.IndexFunc(template.Spec.Taints, isRuns); into.forLabs && at >= 0 && f.Session.Shared == nil {
		runs = template.Spec.Taints[at]
	} else if into.forLabs && at >= 0 {
		f.NotChecked("that the labs tolerate the taint "+runs.Key+" of NodePool "+source.Name,
			"the run's has that key too; taintKey in --config gives it another")
	}
	template.Spec.Taints, into.Selector = append(slices.DeleteFunc(template.Spec.Taints, isRuns), runs), f.State.Own()
	for _, t := range template.Spec.Taints {
		toleration := corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: t.Effect}
		if !slices.Contains(into.Tolerations, toleration) {
			into.Tolerations = append(into.Tolerations, toleration)
		}
	}
	if f.Session.Shared != nil {
		if err := checkDaemons(ctx, f, source, pool); into.refusals != nil {
			*into.refusals = append(*into.refusals, err)
		} else {
			f.Refuse(err)
		}
		if !confine(ctx, f, pool) {
			return false
		}
	}
	for _, offer := range plan.NewPool(&evidence.Snapshot{NodeClasses: nestingClass(ctx, f, pool)}, pool).Offers {
		into.Types = append(into.Types, offer.Type)
	}
	into.Items = append(into.Items, pool)
	return true
}

func create(ctx context.Context, f *framework.Framework, pools Pools) {
	for _, pool := range pools.Items {
		f.Create(ctx, pool)
	}
	for _, pool := range pools.Items {
		WaitAccepted(ctx, f, pool.Name)
	}
}

// WaitAccepted returns when Karpenter has judged a new pool.
func WaitAccepted(ctx context.Context, f *framework.Framework, name string) {
	f.WaitUntil(ctx, target.BudgetController, "Karpenter to accept NodePool "+name, func() bool {
		seen := framework.Cached[karpv1.NodePool](ctx, f, "", name)
		return seen != nil && !seen.StatusConditions().Root().IsUnknown()
	})
}

// renamePools returns an overlay like one that names original pools, but naming their copies, or nil.
func renamePools(overlay *karpv1alpha1.NodeOverlay, renamed map[string]string) *karpv1alpha1.NodeOverlay {
	// An overlay that Karpenter refuses must not work for the copies either.
	if overlay.StatusConditions().Get(karpv1alpha1.ConditionTypeValidationSucceeded).IsFalse() {
		return nil
	}
	copied := &karpv1alpha1.NodeOverlay{ObjectMeta: copyOf(overlay.Name), Spec: *overlay.Spec.DeepCopy()}
	for i, r := range copied.Spec.Requirements {
		var names []string
		for _, name := range r.Values {
			if renamed[name] != "" {
				names = append(names, renamed[name])
			}
		}
		if r.Key == karpv1.NodePoolLabelKey && r.Operator == corev1.NodeSelectorOpIn && names != nil {
			copied.Spec.Requirements[i].Values = names
			return copied
		}
	}
	return nil
}

// CreateOverlay makes an overlay that selects only the spec's pools, at an unused weight.
func CreateOverlay(ctx context.Context, f *framework.Framework, overlay *karpv1alpha1.NodeOverlay) {
	var existing karpv1alpha1.NodeOverlayList
	f.Must(f.Client().List(ctx, &existing), "list NodeOverlays")
	overlay.Name, overlay.Spec.Weight = ownName(f, overlay.Name), new(plan.UnusedWeight(kube.Pointers(existing.Items)))
	overlay.Spec.Requirements = append(overlay.Spec.Requirements, karpv1alpha1.NodeSelectorRequirement{
		Key: kube.LabelSpec, Operator: corev1.NodeSelectorOpIn, Values: []string{f.Namespace()},
	})
	f.Create(ctx, overlay)
}

// RemoveOverlays deletes every NodeOverlay of the cluster.
func RemoveOverlays(ctx context.Context, f *framework.Framework) {
	framework.RequireDeclared(f, target.AllOverlays)
	f.Must(f.Client().DeleteAllOf(ctx, &karpv1alpha1.NodeOverlay{}), "delete the NodeOverlays")
}

// RemovePools deletes every NodePool of the cluster, and keeps their nodes.
func RemovePools(ctx context.Context, f *framework.Framework) {
	framework.RequireDeclared(f, target.AllPools)
	keepNodes := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	f.Must(f.Client().DeleteAllOf(ctx, &karpv1.NodePool{}, keepNodes), "delete the NodePools")
	f.WaitUntil(ctx, target.BudgetController, "the NodePools to go", func() bool {
		return len(framework.Listed(ctx, f, &karpv1.NodePoolList{}).Items) == 0
	})
	// A dump without any pool does not show that pools were asked for, so those of earlier specs would seem to be there.
	f.Must(f.Client().DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(metav1.NamespaceDefault)),
		"delete the events of earlier pools and their nodes")
}

// CopyNodeClass gives a drill an EC2NodeClass of its own to break, and returns its name and zones.
func CopyNodeClass(ctx context.Context, f *framework.Framework) (name string, zones []string) {
	return CopyNodeClassAs(ctx, f, "")
}

// CopyNodeClassAs is for a spec that needs several, and gives each a name.
func CopyNodeClassAs(ctx context.Context, f *framework.Framework, as string) (name string, zones []string) {
	original := kube.EC2NodeClass(ownersPools(ctx, f)[0].Spec.Template.Spec.NodeClassRef.Name)
	f.Must(f.Client().Get(ctx, client.ObjectKeyFromObject(original), original), "read the node class")
	name = ownName(f, cmp.Or(as, original.GetName()))
	copied := kube.EC2NodeClass(name)
	copied.Object["spec"] = original.Object["spec"]
	copied.SetAnnotations(copyOf(original.GetName()).Annotations)
	f.Create(ctx, copied)
	var class evidence.NodeClass
	f.WaitUntil(ctx, target.BudgetController, "Karpenter to accept node class "+name, func() bool {
		if f.Session.Watcher.Get(ctx, client.ObjectKeyFromObject(copied), copied) != nil {
			return false
		}
		encoded, _ := copied.MarshalJSON()
		return json.Unmarshal(encoded, &class) == nil && meta.IsStatusConditionTrue(class.Status.Conditions, "Ready")
	})
	for _, subnet := range class.Status.Subnets {
		zones = append(zones, subnet.Zone)
	}
	return name, slices.Compact(slices.Sorted(slices.Values(zones)))
}
