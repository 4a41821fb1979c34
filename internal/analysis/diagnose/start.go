package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

// A stage runs from one time to another. Either is zero where the objects do not give it.
type stage struct {
	name     string
	from, at time.Time
	// unseen is set if the object that would tell is not in the evidence.
	done, unseen bool
	// aside is set if the start does not wait for it at present.
	aside bool
	// limit is set if a longer span may hold more than this stage.
	limit time.Duration
}

// startOf traces the start of the VM that the operator has named, if there is just one.
func startOf(c *cluster) *finding.Start {
	if c.Focus.Kind != message.KindVM && c.Focus.Kind != message.KindVMI {
		return nil
	}
	names := lo.Filter(lo.Union(lo.Keys(c.VMNamed), lo.Keys(c.VMINamed)), func(name types.NamespacedName, _ int) bool {
		return c.Focus.Covers(finding.Subject{Kind: c.Focus.Kind, Namespace: name.Namespace, Name: name.Name})
	})
	if len(names) != 1 {
		return nil
	}
	w := cause.Workload{VM: c.VMNamed[names[0]], VMI: c.VMINamed[names[0]]}
	w.Pod = firstLauncher(c, w)
	start := &finding.Start{Subject: w.Name()}
	switch {
	case w.VMI != nil && w.VMI.IsFinal():
		start.Note = "has ended as " + string(w.VMI.Status.Phase)
	case w.VMI != nil:
	case c.health.VM(w.VM).State == health.NoSubject:
		return nil
	case w.VM.Status.PrintableStatus == virtv1.VirtualMachineStatusStopped && c.health.VM(w.VM).State == health.Well:
		start.Note = "is stopped"
	}
	placed := start.Note != ""
	for _, s := range stagesOf(c, w) {
		shown, until := finding.Stage{Name: s.name, State: finding.StageAhead}, time.Time{}
		switch {
		case s.done:
			shown.State, shown.At, until = finding.StageDone, s.at.UTC(), s.at
		case s.unseen:
			shown.State, placed = finding.StageUnknown, placed || !s.aside
		case !placed && !s.aside:
			if shown.State, placed = finding.StageCurrent, true; c.Waited(metav1.NewTime(s.from)) != "" {
				until = c.Now
			}
		}
		if took, known := s.took(until); known {
			shown.Seconds = new(took.Truncate(time.Second).Seconds())
		}
		start.Stages = append(start.Stages, shown)
	}
	return text.ScrubAll(start)
}

// TimedStages names the stages that can have a time.
var TimedStages = []string{
	"disks ready", "VMI made", "launcher made", "node launched", "node registered", "node initialized", "scheduled",
	"network and volumes", "running", "ready",
}

// Timing is how long a start has taken, from the making of its VMI until that was ready.
type Timing struct {
	// Stages lacks those whose time the objects do not give.
	Stages map[string]time.Duration
	// Whole is nil if they do not give its end.
	Whole *time.Duration
}

// TimeStart returns nil for a VMI that is not ready or not in focus.
func (e Examination) TimeStart(vmi *virtv1.VirtualMachineInstance) *Timing {
	c := e.cluster
	w := cause.Workload{VM: c.VMNamed[evidence.NameOf(vmi)], VMI: vmi}
	ready := health.GuestCondition(vmi.Status.Conditions, virtv1.VirtualMachineInstanceReady)
	if ready.Status != corev1.ConditionTrue || !c.inFocus(w) {
		return nil
	}
	w.Pod = firstLauncher(c, w)
	timing, made := &Timing{Stages: map[string]time.Duration{}}, vmi.CreationTimestamp.Time
	end := ready.LastTransitionTime.Time
	for _, s := range stagesOf(c, w) {
		// Without a probe the condition has the pod's time, which comes before the guest runs.
		if s.name == "running" {
			end = lo.Latest(end, s.at)
		}
		// Disks that were filled long before belong to an earlier start.
		if took, known := s.took(s.at); known && s.done && made.Sub(s.at) < health.Settling {
			timing.Stages[s.name] = took
		}
	}
	if whole := end.Sub(made); !made.IsZero() && whole >= 0 {
		timing.Whole = &whole
	}
	return timing
}

