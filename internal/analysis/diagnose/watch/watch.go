// Package watch follows a cluster's faults. It tells of each one that lasts, and saves its evidence before someone
// redeploys it away.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/text"
)

const (
	// Time alone can make something stuck, and logs cannot be watched. So a cluster in which nothing changes is judged
	// this often if all is well, and if something is known to be stuck.
	whileWell, whileStuck = 5 * time.Minute, time.Minute
	// predictEvery is the least time between two predictions.
	predictEvery = 2 * time.Minute
	// whileBlind is the longest time between two looks at a cluster that does not answer.
	whileBlind = 5 * time.Second
	// blindFor lets an API server restart without a post.
	blindFor = 2 * time.Minute
)

// Cluster is an evidence.Mirror.
type Cluster interface {
	Sync(context.Context) (changed bool, err error)
	Snapshot(context.Context) *evidence.Snapshot
	Broken() <-chan struct{}
	Now() time.Time
}

// Watcher looks at a cluster again and again, since being stuck is the absence of change.
type Watcher struct {
	Cluster            Cluster
	Interval, StuckFor time.Duration
	Store              Store
	Log                func(line string)
	Show               func(finding.Report)

	// Each of these may be nil.
	Metrics    net.Listener
	Webhook    *Webhook
	WriteEvent func(context.Context, *corev1.Event) error
	// Identity names what is watched. If it is set, a restart goes on with the faults and posts that were open.
	Identity string

	memory
	meter *meter
	// restUntil is when a cluster that does not change is judged again.
	restUntil              time.Time
	predictedAt, saveAfter time.Time
	unpredicted            bool
	// complaints has the last failure of each output, which is logged once.
	complaints map[output]string
}

// Run returns when the context ends. An outage is no reason to stop, so only a cluster that was never seen ends it.
func (w *Watcher) Run(ctx context.Context) error {
	if w.Interval <= 0 || w.StuckFor < 0 || w.Store.MaxBundles < 1 || w.Store.MaxMiB < 1 {
		return errors.New("--interval, --max-bundles and --max-mib must be above zero, and --stuck-for not below")
	}
	if err := w.Store.Open(); err != nil {
		return err
	}
	w.meter, w.complaints = newMeter(w.Interval), map[output]string{}
	seenBefore := w.recall()
	w.meter.publish(&w.memory, nil, false)
	if w.Metrics != nil {
		w.Log("serving metrics at http://" + w.Metrics.Addr().String() + "/metrics")
		defer w.meter.serve(w.Metrics)()
	}
	for first, early := true, false; ; first = false {
		began := time.Now()
		err := w.look(ctx)
		switch {
		case ctx.Err() != nil:
			w.remember()
			return nil
		case err != nil && first && !seenBefore:
			return err
		case err != nil:
			w.restUntil = time.Time{}
			w.noteSight(err.Error())
			w.meter.publish(&w.memory, nil, false)
			w.tell(ctx)
		}
		if first {
			debug.FreeOSMemory() // The lists are over.
			w.Log(fmt.Sprintf("watching; whatever stays stuck for %s is saved to %s", w.StuckFor, w.Store.Dir))
		}
		pause := w.Interval - time.Since(began)
		if err != nil {
			pause = min(w.Interval, whileBlind)
		} else if due, waits := w.nextDue(w.StuckFor); waits {
			pause = min(pause, max(due.Sub(w.Cluster.Now()), time.Second))
		}
		// A watch that keeps breaking must not have its kind listed without a pause.
		broken := lo.Ternary(early, nil, w.Cluster.Broken())
		select {
		case <-ctx.Done():
			return nil
		case <-broken:
			early = true
		case <-time.After(pause):
			early = false
		}
	}
}

