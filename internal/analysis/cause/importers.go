package cause

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/plan"
	"github.com/shakedown/shakedown/internal/text"
)

// sites says where a cluster has nodes, or could have, and where CDI's importers can run.
type sites struct {
	planner *plan.Planner
	zones   []string
	// cdi is nil if it is not in the evidence. The importer then has CDI's defaults.
	cdi      *evidence.CDI
	importer *corev1.Pod
	// imports remembers, for a zone or for "" which is any, whether an importer can run there.
	imports map[string]bool
}

func sitesOf(c *Cluster) *sites {
	s := &sites{planner: c.Planner, cdi: lo.LastOrEmpty(c.CDIs), imports: map[string]bool{}}
	placed := lo.FromPtr(s.cdi).Spec.Workload
	s.importer = &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: placed.NodeSelector, Affinity: placed.Affinity, Tolerations: placed.Tolerations,
	}}
	affinity := nodeaffinity.GetRequiredNodeAffinity(s.importer)
	for _, node := range c.Nodes {
		zone := node.Labels[corev1.LabelTopologyZone]
		s.zones = append(s.zones, zone)
		if matches, _ := affinity.Match(node); matches && !node.Spec.Unschedulable &&
			scheduling.Taints(lo.Reject(node.Spec.Taints, isPreference)).Tolerates(placed.Tolerations) == nil {
			s.imports[zone], s.imports[""] = true, true
		}
	}
	for _, pool := range c.Planner.Pools {
		s.zones = append(s.zones, pool.Zones()...)
	}
	slices.Sort(s.zones)
	s.zones = lo.Compact(slices.Compact(s.zones))
	return s
}

func isPreference(taint corev1.Taint, _ int) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule
}

// misplaces reports whether an obstacle says that a pool is not for a pod, rather than that it has a fault.
func misplaces(obstacle plan.Obstacle) bool {
	return slices.Contains([]finding.Cause{
		finding.TaintNotTolerated, finding.NodePoolIncompatible, finding.DynamicNodeLabel, finding.VolumeZoneConflict,
	}, obstacle.Cause)
}

func (s *sites) importsIn(zone string) bool {
	if _, known := s.imports[zone]; !known {
		disk := lo.Ternary(zone == "", plan.Disk{}, plan.Disk{}.In(zone))
		s.imports[zone] = !slices.ContainsFunc(s.planner.PlanWith(s.importer, disk).Obstacles, misplaces)
	}
	return s.imports[zone]
}

// earlyZones lists where a disk that does not wait for its VM can be made.
func (s *sites) earlyZones(disk plan.Disk) []string {
	zones := lo.CoalesceSliceOrEmpty(disk.Zones(), s.zones)
	if disk.Class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return zones
	}
	return lo.Filter(zones, func(zone string, _ int) bool { return s.importsIn(zone) }) // It follows CDI's pod.
}

// importZones lists where a disk's importer may have to run. That is "" if any zone will do, or none is known.
func importZones(p placement, disk plan.Disk) []string {
	zones := disk.Zones()
	switch {
	case disk.Early && disk.Zonal():
		zones = p.sites.earlyZones(disk)
	case disk.Zonal() && zones != nil && p.Zones() != nil:
		zones = lo.Intersect(zones, p.Zones())
	case disk.Zonal() && zones == nil:
		zones = p.Zones()
	case !disk.Zonal() && len(zones) > 1:
		zones = nil
	}
	if len(zones) == 0 {
		return []string{""}
	}
	return zones
}

