package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// Clients are what the spec's faults act through.
func (s *State) Clients() fault.Clients {
	evicter, _ := s.session.Provider().(target.Evicter)
	return fault.Clients{
		Kube: s.session.Client, Cloud: s.session.Target.Cloud(), Evicter: evicter, Namespace: s.Namespace, Labels: s.Labels(),
		Images: s.session.Limits.Mirror(),
	}
}

// WatchFault halts the run if somebody stops a fault's experiment before it is undone.
func (s *State) WatchFault(ctx context.Context, in *fault.Injection) {
	if s.session.Shared != nil && in.Undo().Experiments {
		ctx, s.unwatch[in] = context.WithCancel(ctx)
		go s.session.watchForStop(ctx, in.Held)
	}
}

// UndoFaults goes on after an undo that failed, and keeps that for another try.
func (s *State) UndoFaults(ctx context.Context, due func(*fault.Injection) bool) (failures error) {
	for i, in := range slices.Backward(s.Injections) {
		if !due(in) {
			continue
		}
		if stop := s.unwatch[in]; stop != nil {
			stop() // The undo's own stop is no emergency.
			delete(s.unwatch, in)
		}
		revert := func(ctx context.Context) error { return in.Undo().Revert(ctx, s.Clients()) }
		if err := s.session.Within(ctx, target.BudgetFault, revert); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", in.Name, err))
		} else {
			s.Injections = slices.Delete(s.Injections, i, i+1)
		}
	}
	return failures
}

// CheckOwnership asks the cloud and the API server, and no cache, whether a fault may hit some nodes.
func (s *State) CheckOwnership(ctx context.Context, nodes []*corev1.Node) error {
	if s.session.Shared == nil || len(nodes) == 0 {
		return nil
	}
	if err := s.checkTags(ctx, nodes); err != nil {
		return err
	}
	for _, node := range nodes {
		var now corev1.Node
		if err := s.session.Client.Get(ctx, client.ObjectKeyFromObject(node), &now); err != nil {
			return err
		}
		if now.UID != node.UID || now.Spec.ProviderID != node.Spec.ProviderID || now.Labels[kube.LabelSpec] != s.Namespace {
			return fmt.Errorf("node %s is no longer the one that the spec's pool launched", node.Name)
		}
		if held, err := s.occupiedNow(ctx, now); err != nil {
			return err
		} else if held != nil {
			return errors.New(held[0].String())
		}
	}
	return nil
}

func (s *State) checkTags(ctx context.Context, nodes []*corev1.Node) error {
	provider := s.session.Provider()
	if provider == nil {
		s.NotChecked("the tags of the machines that faults hit",
			"there is no access to the cloud, so only their nodes were checked")
		return nil
	}
	own, err := provider.Machines(ctx, s.Namespace+"-")
	for _, node := range nodes {
		if machine := target.Machine(kube.InstanceID(node.Spec.ProviderID)); err == nil && !slices.Contains(own, machine) {
			return fmt.Errorf("the machine %s of node %s is not tagged with one of the spec's pools", machine, node.Name)
		}
	}
	return err
}
