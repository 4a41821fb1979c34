// Package harness does what comes before and after a spec: it checks needs, gives a verdict, keeps the evidence and
// cleans up, also after a run that has died.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"sync"

	"sigs.k8s.io/e2e-framework/pkg/envconf"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/disk"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/session"
)

// Harness runs specs on one target, one at a time: KubeVirt's TSC hint and Karpenter's
// provisioning are cluster-wide, so two specs would disturb each other.
type Harness struct {
	session *session.Session
	// Dirty is set when a spec was not cleaned up after. The target must not be used again.
	Dirty bool
	// CleanupError is why the last clean-up failed, if one has.
	CleanupError string
	monitoring   sync.Once
	// sharedNodes is the clean-up that is put off while smoke specs hand their nodes on.
	sharedNodes *cleanup
}

// Connect finds out what a target offers, and starts watching it.
func Connect(ctx context.Context, on target.Target, options session.Options) (*Harness, error) {
	s, err := session.Connect(on, options)
	if err != nil {
		return nil, err
	}
	return &Harness{session: s}, discover(ctx, s)
}

func (h *Harness) newFramework(namespace string, spec session.Spec) *framework.Framework {
	s := h.session
	return &framework.Framework{
		Env: envconf.New().WithClient(s.Klient).WithNamespace(namespace), KubeVirt: s.KubeVirt,
		Session: s, State: s.NewState(namespace, spec),
	}
}

// Release removes the nodes that were kept for a further smoke spec.
func (h *Harness) Release() error {
	kept := h.sharedNodes
	if h.sharedNodes = nil; kept == nil {
		return nil
	}
	if end := kept.f.Try(func() { kept.run() }); !end.Passed() {
		h.Dirty, h.CleanupError = true, end.Reason
		return errors.New(end.Reason)
	}
	return nil
}

// Preview says what a run would do on a shared cluster, and changes nothing. Its error is why no run may start.
func (h *Harness) Preview(ctx context.Context, specs []session.Spec) (plan nodepool.Plan, notes []string, err error) {
	runs := slices.DeleteFunc(slices.Clone(specs), func(spec session.Spec) bool { return h.WhySkipped(spec) != "" })
	if len(runs) == 0 || !h.session.Features[framework.Karpenter] {
		return plan, nil, nil
	}
	// The copies are those of smoke specs only if all are.
	like := slices.MinFunc(specs, func(a, b session.Spec) int { return a.Smoke - b.Smoke })
	f := h.newFramework(kube.RunPrefix+h.session.Options.RunID+"-SPEC", like)
	plan, err = nodepool.Preview(ctx, f)
	if slices.ContainsFunc(runs, func(spec session.Spec) bool { return spec.Kind == session.KindDrill }) {
		if _, missing := exec.LookPath(h.session.Target.Kubectl()); missing != nil {
			err = errors.Join(err, fmt.Errorf("drills apply their remedies with kubectl: %w", missing))
		}
	}
	hasDisks := func(spec session.Spec) bool { return slices.Contains(spec.Needs, framework.DataVolumes) }
	if slices.ContainsFunc(runs, hasDisks) {
		if end := f.Try(func() { disk.Class(ctx, f) }); !end.Passed() {
			notes = append(notes, "The specs with disks cannot pass. "+end.Reason)
		}
	}
	return plan, notes, err
}