func (s stage) took(until time.Time) (_ time.Duration, known bool) {
	took := until.Sub(s.from)
	return took, !s.from.IsZero() && took >= 0 && (s.limit == 0 || took < s.limit)
}

// firstLauncher is the pod in which the present VMI began, or nil.
func firstLauncher(c *cluster, w cause.Workload) *corev1.Pod {
	top := w.Top()
	// The newest, since a pod that only binds the disks comes before it.
	return lo.MaxBy(lo.Filter(c.Pods, func(pod *corev1.Pod, _ int) bool {
		if pod.Namespace != top.GetNamespace() || kube.LaunchedVMI(pod) != top.GetName() ||
			pod.Labels[virtv1.MigrationJobLabel] != "" {
			return false
		} else if w.VMI == nil {
			return !kube.PodFinished(pod) && pod.DeletionTimestamp == nil
		}
		return !pod.CreationTimestamp.Before(&w.VMI.CreationTimestamp)
	}), func(a, b *corev1.Pod) bool { return b.CreationTimestamp.Before(&a.CreationTimestamp) })
}

// stagesOf works backwards, since each stage proves those before it.
func stagesOf(c *cluster, w cause.Workload) []stage {
	vm, vmi, pod := lo.FromPtr(w.VM), lo.FromPtr(w.VMI), lo.FromPtr(w.Pod)
	inPhase := func(phase virtv1.VirtualMachineInstancePhase, name string) stage {
		entry, found := lo.Find(vmi.Status.PhaseTransitionTimestamps,
			func(t virtv1.VirtualMachineInstancePhaseTransitionTimestamp) bool { return t.Phase == phase })
		return stage{name: name, done: found || vmi.Status.Phase == phase, at: entry.PhaseTransitionTimestamp.Time}
	}
	ofPod := func(kind corev1.PodConditionType, name string, proven bool) stage {
		if is := kube.PodCondition(&pod, kind); is != nil && is.Status == corev1.ConditionTrue {
			return stage{name: name, done: true, at: is.LastTransitionTime.Time}
		}
		return stage{name: name, done: proven}
	}
	readiness, running := health.GuestCondition(vmi.Status.Conditions, virtv1.VirtualMachineInstanceReady),
		inPhase(virtv1.Running, "running")
	ready := stage{name: "ready", from: running.at, at: readiness.LastTransitionTime.Time, limit: health.Launching,
		done: readiness.Status == corev1.ConditionTrue || (w.VMI == nil && vm.Status.Ready)}
	if !ready.done && !running.at.IsZero() {
		ready.from, ready.limit = lo.Latest(running.at, ready.at), 0
	}
	running.done = running.done || ready.done || (w.VMI == nil && vm.Status.PrintableStatus == "Running")
	network := ofPod(corev1.PodReadyToStartContainers, "network and volumes",
		running.done || inPhase(virtv1.Scheduled, "").done || pod.Status.PodIP != "")
	scheduled := ofPod(corev1.PodScheduled, "scheduled", network.done || pod.Spec.NodeName != "")
	launcher := stage{name: "launcher made", at: pod.CreationTimestamp.Time,
		done: w.Pod != nil || scheduled.done || inPhase(virtv1.Scheduling, "").done}
	made := stage{name: "VMI made", at: vmi.CreationTimestamp.Time, limit: health.Settling,
		done: w.VMI != nil || launcher.done || vm.Status.Created}

	refused := health.GuestCondition(vmi.Status.Conditions, "PodScheduled").Status == corev1.ConditionFalse
	launcher.unseen, running.unseen = made.done && w.VMI == nil, network.done && w.VMI == nil
	scheduled.unseen = launcher.done && w.Pod == nil && !refused

	disks, nodes := diskStages(c, w, running.done), nodeStages(c, w.Pod, scheduled.done)
	made.from, launcher.from = begins(made, vm.CreationTimestamp.Time, disks), begins(launcher, made.at, disks)
	scheduled.from, network.from, running.from = begins(scheduled, launcher.at, nodes), scheduled.at, network.at
	var created []stage
	if w.VM != nil {
		created = []stage{{name: "VM created", done: true, at: vm.CreationTimestamp.Time}}
	}
	return slices.Concat(created, disks, []stage{made, launcher}, nodes, []stage{scheduled, network, running, ready})
}

