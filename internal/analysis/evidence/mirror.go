package evidence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/shakedown/shakedown/framework/finding"
)

// Mirror keeps what Collect would list up to date by watching it. It is not for concurrent use.
// Its snapshots share their objects, which must not be written to.
type Mirror struct {
	*Collector
	focus  Focus
	sharer *sharer
	broken chan struct{}

	informers map[source]*informer
	// live has those that work, in the order in which Collect reads, and outline the coverage and gaps that they leave.
	live    []*informer
	outline *Snapshot
	// changed outlasts a Sync that fails.
	changed bool
}

// Mirror reads nothing before its first Sync.
func (c *Collector) Mirror(focus Focus) *Mirror {
	return &Mirror{
		Collector: c, focus: focus, sharer: newSharer(), broken: make(chan struct{}, 1),
		informers: map[source]*informer{},
	}
}

// Broken signals that a watch has ended, so that a Sync is due.
func (m *Mirror) Broken() <-chan struct{} { return m.broken }

// Sync starts the watches that are missing, as for a new CRD or after an outage, and they last as long as the context.
// It reports whether more than heartbeats has changed since the last Snapshot. After an error the mirror is stale.
func (m *Mirror) Sync(ctx context.Context) (changed bool, err error) {
	if err := m.checkServer(ctx); err != nil {
		return false, err
	}
	outline, asked := &Snapshot{Focus: m.focus}, map[source]bool{}
	m.live = nil
	if err := m.collectKinds(ctx, outline, "watch", func(from source) error {
		asked[from] = true
		return m.follow(ctx, from)
	}); err != nil {
		return false, err
	}
	for from, i := range m.informers {
		if !asked[from] {
			m.changed = m.changed || i.objects != nil
			i.end(context.Canceled)
			delete(m.informers, from)
		}
	}
	for _, i := range m.live {
		if err := context.Cause(i.alive); err != nil {
			return false, fmt.Errorf("watching %s: %w", i.kind.resource, err)
		}
		m.changed = i.catchUp() || m.changed
	}
	m.changed = m.changed || m.outline == nil || !maps.Equal(outline.Coverage, m.outline.Coverage)
	m.outline = outline
	return m.changed, nil
}

// Without etcd, watches stay open and silent. And a server that is starting denies rights and CRDs that it has.
var unfitServer = regexp.MustCompile(`\[-\]((?:etcd|informer-sync|poststarthook/|autoregister)\S*)`)

// checkServer leaves any other failure to the calls that follow.
func (m *Mirror) checkServer(ctx context.Context) error {
	checks, err := m.get("/readyz").MaxRetries(0).Do(ctx).Raw()
	if failed := unfitServer.FindSubmatch(checks); failed != nil {
		return fmt.Errorf("the API server at %s is not ready: its check %s fails", m.host, failed[1])
	} else if _, answered := errors.AsType[*apierrors.StatusError](err); err != nil && !answered {
		return fmt.Errorf("cannot read the cluster at %s: %w", m.host, err)
	}
	return nil
}

func (m *Mirror) follow(ctx context.Context, from source) error {
	i := m.informers[from]
	if i != nil && i.alive.Err() == nil {
		m.live = append(m.live, i)
		return nil
	}
	if i != nil {
		m.changed, i = m.changed || i.objects != nil, i.emptied()
		m.informers[from] = i
		// Asking again for what was refused or absent must not list it each time.
		if why := context.Cause(i.alive); apierrors.IsForbidden(why) || apierrors.IsNotFound(why) {
			body, err := from.request(m.client.Discovery().RESTClient()).Param("watch", "true").Stream(ctx)
			if err != nil {
				return err
			}
			_ = body.Close() // Only the answer matters.
		}
	}
	i = &informer{source: from, collector: m.Collector, sharer: m.sharer}
	m.informers[from] = i
	i.start(ctx, func() {
		select {
		case m.broken <- struct{}{}:
		default:
		}
	})
	if err := context.Cause(i.alive); err != nil {
		m.informers[from] = i.emptied()
		return err
	}
	m.live, m.changed = append(m.live, i), true
	return nil
}

// Snapshot is what Collect would have returned at the last Sync, which must have succeeded. The logs are read now.
func (m *Mirror) Snapshot(ctx context.Context) *Snapshot {
	s := &Snapshot{Focus: m.focus, Coverage: m.outline.Coverage, Gaps: slices.Clone(m.outline.Gaps)}
	s.entries = make(map[finding.Subject]entry, lo.SumBy(m.live, func(i *informer) int { return len(i.objects) }))
	for _, i := range m.live {
		for _, key := range slices.Sorted(maps.Keys(i.objects)) {
			s.addListed(i.kind, i.objects[key])
		}
	}
	// A kubelet or a cloud that does not answer must not hold an alert back for long.
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	m.finish(ctx, s)
	m.changed = false
	return s
}
