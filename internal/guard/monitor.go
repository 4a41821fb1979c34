package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

// View is a cluster at one time.
type View struct {
	At        time.Time
	Nodes     []corev1.Node
	Pods      []corev1.Pod
	Claims    []karpv1.NodeClaim
	VMIs      []virtv1.VirtualMachineInstance
	KubeVirts []virtv1.KubeVirt
	// CutZone is the zone that the run has cut off, with its owner's consent.
	CutZone string
}

// Monitor is shown a cluster again and again, and says when the run must stop.
type Monitor struct {
	RunID  string
	Limits target.Limits
	// MaxPending is how long a foreign pod may wait for a node.
	MaxPending time.Duration

	began, last time.Time
	dollars     float64
	// healthy has the foreign nodes and VMIs that were so in the last view, and waiting has since when each foreign
	// pod has had no node.
	healthy map[types.UID]bool
	waiting map[types.UID]time.Time
}

// Check returns the reason to stop, or nil.
func (m *Monitor) Check(view View) error {
	if m.began.IsZero() {
		m.began, m.last = view.At, view.At
	}
	vmis := slices.DeleteFunc(kube.Pointers(view.VMIs), func(vmi *virtv1.VirtualMachineInstance) bool {
		return m.owns(vmi.Namespace)
	})
	reason := cmp.Or(ReadHint(m.RunID, view.KubeVirts, view.Nodes).Harm(vmis),
		m.checkCaps(view), m.checkHealth(view, vmis), m.checkWaiting(view))
	m.last = view.At
	return reason
}

func (m *Monitor) owns(namespace string) bool {
	return strings.HasPrefix(namespace, kube.RunPrefix+m.RunID+"-")
}

func (m *Monitor) checkCaps(view View) error {
	nodes := 0
	for _, claim := range view.Claims {
		if claim.Labels[kube.LabelRun] == m.RunID {
			nodes++
			m.dollars += Price(claim.Labels[corev1.LabelInstanceTypeStable]) * view.At.Sub(m.last).Hours()
		}
	}
	switch caps := m.Limits.Caps; {
	case nodes > caps.Nodes:
		return fmt.Errorf("the run has %s, and caps.nodes is %d", text.Count(nodes, "node"), caps.Nodes)
	case view.At.Sub(m.began) > caps.Time:
		return fmt.Errorf("the run has reached caps.time, which is %s", caps.Time)
	case m.dollars > caps.Dollars:
		return fmt.Errorf("the run's nodes have cost caps.dollars, which is %g", caps.Dollars)
	}
	return nil
}

// checkHealth cannot tell whether the run is to blame, and so assumes that it is.
func (m *Monitor) checkHealth(view View, vmis []*virtv1.VirtualMachineInstance) (harm error) {
	was := m.healthy
	m.healthy = map[types.UID]bool{}
	for _, node := range kube.Pointers(view.Nodes) {
		cutOff := view.CutZone != "" && node.Labels[corev1.LabelTopologyZone] == view.CutZone
		if node.Labels[kube.LabelRun] == m.RunID || node.DeletionTimestamp != nil || cutOff {
			continue
		}
		if m.healthy[node.UID] = kube.NodeReady(node); was[node.UID] && !m.healthy[node.UID] {
			harm = fmt.Errorf("the foreign node %s has stopped being ready", node.Name)
		}
	}
	for _, vmi := range vmis {
		m.healthy[vmi.UID] = vmi.IsRunning()
		if was[vmi.UID] && vmi.Status.Phase == virtv1.Failed && vmi.DeletionTimestamp == nil {
			harm = fmt.Errorf("the foreign VMI %s/%s has failed", vmi.Namespace, vmi.Name)
		}
	}
	return harm
}

// checkWaiting overlooks the pods that waited before the run did anything.
func (m *Monitor) checkWaiting(view View) (harm error) {
	was := m.waiting
	m.waiting = map[types.UID]time.Time{}
	for _, pod := range kube.Pointers(view.Pods) {
		if pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 || kube.PodFinished(pod) || m.owns(pod.Namespace) {
			continue
		}
		if m.isForOwnNode(pod, view) {
			continue
		}
		since := cmp.Or(was[pod.UID], view.At)
		if m.waiting[pod.UID] = since; since.After(m.began) && view.At.Sub(since) > m.MaxPending {
			harm = fmt.Errorf("the foreign pod %s/%s has waited for a node for %s", pod.Namespace, pod.Name, m.MaxPending)
		}
	}
	return harm
}

// isForOwnNode is true of a DaemonSet's pod for a node of the run's. Nobody else misses it.
func (m *Monitor) isForOwnNode(pod *corev1.Pod, view View) bool {
	wanted := lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	terms := lo.FromPtr(wanted).NodeSelectorTerms
	if len(terms) == 0 || len(terms[0].MatchFields) == 0 || lo.FromPtr(metav1.GetControllerOf(pod)).Kind != "DaemonSet" {
		return false
	}
	return slices.ContainsFunc(view.Nodes, func(node corev1.Node) bool {
		return node.Labels[kube.LabelRun] == m.RunID && slices.Contains(terms[0].MatchFields[0].Values, node.Name)
	})
}
