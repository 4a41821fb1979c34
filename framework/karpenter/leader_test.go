package karpenter

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/shakedown/shakedown/framework/metrics/scrape"
)

var renewed = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func replicas(env ...corev1.EnvVar) (pods []*corev1.Pod) {
	for _, name := range []string{"a", "b"} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "karpenter-" + name}}
		pod.CreationTimestamp, pod.Status.Phase = metav1.NewTime(renewed.Add(-time.Hour)), corev1.PodRunning
		pod.Spec.NodeName, pod.Spec.Containers = "ip-"+name+".ec2.internal", []corev1.Container{{Env: env}}
		pods = append(pods, pod)
	}
	return pods
}

func leaseOf(name, host string) client.Reader {
	return fake.NewClientBuilder().WithObjects(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(host + "_5f0c"), RenewTime: new(metav1.NewMicroTime(renewed)),
		},
	}).Build()
}

func firewalled(*corev1.Pod) scrape.Endpoint {
	return func(context.Context, string) (io.ReadCloser, error) { return nil, errors.New("i/o timeout") }
}

const usual = "karpenter-leader-election"

func TestTheLeaderIsFoundWithoutItsMetrics(t *testing.T) {
	g, pods := NewWithT(t), replicas()
	g.Expect(leaderAmong(t.Context(), leaseOf(usual, "karpenter-b"), pods, firewalled)).To(Equal(pods[1]))

	pods = replicas(corev1.EnvVar{Name: "LEADER_ELECTION_NAME", Value: "own"})
	g.Expect(leaderAmong(t.Context(), leaseOf("own", "karpenter-b"), pods, firewalled)).To(Equal(pods[1]))

	pods = replicas(corev1.EnvVar{Name: "DISABLE_LEADER_ELECTION", Value: "true"})[:1]
	g.Expect(leaderAmong(t.Context(), leaseOf(usual, "karpenter-old"), pods, firewalled)).To(Equal(pods[0]))
}

func TestAReplicaOnItsNodesNetworkDoesNotInheritTheLease(t *testing.T) {
	g, pods, api := NewWithT(t), replicas(), leaseOf(usual, "ip-b")
	pods[0].Spec.HostNetwork, pods[1].Spec.HostNetwork = true, true
	g.Expect(leaderAmong(t.Context(), api, pods, firewalled)).To(Equal(pods[1]))

	pods[1].CreationTimestamp = metav1.NewTime(renewed)
	g.Expect(leaderAmong(t.Context(), api, pods, firewalled)).Error().
		To(MatchError(And(ContainSubstring("no live replica"), ContainSubstring("i/o timeout"))))
}

func TestTheReplicasAreAskedWhereTheLeaseDoesNotTell(t *testing.T) {
	pods := replicas()
	answering := func(pod *corev1.Pod) scrape.Endpoint {
		metrics := "go_memstats_heap_alloc_bytes 1\n"
		if pod == pods[1] {
			metrics += "leader_election_master_status 1\n"
		}
		return func(context.Context, string) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(metrics)), nil
		}
	}
	for _, api := range []client.Reader{leaseOf(usual, "laptop"), leaseOf("other", "karpenter-a")} {
		NewWithT(t).Expect(leaderAmong(t.Context(), api, pods, answering)).To(Equal(pods[1]))
	}
}
