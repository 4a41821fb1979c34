package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/text"
)

const (
	// The API server keeps an Event for an hour.
	noteEvery    = 30 * time.Minute
	notesPerLook = 100
)

var errMayNotWrite = errors.New("this user may not create events beside every stuck VM")

// writeEvents puts the cause where the owner of a VM looks first.
func (w *Watcher) writeEvents(ctx context.Context, snapshot *evidence.Snapshot) {
	if w.WriteEvent == nil || len(w.Faults) == 0 {
		return
	}
	guests := map[finding.Subject]evidence.Object{}
	for _, vm := range snapshot.VMs {
		guests[evidence.SubjectOf(vm)] = vm
	}
	for _, vmi := range snapshot.VMIs {
		guests[evidence.SubjectOf(vmi)] = vmi
	}
	ctx, cancel := context.WithTimeout(ctx, postFor)
	defer cancel()
	now, left := snapshot.TakenAt, notesPerLook
	for _, f := range w.Faults {
		for _, e := range f.lasting(now, w.StuckFor) {
			if guests[e.Subject] == nil || now.Sub(e.NotedAt) < noteEvery || left == 0 {
				continue
			}
			left--
			err := w.WriteEvent(ctx, eventOn(guests[e.Subject], f, now))
			if apierrors.IsForbidden(err) {
				w.failed(toEvent, errMayNotWrite) // Another namespace may allow it.
			} else if w.failed(toEvent, err) {
				return
			}
			e.NotedAt = now
		}
	}
}

func eventOn(guest evidence.Object, f *fault, now time.Time) *corev1.Event {
	const component = "shakedown"
	subject, said := evidence.SubjectOf(guest), string(f.Cause)+"."
	// A summary may be about another tenant's VM.
	if f.finding.Subject == subject {
		said = string(f.Cause) + ": " + text.OneLine(text.Scrub(f.finding.Summary), 800)
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: subject.Namespace, GenerateName: component + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: virtv1.GroupVersion.String(), Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name,
			UID: guest.GetUID(),
		},
		Type: corev1.EventTypeWarning, Reason: message.ReasonDiagnosis,
		Message: fmt.Sprintf("%s See `%s`.", said, runbook(f.Cause)),
		Source:  corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}
