package health

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/kube"
)

// The scheduler sets this on a claim once its first pod has a node.
const selectedNode = "volume.kubernetes.io/selected-node"

// ClaimOf names the claim without which a VM's volume keeps it from starting. A memory dump's is plugged in later.
func ClaimOf(volume virtv1.Volume) string {
	if volume.MemoryDump != nil {
		return ""
	}
	return lo.FromPtr(kube.ClaimOf(volume))
}

// ClaimsOf names the claims behind a VM's volumes.
func ClaimsOf(spec *virtv1.VirtualMachineInstanceSpec) []string {
	return lo.Compact(lo.Map(spec.Volumes, func(volume virtv1.Volume, _ int) string { return ClaimOf(volume) }))
}

func (c *Checker) indexClaims() {
	c.users, c.awaitsConsumer = map[types.NamespacedName]evidence.Object{}, map[types.NamespacedName]bool{}
	c.refusals, c.claimWithUID = map[types.NamespacedName]*corev1.Event{}, map[string]types.NamespacedName{}
	c.leavingClaims = map[types.UID]bool{}
	use := func(user evidence.Object, claims ...string) {
		for _, claim := range claims {
			c.users[beside(user, claim)] = user
		}
	}
	for _, pod := range c.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil && !kube.PodFinished(pod) {
				use(pod, volume.PersistentVolumeClaim.ClaimName)
			}
		}
	}
	for _, vmi := range c.VMIs {
		use(vmi, ClaimsOf(&vmi.Spec)...)
	}
	for _, vm := range c.VMs {
		if vm.Spec.Template != nil {
			use(vm, ClaimsOf(&vm.Spec.Template.Spec)...)
		}
	}
	for _, event := range c.Events {
		if about := event.InvolvedObject; about.Kind == message.KindClaim && waitsForPod(event.Reason) {
			c.awaitsConsumer[Named(about.Namespace, about.Name)] = true
		} else if about.Kind == message.KindClaim && (keepsBeingRefused(c, event) || lacksClass(c, event)) {
			c.refusals[Named(about.Namespace, about.Name)] = event
		}
	}
	for _, claim := range c.Claims {
		c.claimWithUID[string(claim.UID)], c.leavingClaims[claim.UID] = evidence.NameOf(claim), claim.DeletionTimestamp != nil
		if slices.ContainsFunc(c.StorageClasses, func(class *evidence.StorageClass) bool {
			return class.Name == lo.FromPtr(claim.Spec.StorageClassName) &&
				class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
		}) {
			c.awaitsConsumer[evidence.NameOf(claim)] = true
		}
	}
}

// AwaitsConsumer reports whether a claim is bound only once its first pod has a node.
func AwaitsConsumer(c *Checker, claim types.NamespacedName) bool { return c.awaitsConsumer[claim] }

func waitsForPod(reason string) bool {
	return reason == "WaitForFirstConsumer" || reason == "WaitForPodScheduled"
}

// atRest reports whether a DataVolume in a phase waits for its owner: to start a VM, to upload, or to go on.
func atRest(phase cdiv1.DataVolumePhase) bool {
	return slices.Contains([]cdiv1.DataVolumePhase{
		cdiv1.Succeeded, cdiv1.WaitForFirstConsumer, cdiv1.PendingPopulation, cdiv1.UploadReady, cdiv1.Paused,
	}, phase)
}

func (c *Checker) diskIsComing(owner metav1.Object, spec *virtv1.VirtualMachineInstanceSpec) bool {
	return slices.ContainsFunc(ClaimsOf(spec), func(name string) bool {
		disk := c.dataVolumes[beside(owner, name)]
		return disk != nil && c.dataVolume(disk).State == OnItsWay
	})
}

func (c *Checker) dataVolume(disk *evidence.DataVolume) Verdict {
	phase, since := disk.Status.Phase, disk.CreationTimestamp
	switch {
	case !stored(disk) && phase == "" && disk.Status.Conditions == nil:
		return Verdict{}
	case disk.DeletionTimestamp != nil:
		return c.deleting(disk, Draining)
	case phase == cdiv1.Succeeded:
		return well
	case failing(string(phase)):
		return notWell(phaseField, string(phase), "is in phase "+string(phase))
	}
	for _, condition := range disk.Status.Conditions {
		if condition.Status != corev1.ConditionTrue &&
			(failing(condition.Reason) || condition.Reason == "CloneWithoutSource") {
			return notWell(conditionsField, condition.Reason, "cannot be filled ("+condition.Reason+")")
		}
		if condition.Type == cdiv1.DataVolumeBound ||
			(condition.Type == cdiv1.DataVolumeRunning && disk.Status.RestartCount == 0) {
			since = latest(since, condition.LastTransitionTime)
		}
	}
	// One that waited for its first pod began when that came.
	if user := c.users[evidence.NameOf(disk)]; user != nil && c.VMINamed[evidence.NameOf(user)] != nil {
		since = latest(since, c.VMINamed[evidence.NameOf(user)].CreationTimestamp)
	}
	switch {
	case atRest(phase):
		return well
	case disk.Status.RestartCount > 1:
		return notWell("status.restartCount", "restartCount", "has a worker that keeps restarting")
	case strings.HasSuffix(string(disk.Status.Progress), "%"):
		return inPhase(c, phase, since, copying)
	}
	return inPhase(c, phase, since, Launching)
}

func (c *Checker) claim(claim *corev1.PersistentVolumeClaim) Verdict {
	phase, name := claim.Status.Phase, evidence.NameOf(claim)
	disk, refusal := c.dataVolumes[name], c.refusals[name]
	switch {
	case !stored(claim) && phase == "":
		return Verdict{}
	case claim.DeletionTimestamp != nil:
		return c.deleting(claim, Draining).unless(c.userIsOnItsWay(name))
	case phase == corev1.ClaimBound:
		for _, condition := range claim.Status.Conditions {
			if condition.Status == corev1.ConditionTrue && failing(string(condition.Type)) {
				return notWell(conditionsField, string(condition.Type), "has a "+string(condition.Type))
			}
		}
		// A DataVolume says the same, and knows when it is over.
		if reason := claim.Annotations[evidence.ImportCondition+"reason"]; disk == nil && failing(reason) {
			return notWell("metadata.annotations", reason, "cannot be filled ("+reason+")")
		}
		return well
	case refusal != nil && !LastSeen(refusal).Before(claim.CreationTimestamp.Time):
		return notWell(phaseField, refusal.Reason, "gets no volume ("+refusal.Reason+")")
	case phase == corev1.ClaimLost && handedOver(c, claim):
		return well
	case phase == corev1.ClaimLost:
		return notWell(phaseField, string(phase), "has lost its volume")
	case claim.Annotations[selectedNode] == "" && (c.awaitsConsumer[name] || (disk != nil && atRest(disk.Status.Phase))):
		return well // If it has a pod, that answers for its own lack of a node.
	}
	return inPhase(c, phase, claim.CreationTimestamp, Patience).
		unless((disk != nil && c.dataVolume(disk).State == OnItsWay) || c.userIsOnItsWay(name))
}

func (c *Checker) userIsOnItsWay(claim types.NamespacedName) bool {
	switch user := c.users[claim].(type) {
	case *corev1.Pod:
		return c.Pod(user).State == OnItsWay
	case *virtv1.VirtualMachineInstance:
		return c.vmi(user).State == OnItsWay
	case *virtv1.VirtualMachine:
		return c.VM(user).State == OnItsWay
	}
	return false
}