// begins is when the last thing came that a stage has waited for: the stage before it, or one that runs beside it.
func begins(s stage, from time.Time, beside []stage) time.Time {
	for _, other := range beside {
		if other.done && !from.IsZero() && (!s.done || !other.at.After(s.at)) {
			from = lo.Latest(from, other.at)
		}
	}
	return from
}

// diskStages has one stage, or none for a VM without claims.
func diskStages(c *cluster, w cause.Workload, running bool) []stage {
	var volumes []virtv1.Volume
	if w.VMI != nil {
		volumes = w.VMI.Spec.Volumes
	} else if w.VM.Spec.Template != nil {
		volumes = w.VM.Spec.Template.Spec.Volumes
	}
	volumes = lo.Reject(volumes, func(v virtv1.Volume, _ int) bool {
		return health.ClaimOf(v) == "" || lo.FromPtr(v.DataVolume).Hotpluggable ||
			lo.FromPtr(v.PersistentVolumeClaim).Hotpluggable
	})
	if len(volumes) == 0 {
		return nil
	}
	disks, claims := evidence.ByName(c.DataVolumes), evidence.ByName(c.Claims)
	all, timed, waits := stage{name: "disks ready", done: true}, true, false
	for _, volume := range volumes {
		name := health.Named(w.Top().GetNamespace(), health.ClaimOf(volume))
		disk, claim := lo.FromPtr(disks[name]), lo.FromPtr(claims[name])
		filled, _ := lo.Find(disk.Status.Conditions, func(is cdiv1.DataVolumeCondition) bool {
			return is.Type == cdiv1.DataVolumeReady && is.Status == corev1.ConditionTrue
		})
		all.at, timed = lo.Latest(all.at, filled.LastTransitionTime.Time), timed && !filled.LastTransitionTime.IsZero()
		if created := disk.CreationTimestamp.Time; !created.IsZero() {
			all.from = lo.Earliest(cmp.Or(all.from, created), created)
		}
		switch phase := disk.Status.Phase; {
		case running, phase == cdiv1.Succeeded, disk.Name == "" && claim.Status.Phase == corev1.ClaimBound:
			continue
		case disk.Name == "" && claim.Name == "" && !c.Lists(message.KindClaim):
			all.unseen = true
		default:
			// Some disks are made only once the pod has a node.
			forPod := phase == cdiv1.WaitForFirstConsumer || phase == cdiv1.PendingPopulation ||
				(disk.Name == "" && health.AwaitsConsumer(c.health, name))
			waits = waits || !forPod || lo.FromPtr(w.Pod).Spec.NodeName != ""
		}
		all.done = false
	}
	if all.aside, all.unseen = !waits, all.unseen && !waits; !timed {
		all.at = time.Time{}
	}
	return []stage{all}
}

// nodeStages are those of the NodeClaim that was made while a pod waited, and that it was given.
func nodeStages(c *cluster, pod *corev1.Pod, scheduled bool) (stages []stage) {
	if pod == nil {
		return nil
	}
	nominee, _ := c.histories.about(pod).nomination()
	target := cmp.Or(pod.Spec.NodeName, nominee)
	claim := cmp.Or(c.ClaimOf[target], c.ClaimNamed[target])
	if target == "" || claim == nil || pod.CreationTimestamp.IsZero() ||
		claim.CreationTimestamp.Before(&pod.CreationTimestamp) {
		return nil
	}
	from := pod.CreationTimestamp.Time
	for _, kind := range []string{
		karpv1.ConditionTypeLaunched, karpv1.ConditionTypeRegistered, karpv1.ConditionTypeInitialized,
	} {
		s := stage{name: "node " + strings.ToLower(kind), from: from, aside: scheduled}
		if is := health.ClaimCondition(claim, kind); is.Status == metav1.ConditionTrue {
			s.done, s.at = true, is.LastTransitionTime.Time
		}
		stages, from = append(stages, s), s.at
	}
	return stages
}
