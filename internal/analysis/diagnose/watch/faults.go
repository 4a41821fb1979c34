package watch

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/text"
)

// A fault is a finding, followed from look to look while its subjects come and go.
type fault struct {
	Cause finding.Cause `json:"cause"`
	Item  string        `json:"item,omitempty"`
	Since time.Time     `json:"since"`
	// Alert is nil until the fault has lasted. Named is its subject at that time, and stays, since labels must.
	Alert    *alert          `json:"alert,omitempty"`
	Named    finding.Subject `json:"named"`
	Episodes []*episode      `json:"episodes"`
	// Unread has the resources without which it has shown.
	Unread []string `json:"unread,omitempty"`

	// finding is nil if the last look did not show it. Missed is set if that look could have.
	finding *finding.Finding
	missed  bool
}

// An episode lasts while one subject has one fault. It is saved once.
type episode struct {
	Subject finding.Subject `json:"subject"`
	Since   time.Time       `json:"since"`
	Saved   bool            `json:"saved,omitempty"`
	// NotedAt is the time of its last Event.
	NotedAt time.Time `json:"notedAt,omitzero"`
}

func (f *fault) lasting(now time.Time, stuckFor time.Duration) []*episode {
	return lo.Filter(f.Episodes, func(e *episode, _ int) bool { return f.finding != nil && now.Sub(e.Since) >= stuckFor })
}

// unsettled reports whether the mere passing of time will bring something to do.
func (f *fault) unsettled() bool {
	return f.missed || (f.finding != nil && slices.ContainsFunc(f.Episodes, func(e *episode) bool { return !e.Saved }))
}

// nextDue is when the oldest fault that has not lasted yet will have.
func (m *memory) nextDue(stuckFor time.Duration) (due time.Time, waits bool) {
	f, waits := lo.Find(m.Faults, func(f *fault) bool { return f.Alert == nil })
	return lo.FromPtr(f).Since.Add(stuckFor), waits
}

// follow takes in a diagnosis. It returns why that cannot be trusted to show every fault, or nothing.
func (w *Watcher) follow(snapshot *evidence.Snapshot, found diagnose.Examination) (blind string) {
	now, unread := snapshot.TakenAt, snapshot.Unread()
	if lacks := found.Report.Lacks(); len(lacks) > 0 {
		blind = lacks[0].What + ": " + lacks[0].Why
	}
	lacking, shown := blind != "", w.match(found.Faults, now, unread)
	w.Faults = slices.DeleteFunc(w.Faults, func(f *fault) bool {
		lost := lo.Without(unread, f.Unread...)
		switch f.finding = nil; {
		case shown[f] != nil:
			f.renew(shown[f], now, unread)
			if f.Alert == nil && now.Sub(f.Since) >= w.StuckFor {
				w.raise(f)
			}
		case f.Alert == nil:
			return true
		case lacking || len(lost) > 0:
			blind = cmp.Or(blind, string(f.Cause)+" may only be hidden: cannot read "+text.List(lost)+" any more")
		case !f.missed:
			// A pod that is being replaced shows no fault for a moment.
			f.missed = true
		default:
			w.Log("cleared: " + string(f.Cause) + " on " + f.Named.String())
			w.post(f.Alert.endedAt(now))
			return true
		}
		return false
	})
	return blind
}

// match files each finding under the fault of its cause that has its item, or else one of its subjects.
// It adds the faults that are new.
func (w *Watcher) match(findings []diagnose.Fault, now time.Time, unread []string) map[*fault][]diagnose.Fault {
	type key struct {
		cause   finding.Cause
		item    string
		subject finding.Subject
	}
	byItem, bySubject, shown := map[key]*fault{}, map[key]*fault{}, map[*fault][]diagnose.Fault{}
	for _, f := range w.Faults {
		byItem[key{cause: f.Cause, item: f.Item}], bySubject[key{cause: f.Cause, subject: f.Named}] = f, f
		for _, e := range f.Episodes {
			bySubject[key{cause: f.Cause, subject: e.Subject}] = f
		}
	}
	for _, found := range findings {
		found.Item = text.Scrub(found.Item)
		f := byItem[key{cause: found.Cause, item: found.Item}]
		for _, subject := range found.Subjects {
			f = cmp.Or(f, bySubject[key{cause: found.Cause, subject: subject}])
		}
		if f == nil {
			f = &fault{Cause: found.Cause, Since: now, Named: found.Subjects[0], Unread: unread}
			w.Faults = append(w.Faults, f)
		}
		for _, subject := range found.Subjects {
			bySubject[key{cause: found.Cause, subject: subject}] = f
		}
		shown[f] = append(shown[f], found)
	}
	return shown
}

func (f *fault) renew(findings []diagnose.Fault, now time.Time, unread []string) {
	known := lo.KeyBy(f.Episodes, func(e *episode) finding.Subject { return e.Subject })
	if f.missed {
		clear(known)
	}
	subjects := lo.Uniq(lo.FlatMap(findings, func(one diagnose.Fault, _ int) []finding.Subject { return one.Subjects }))
	f.Episodes = lo.Map(subjects, func(subject finding.Subject, _ int) *episode {
		return cmp.Or(known[subject], &episode{Subject: subject, Since: now})
	})
	f.finding, f.Item, f.missed = new(findings[0].Finding), findings[0].Item, false
	f.Unread = lo.Intersect(f.Unread, unread)
}

func (w *Watcher) raise(f *fault) {
	f.Named = f.Episodes[0].Subject
	f.Alert = f.alert()
	w.Log("stuck: " + string(f.Cause) + " on " + f.Named.String())
	w.post(*f.Alert)
}
