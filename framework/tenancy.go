package framework

import (
	"context"
	"errors"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/reports"
)

// A tenancy is the namespace, pools and nodes that the smoke specs hand on, since a metal node takes long to boot.
type tenancy struct {
	// last is the spec that had them last.
	last  *Framework
	pools *Pools
}

func (f *Framework) sharesNodes() bool { return f.session.shared != nil && f.spec.Smoke > 0 }

// inherit tells the recorder of the nodes that are there already.
func (f *Framework) inherit(ctx context.Context) {
	for _, claim := range f.NodeClaims(ctx) {
		f.recorder.observe(claim, false)
	}
	for _, node := range f.Nodes(ctx) {
		f.recorder.observe(node, false)
	}
}

// vacate removes all but the spec's pools and their nodes.
func (f *Framework) vacate(ctx context.Context) {
	f.undoFaults(ctx, func(*fault.Injection) bool { return true })
	f.deleteWorkloads(ctx)
	f.awaitNoWorkloads(ctx)
	f.deleteSubnets(ctx)
}

// Release removes the nodes that were kept for a further smoke spec.
func (s *Session) Release() error {
	kept := s.tenancy.last
	if s.tenancy = (tenancy{}); kept == nil {
		return nil
	}
	if end := attempt(func() { kept.cleanUp(s.target.Context()) }); end.verdict != reports.Passed {
		s.dirty = true
		return errors.New(end.reason)
	}
	return nil
}
