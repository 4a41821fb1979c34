package framework

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/session"
)

// Snapshot collects the cluster and the spec's namespace as they are now.
func (f *Framework) Snapshot(ctx context.Context) *evidence.Snapshot {
	snapshot, err := f.Session.Collector.Collect(ctx, f.State.Focus())
	f.Must(err, "collect evidence")
	return snapshot
}

// Diagnose shows the classifier what an operator could collect now, and nothing about the spec.
func (f *Framework) Diagnose(ctx context.Context) []finding.Finding {
	return diagnose.Diagnose(f.Snapshot(ctx)).Findings
}

// KeepEvidence saves a snapshot as the spec's evidence, and returns the findings in it.
func KeepEvidence(f *Framework, snapshot *evidence.Snapshot) []finding.Finding {
	findings, result := diagnose.Diagnose(snapshot).Findings, f.State.Result
	result.Evidence = filepath.Join("evidence", result.ID)
	dir := filepath.Join(f.Session.Options.ReportDir, result.Evidence)
	f.Must(os.RemoveAll(dir), "replace the evidence of an earlier run")
	f.Must(snapshot.WriteBundle(dir), "save evidence")
	return findings
}

// A verdictWatch decides when waiting any longer is pointless: Karpenter has rejected the pod,
// and the same cause has held through two more of its rounds.
type verdictWatch struct {
	pod        types.UID
	rejections int
	cause      finding.Cause
	held       int
	// remedied is a cause that may linger until lingersUntil.
	remedied     finding.Cause
	lingersUntil time.Time
}

// longestBackOff is that of Karpenter's controllers. One that has kept failing sees a remedy only after it.
const longestBackOff = time.Minute

func (w *verdictWatch) settled(pod types.UID, rejections int, cause finding.Cause) bool {
	const confirmingRounds = 2
	if w.held++; pod != w.pod || cause != w.cause || (cause == w.remedied && time.Now().Before(w.lingersUntil)) {
		w.held = 0
	}
	w.pod, w.rejections, w.cause = pod, rejections, cause
	return cause != "" && cause != finding.Unknown && w.held >= confirmingRounds
}

// AwaitStart waits for a workload to run. If it does not, it records the findings and says how the wait ended.
// Pod gives the workload's present pod, or nil.
func (f *Framework) AwaitStart(
	ctx context.Context, budget target.Budget, pod func() *corev1.Pod, runs func() bool,
) (stalled string) {
	limited, cancel := context.WithTimeout(ctx, f.Budget(budget))
	defer cancel()
	var watch verdictWatch
	if f.State.Remedied {
		watch.remedied, watch.lingersUntil = f.lastCause, time.Now().Add(longestBackOff)
	}
	for {
		var current *corev1.Pod
		running := false
		timedOut := f.Session.Watcher.Until(limited, func() bool {
			current, running = pod(), runs()
			if running || current == nil || current.Spec.NodeName != "" {
				return running
			}
			rejections := f.Session.Rounds.Rejections(current)
			return rejections > 0 && (current.UID != watch.pod || rejections > watch.rejections)
		}) != nil
		if running {
			return ""
		}
		snapshot := f.Snapshot(ctx)
		findings, result := diagnose.Diagnose(snapshot).Findings, f.State.Result
		var cause finding.Cause
		if len(findings) > 0 {
			cause = findings[0].Cause
		}
		switch {
		case timedOut:
			stalled = f.Spent(budget)
		case watch.settled(current.UID, f.Session.Rounds.Rejections(current), cause) && !runs():
			stalled = "while Karpenter rejected it in three rounds for the same cause"
		default:
			continue
		}
		// A drill keeps what was said before its remedy.
		if f.lastCause = cmp.Or(cause, finding.Unknown); result.Evidence == "" {
			result.Findings = KeepEvidence(f, snapshot)
		} else if cause != "" {
			stalled += ", now with the cause " + string(cause)
			if f.State.Spec.Kind == session.KindDrill && f.State.Remedied {
				result.Findings = append(result.Findings, findings[0])
			}
		}
		return stalled
	}
}
