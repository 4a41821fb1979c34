package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/guard"
)

// View shares its objects with the cache.
func (s *Session) View(ctx context.Context) guard.View {
	var (
		nodes     corev1.NodeList
		pods      corev1.PodList
		claims    karpv1.NodeClaimList
		vmis      virtv1.VirtualMachineInstanceList
		kubeVirts virtv1.KubeVirtList
	)
	for _, list := range []client.ObjectList{&nodes, &pods, &claims, &vmis, &kubeVirts} {
		_ = s.Watcher.List(ctx, list, client.UnsafeDisableDeepCopy) // A kind that the cluster lacks has none.
	}
	return guard.View{
		At: time.Now(), Nodes: nodes.Items, Pods: pods.Items, Claims: claims.Items, VMIs: vmis.Items,
		KubeVirts: kubeVirts.Items, CutZone: ptr.Deref(s.CutZone.Load(), ""),
	}
}

// Monitor halts the run at a cap, or when others suffer.
// It looks on a timer, since time and cost pass without any change.
func (s *Session) Monitor() {
	halted := s.Shared.Halted()
	go s.watchForStop(halted, s.Target.Cloud().CheckSafetyLever)
	monitor := &guard.Monitor{RunID: s.Options.RunID, Limits: s.Limits, MaxPending: s.Target.Budget(target.BudgetNewNode)}
	for ticks := time.Tick(500 * time.Millisecond); halted.Err() == nil; <-ticks {
		if reason := monitor.Check(s.View(halted)); reason != nil {
			s.Shared.Halt(fmt.Errorf("stopped, because %w", reason))
		}
	}
}

// HaltOnStop ends the run if an error is an emergency stop.
func (s *Session) HaltOnStop(err error) {
	if s.Shared != nil && errors.Is(err, target.ErrEmergencyStop) {
		s.Shared.Halt(fmt.Errorf("stopped, because %w", err))
	}
}

// watchForStop lasts as long as the context. Other errors are left to the next step of a fault, which asks again.
func (s *Session) watchForStop(ctx context.Context, check func(context.Context) error) {
	_ = fault.Poll(ctx, func(ctx context.Context) (bool, error) {
		if err := check(ctx); ctx.Err() == nil {
			s.HaltOnStop(err)
		}
		return false, nil
	})
}
