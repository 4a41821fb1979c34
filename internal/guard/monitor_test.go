package guard

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/internal/kube"
)

func TestADaemonThatWaitsForARunsNodeStopsNothing(t *testing.T) {
	for node, harms := range map[string]bool{"own": false, "theirs": true} {
		daemon := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			UID: "1", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}},
		}}
		daemon.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
				{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Values: []string{node}}}},
			}},
		}}
		view := View{At: time.Unix(1, 0), Pods: []corev1.Pod{daemon}, Nodes: []corev1.Node{
			{ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{kube.LabelRun: "run"}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}},
		}}
		monitor := &Monitor{RunID: "run", MaxPending: time.Minute}
		NewWithT(t).Expect(monitor.checkWaiting(view)).To(Succeed())
		view.At = view.At.Add(time.Hour)
		NewWithT(t).Expect(monitor.checkWaiting(view) != nil).To(Equal(harms), node)
	}
}
