package karpenter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/metrics/scrape"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// Leader is the replica that provisions.
func Leader(ctx context.Context, f *framework.Framework) (leader *corev1.Pod) {
	var why error
	endpoint := func(pod *corev1.Pod) scrape.Endpoint { return Endpoint(f, pod) }
	err := f.Within(ctx, target.BudgetController, func(ctx context.Context) error {
		return fault.Poll(ctx, func(ctx context.Context) (bool, error) {
			var err error
			// The last try is cut short, and says only that.
			if leader, err = leaderAmong(ctx, f.Client(), Pods(ctx, f), endpoint); why == nil || ctx.Err() == nil {
				why = err
			}
			return leader != nil, nil
		})
	})
	if err != nil {
		f.Must(errors.Join(err, why), "find Karpenter's leader")
	}
	return leader
}

// leaderAmong goes by the Lease. That names a host, which in a sandbox all replicas share, so where it does not tell,
// each is asked. The error says why there is no leader.
func leaderAmong(
	ctx context.Context, api client.Reader, pods []*corev1.Pod, endpoint func(*corev1.Pod) scrape.Endpoint,
) (*corev1.Pod, error) {
	if len(pods) == 0 {
		return nil, errors.New("it has no replica")
	}
	if len(pods) == 1 && setting(pods[0], "DISABLE_LEADER_ELECTION") == "true" {
		return pods[0], nil
	}
	lease, key := &coordinationv1.Lease{}, client.ObjectKey{
		Namespace: cmp.Or(setting(pods[0], "LEADER_ELECTION_NAMESPACE"), pods[0].Namespace),
		Name:      cmp.Or(setting(pods[0], "LEADER_ELECTION_NAME"), "karpenter-leader-election"),
	}
	why := api.Get(ctx, key, lease)
	if why == nil {
		// A holder is a host's name and a random id.
		host, _, _ := strings.Cut(lo.FromPtr(lease.Spec.HolderIdentity), "_")
		holders := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return isHost(pod, host) && renewedBy(lease, pod) })
		if len(holders) == 1 {
			return holders[0], nil
		}
		why = fmt.Errorf("the Lease %s is held by %q, which is no live replica", key, host)
	}
	for _, pod := range pods {
		// A firewall drops the call without an answer, and the Lease may name a new holder meanwhile.
		brief, cancel := context.WithTimeout(ctx, 20*time.Second)
		reading, err := endpoint(pod).Read(brief)
		if cancel(); err == nil && reading.Leads {
			return pod, nil
		}
		why = errors.Join(why, err)
	}
	return nil, why
}

// isHost knows that a pod on its node's network has the node's name, with or without a domain.
func isHost(pod *corev1.Pod, host string) bool {
	if !pod.Spec.HostNetwork {
		return host == cmp.Or(pod.Spec.Hostname, pod.Name)
	}
	short := func(name string) string { return strings.Split(name, ".")[0] }
	return host != "" && short(host) == short(pod.Spec.NodeName)
}

// renewedBy is false of a pod that has only taken the dead holder's place on its host.
func renewedBy(lease *coordinationv1.Lease, pod *corev1.Pod) bool {
	// A timestamp of creation is cut to whole seconds.
	return pod.Status.Phase == corev1.PodRunning &&
		lo.FromPtr(lease.Spec.RenewTime).After(pod.CreationTimestamp.Add(time.Second))
}

func setting(pod *corev1.Pod, name string) string {
	return kube.Variable(name, pod.Spec.Containers[0]).Value
}
