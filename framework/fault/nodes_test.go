package fault_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/shakedown/shakedown/framework/fault"
)

func readyNodeOn(system string) (*corev1.Node, fault.Clients) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "metal"}}
	node.Status.NodeInfo.OSImage = system
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node, fault.Clients{Kube: fake.NewClientBuilder().WithObjects(node).Build(), Namespace: "run"}
}

func TestAKubeletIsNotSilencedOnAHostWithoutAShell(t *testing.T) {
	node, clients := readyNodeOn("Bottlerocket OS 1.42.0 (aws-k8s-1.33)")
	NewWithT(t).Expect(fault.Prepare(t.Context(), clients, fault.SilenceKubelet(node, time.Minute))).Error().
		To(MatchError(ContainSubstring("node metal runs Bottlerocket")))
}

func TestAKubeletIsSilencedWithTheOwnersImage(t *testing.T) {
	g := NewWithT(t)
	node, clients := readyNodeOn("Amazon Linux 2023.8.20250707")
	clients.Images.Busybox = "mirror.example/busybox:1"
	in, err := fault.Prepare(t.Context(), clients, fault.SilenceKubelet(node, time.Minute))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(in.Inject(t.Context())).To(Succeed())
	var pods corev1.PodList
	g.Expect(clients.Kube.List(t.Context(), &pods)).To(Succeed())
	g.Expect(pods.Items).To(ConsistOf(HaveField("Spec.Containers", ConsistOf(HaveField("Image", clients.Images.Busybox)))))
}