func (w *Watcher) look(ctx context.Context) error {
	changed, err := w.Cluster.Sync(ctx)
	if err != nil {
		return err
	}
	w.unpredicted = w.unpredicted || changed
	if now := w.Cluster.Now(); !changed && now.Before(w.restUntil) && !w.predictionIsDue(now) {
		w.meter.looked()
		w.tell(ctx)
		return nil
	}
	snapshot := w.Cluster.Snapshot(ctx)
	if ctx.Err() != nil {
		return ctx.Err() // The logs are missing.
	}
	found := diagnose.Examine(snapshot)
	w.noteSight(w.follow(snapshot, found))
	w.meter.judged(snapshot, found)
	w.meter.publish(&w.memory, found.Report.Checked, true)
	// The page goes first, since a large bundle takes a while.
	w.tell(ctx)
	w.writeEvents(ctx, snapshot)
	w.save(snapshot, found.Report)
	w.remember()
	w.restUntil = snapshot.TakenAt.Add(w.rest(found.Report))
	if w.predictionIsDue(snapshot.TakenAt) {
		w.meter.predicted(preflight.Check(snapshot))
		w.predictedAt, w.unpredicted = snapshot.TakenAt, false
	}
	return nil
}

func (w *Watcher) predictionIsDue(now time.Time) bool {
	return w.Metrics != nil && w.unpredicted && now.Sub(w.predictedAt) >= predictEvery
}

// rest is how long a verdict holds if no object changes.
func (w *Watcher) rest(report finding.Report) time.Duration {
	switch {
	case slices.ContainsFunc(report.Checked, func(t finding.Tally) bool { return t.OnItsWay > 0 }),
		slices.ContainsFunc(w.Faults, (*fault).unsettled):
		return 0
	case len(w.Faults) > 0, w.Blind != nil:
		return whileStuck
	}
	return whileWell
}

// noteSight takes the reason for which the watcher cannot vouch for the cluster, which is empty if it can.
func (w *Watcher) noteSight(why string) {
	now := w.Cluster.Now()
	if why == "" {
		if w.Blind != nil {
			w.Log("can see again, after " + now.Sub(w.Blind.Since).String())
			if w.Blind.Posted {
				w.post(w.Blind.alert().endedAt(now))
			}
		}
		w.Blind = nil
		return
	}
	w.Blind = cmp.Or(w.Blind, &blindness{Since: now})
	if why = text.Scrub(text.OneLine(why, 500)); why != w.Blind.Why {
		w.Blind.Why = why
		w.Log("blind, so no fault will be called over: " + why)
	}
	if !w.Blind.Posted && now.Sub(w.Blind.Since) >= blindFor {
		w.Blind.Posted = true
		w.post(w.Blind.alert())
	}
}

// save makes one bundle for all subjects that have become due.
func (w *Watcher) save(snapshot *evidence.Snapshot, report finding.Report) {
	var due []*episode
	var cause finding.Cause
	for _, f := range w.Faults {
		for _, e := range f.lasting(snapshot.TakenAt, w.StuckFor) {
			if !e.Saved {
				due, cause = append(due, e), cmp.Or(cause, f.Cause)
			}
		}
	}
	if len(due) == 0 || snapshot.TakenAt.Before(w.saveAfter) {
		return
	}
	path, err := w.Store.Save(snapshot, cause)
	if w.failed(toBundle, err) {
		w.saveAfter = snapshot.TakenAt.Add(whileStuck) // Each try packs the whole cluster.
		return
	}
	for _, e := range due {
		e.Saved = true
	}
	w.Log("saved " + path)
	w.Show(report)
}

// An output is where a watcher writes. None that fails keeps it from the others.
type output string

const (
	toBundle  output = "bundle"
	toEvent   output = "event"
	toState   output = "state"
	toWebhook output = "webhook"
)

func (w *Watcher) failed(to output, err error) bool {
	if err == nil {
		delete(w.complaints, to)
		return false
	}
	w.meter.failures.WithLabelValues(string(to)).Inc()
	if w.complaints[to] != err.Error() {
		w.complaints[to] = err.Error()
		w.Log(fmt.Sprintf("will try again: %s: %v", to, err))
	}
	return true
}