// predictImporter notes a disk that has yet to be filled where neither a node nor a pool takes CDI's pod.
func predictImporter(p placement) {
	for _, disk := range p.Disks {
		if !disk.Imports || p.Coverage["CDI"] == evidence.NotServed {
			continue
		}
		zones := importZones(p, disk)
		barred := lo.Reject(zones, func(zone string, _ int) bool { return p.sites.importsIn(zone) })
		if len(barred) == 0 {
			continue
		}
		attempt := p.Planner.Try(p.Pool, p.sites.importer)
		obstacle, met := lo.Find(attempt.Obstacles, misplaces)
		certain := p.Lists("Node") && len(barred) == len(zones)
		if met && p.sites.cdi == nil {
			p.NotChecked(finding.Gap{
				What:    "where CDI's importers run",
				Why:     "the CDI object is not in the input, and by default NodePool " + p.Pool.Name + " would not take them",
				Command: "kubectl get cdi -o yaml", Needed: certain,
			})
		} else if met {
			p.checking = obstacle.Cause
			p.note("importer "+p.keyOf(obstacle)+lo.Ternary(certain, "", " at times"), func() Draft {
				return explainImporter(p, disk, obstacle, lo.Compact(barred), certain)
			})
		}
	}
}

func explainImporter(p placement, disk plan.Disk, obstacle plan.Obstacle, zones []string, certain bool) Draft {
	d := p.draft(obstacle.Cause, p.Name(), Names{Pool: p.Pool.Name, Item: text.List(obstacle.Items)})
	where := lo.Ternary(len(zones) == 0, "", " in "+text.List(zones))
	d.Summary = "CDI's importer has to fill a disk" + where + ", and no pool takes that pod."
	d.cite(p.Top(), "spec", "its disk "+disk.Claim+" has yet to be imported")
	d.cite(p.sites.cdi, "spec.workload",
		"importers are kept from NodePool "+p.Pool.Name+" by "+text.List(obstacle.Items))
	if !certain {
		d.Severity = finding.Warning
	}
	if !p.Lists("Node") {
		d.doubt("nodes outside the pools", "the input does not list the nodes", "kubectl get nodes -o yaml")
	}
	d.Remedy.Now = steps{placeWorkers(p.sites.cdi, p.Pool, obstacle.Cause)}
	return d
}

// AdviseOnWorker puts first the step for a pod of CDI's that has no node, if that is for where it may run.
func AdviseOnWorker(d Draft, pod *corev1.Pod) {
	cdi := lo.LastOrEmpty(d.CDIs)
	step := placeWorkers(cdi, d.Planner.Plan(pod).Pool, d.Cause)
	if step.ID == "" {
		d.Remedy.Now = append(d.Remedy.Now, step)
		return
	}
	d.cite(cdi, "spec.workload", "CDI gives its pods these tolerations")
	step.Commands = append(step.Commands, deleteToRemake(pod))
	d.Remedy.Now = steps{step}
}

// placeWorkers has an id, and patches the CDI object, if that is known and only a pool's taints are in the way.
func placeWorkers(cdi *evidence.CDI, pool *plan.Pool, why finding.Cause) finding.Step {
	const effects = "It holds for all of CDI's new pods. Delete one that waits, and CDI makes another. " +
		"Where the HyperConverged operator owns the CDI object, set `spec.workloads` of its own object instead."
	if cdi != nil && pool != nil && why == finding.TaintNotTolerated {
		tolerations := slices.Clone(cdi.Spec.Workload.Tolerations)
		for _, taint := range lo.Reject(pool.Spec.Template.Spec.Taints, isPreference) {
			if (scheduling.Taints{taint}).Tolerates(tolerations) != nil {
				tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
			}
		}
		if len(tolerations) > len(cdi.Spec.Workload.Tolerations) {
			return change(finding.StepPlaceImporters, cdi, "Let CDI's pods tolerate the taints of NodePool "+pool.Name+".",
				"An import can then launch one of its nodes. "+effects, mergePatch(cdi, "spec.workload.tolerations", tolerations))
		}
	}
	return finding.Step{
		Text:     "The pod is CDI's: its selector and tolerations are `spec.workload` of the CDI object, not the VM's.",
		Commands: []string{"kubectl get cdi -o jsonpath='{.items[*].spec.workload}'"}, SideEffects: effects,
	}
}
