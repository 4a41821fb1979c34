package diagnose_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/plan"
)

func replica(name, reason string, ended time.Duration, ready bool) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "kube-system", Name: name,
		Labels: map[string]string{fixtures.LabelApp: "karpenter",
			appsv1.DefaultDeploymentUniqueLabelKey: "abc"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "scaler-abc", Controller: new(true)}},
	}}
	limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
	pod.Spec = corev1.PodSpec{NodeName: "static",
		Containers: karpenter("1.8.2", "NodeOverlay=true").Spec.Template.Spec.Containers}
	pod.Spec.Containers[0].Resources.Limits = limits
	container := corev1.ContainerStatus{Ready: ready, RestartCount: 3,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	container.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason, FinishedAt: ago(ended)}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{container}}
	return pod
}

func labFindings(all ...evidence.Object) []finding.Finding {
	snapshot := snapshotOf(append(all, pool(), devices(), launcher("a", time.Second))...)
	snapshot.Focus.Namespace = "lab"
	return diagnose.Diagnose(snapshot).Findings
}

func TestAYoungPodIsStuckOnlyWhileKarpenterIsDown(t *testing.T) {
	g := NewWithT(t)
	g.Expect(labFindings(replica("one", "OOMKilled", time.Second, true))).To(
		HaveExactElements(HaveField("Cause", finding.KarpenterOOM)))
	g.Expect(labFindings(replica("one", "Error", time.Second, false))).To(
		HaveExactElements(HaveField("Cause", finding.KarpenterNotRunning)))
	g.Expect(labFindings(replica("one", "OOMKilled", 20*time.Minute, true))).To(BeEmpty())
	g.Expect(labFindings(replica("one", "Error", time.Second, false), replica("two", "Error", time.Hour, true))).To(
		BeEmpty())
}

func TestTheSizeForKarpenterCountsTheNodesThatAreStillToCome(t *testing.T) {
	size := func(apart int) string {
		all := objects{replica("one", "OOMKilled", time.Second, false)}
		for i := range apart {
			pod := launcher(fmt.Sprint(i), time.Second)
			pod.Spec.Affinity = fixtures.ApartFrom(&metav1.LabelSelector{}, corev1.LabelHostname)
			all = append(all, pod)
		}
		command := labFindings(all...)[0].Remedy.Now[0].Commands[0]
		NewWithT(t).Expect(command).To(
			HavePrefix("kubectl -n kube-system set resources deployment/scaler --containers=controller"))
		return command[strings.LastIndex(command, "=")+1:]
	}
	NewWithT(t).Expect(size(0)).To(Equal("2Gi"))
	NewWithT(t).Expect(new(resource.MustParse(size(3000))).Value() >> 20).To(
		Equal(plan.Burst{Nodes: 3000, Pods: 1, VMs: 3001}.MemoryMiB()))
}

func TestTheLastEventsOfADeletedPoolExplainNothing(t *testing.T) {
	const transition = "Status condition transitioned, Type: Ready, Status: True -> "
	g, waiting := NewWithT(t), launcher("a", time.Hour)
	invalid := event("NodePool", "old", time.Minute, transition+"False, Reason: NodePoolValidationFailed")
	g.Expect(causesOf(diagnose.Diagnose(snapshotOf(pool(), devices(), waiting, invalid)))).
		To(Equal(causesOf(diagnose.Diagnose(snapshotOf(pool(), devices(), waiting)))))
	g.Expect(causesOf(diagnoseText(t, dump(t, invalid)))).To(ConsistOf(finding.NodePoolInvalid))

	const well = "Unknown, Reason: ReconcilingDependents, Message: NodeClassReady=True, ValidationSucceeded=True"
	g.Expect(diagnoseText(t, dump(t, event("NodePool", "old", time.Minute, transition+well))).Findings).To(BeEmpty())
}
