package plan

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/kube"
)

// Fits reports whether a type has the CPU, memory and ephemeral storage for the attempt's requests.
func (a *Attempt) Fits(offer *Offer) bool { return a.fits()(offer) }

func (a *Attempt) fits() func(*Offer) bool {
	asked, scratch := roomOf(a.Requests), a.Requests.StorageEphemeral().Value()
	return func(offer *Offer) bool { return asked.fits(offer) && a.Pool.holds(scratch, offer) }
}

// Unadvertised lists the requested resources that only an overlay can tell Karpenter about.
func (a *Attempt) Unadvertised() corev1.ResourceList {
	extended := corev1.ResourceList{}
	for name, quantity := range a.Requests {
		if !quantity.IsZero() && (kube.IsExtendedResource(name) && !ProviderAdvertises(name) || kube.IsHugePages(name)) {
			extended[name] = quantity
		}
	}
	return extended
}

// Advertised lists the requested extended resources, such as GPUs, that Karpenter knows to come with some types.
func (a *Attempt) Advertised() corev1.ResourceList {
	return lo.PickBy(a.Requests, func(name corev1.ResourceName, quantity resource.Quantity) bool {
		return ProviderAdvertises(name) && !quantity.IsZero() && name != "vpc.amazonaws.com/PrivateIPv4Address"
	})
}

// Lacks names the requested extended resources of which Karpenter expects too little on a type.
func (a *Attempt) Lacks(offer *Offer) []string {
	return offer.lacks(lo.Assign(a.Unadvertised(), a.Advertised()))
}

// Alternatives lists the known types that the pod accepts, whether or not the pool does.
func (a *Attempt) Alternatives() []*Offer { return allowed(a.Pool.catalogue, a.Wanted) }

func (p *Planner) checkTypes(a *Attempt) {
	extended, judged := a.Unadvertised(), a.Advertised()
	if p.Support != OverlaysUnseen {
		maps.Copy(judged, extended)
	}
	a.unknown = a.Pool.unknownFor(a.Wanted)
	closed := a.closed()
	a.Allowed = allowed(a.Pool.Offers, a.Wanted)
	a.Fitting = Keep(a.Allowed, a.fits())
	a.Usable = Keep(a.Fitting, func(offer *Offer) bool { return offer.has(judged) })

	var missing []string
	if len(a.Usable) == 0 && len(judged) > 0 {
		missing = p.missingResources(a, judged)
	}
	mayHaveKVM := len(a.Pool.catalogue) == 0 || len(a.Usable) > 0 || slices.ContainsFunc(a.Allowed, (*Offer).HasKVM) ||
		(missing == nil && len(a.unknown) > 0)
	if _, needsKVM := extended[kube.DeviceKVM]; needsKVM && !mayHaveKVM {
		a.distance += otherHardware
	}
	switch {
	case closed && len(a.Allowed) == 0:
		// With no type in common, nothing else about this pool matters.
		a.Obstacles = nil
		a.meet(finding.NodePoolIncompatible, otherHardware, a.excludingKeys()...)
		return
	case len(a.Fitting) == 0 && closed:
		if a.meet(finding.InstanceTooSmall, 3); missing != nil {
			a.meet(finding.ExtendedResourceUnknown, 0, missing...)
		}
	case missing != nil:
		a.meet(finding.ExtendedResourceUnknown, 2, missing...)
	}
	if exceeded := a.exceededLimits(closed); len(exceeded) > 0 {
		a.meet(finding.NodePoolLimitReached, 1, exceeded...)
	}
}

// excludingKeys lists what the pod asks for that by itself rules out all the pool's types.
func (a *Attempt) excludingKeys() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(a.Wanted)) {
		if len(a.Pool.Offers) > 0 && len(allowed(a.Pool.Offers, scheduling.NewRequirements(a.Wanted[key]))) == 0 {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return []string{corev1.LabelInstanceTypeStable}
	}
	return keys
}

// mayOffer is what overlays may give to a type that is not in the catalogue: any that does not rule it out may apply.
func (p *Planner) mayOffer(pool *Pool, one scheduling.Requirements) corev1.ResourceList {
	offered := corev1.ResourceList{}
	for _, overlay := range p.Overlays {
		if p.Support == OverlaysOn && overlay.Refused == "" && overlay.MayCover(pool) &&
			one.Intersects(overlay.requirements) == nil {
			maps.Copy(offered, overlay.Spec.Capacity)
		}
	}
	return offered
}

func (p *Planner) missingResources(a *Attempt, requests corev1.ResourceList) (missing []string) {
	// A type that is not known may have any GPU.
	overlaid := lo.OmitByKeys(requests, lo.Keys(a.Advertised()))
	for _, one := range a.unknown {
		if missing = Lacking(overlaid, p.mayOffer(a.Pool, one.requirements)); missing == nil {
			return nil
		}
	}
	if len(a.Fitting) > 0 {
		// Of the types with the GPU, if there are any, the cheapest says what else is missing.
		advertised := a.Advertised()
		return lo.FindOrElse(a.Fitting, a.Fitting[0], func(offer *Offer) bool { return offer.has(advertised) }).
			lacks(requests)
	} else if missing != nil {
		return missing
	}
	return Lacking(overlaid, p.mayOffer(a.Pool, nil))
}

// Lacking names the resources of which too little is offered.
func Lacking(requests, offered corev1.ResourceList) (names []string) {
	for _, name := range kube.Lacking(requests, offered) {
		names = append(names, string(name))
	}
	return names
}

// NodeSize is the least that a node for the attempt counts against its pool's limits.
func (a *Attempt) NodeSize() corev1.ResourceList {
	if offers := lo.CoalesceSliceOrEmpty(a.Usable, a.counted); len(offers) > 0 {
		return offers[0].capacity
	}
	return a.Requests
}

// exceededLimits counts a whole node, as Karpenter does.
func (a *Attempt) exceededLimits(closed bool) (exceeded []string) {
	over := func(node corev1.ResourceList) (names []string) {
		for name, limit := range a.Pool.Spec.Limits {
			total := a.Pool.Status.Resources[name].DeepCopy()
			total.Add(node[name])
			if total.Cmp(limit) > 0 || (name == "nodes" && total.Cmp(limit) == 0) {
				names = append(names, string(name))
			}
		}
		slices.Sort(names)
		return names
	}
	// Extended resources narrow the choice to what overlays cover, which the catalogue usually has.
	if a.counted = a.Usable; closed {
		a.counted = lo.CoalesceSliceOrEmpty(a.Usable, a.Fitting, a.Allowed)
	}
	if len(a.counted) == 0 || (!closed && len(a.Unadvertised()) == 0) {
		return over(a.Requests)
	}
	for _, offer := range slices.Backward(a.counted) {
		if exceeded = over(offer.capacity); len(exceeded) == 0 {
			return nil
		}
	}
	return exceeded
}
