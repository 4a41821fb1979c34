package diagnose

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/message"
)

// A stall is one object's trouble. Stalls with the same cause and item are one fault.
type stall struct {
	cause.Match
	subject finding.Subject
	// explain is called only for the few stalls that a finding quotes.
	explain func() cause.Draft
	// background is reported only when it explains something that is stuck now.
	background bool
}

type fault struct {
	own, symptoms []stall
	subjects      map[finding.Subject]bool
	// pools has those whose launches it stops, and beyondGuests is set unless it shows in VMs alone.
	pools        map[string]bool
	beyondGuests bool
}

func (c *cluster) report(stalls ...stall) { c.stalls = append(c.stalls, stalls...) }

// reportIf reports stalls, as background unless the operator asked about their subject.
func (c *cluster) reportIf(asked bool, stalls ...stall) {
	for _, s := range stalls {
		s.background = !asked
		c.report(s)
	}
}

// amend adds to a stall's finding, when and if that is made.
func amend(s stall, complete func(cause.Draft)) stall {
	explain := s.explain
	s.explain = func() cause.Draft {
		d := explain()
		complete(d)
		return d
	}
	return s
}

// citing puts a fact about an object before the messages.
func citing(s stall, object evidence.Object, field, fact string) stall {
	return amend(s, func(d cause.Draft) { d.Evidence = slices.Insert(d.Evidence, 0, d.Cite(object, field, fact)) })
}

// faults groups the stalls, and files each symptom under its root.
func (c *cluster) faults() []*fault {
	type key struct {
		cause finding.Cause
		item  string
	}
	var all []*fault
	byKey, byCause := map[key]*fault{}, map[finding.Cause][]*fault{}
	where := newWhereabouts(c)
	rootAmong := func(s stall, ids []finding.Cause, sameSubject bool) *fault {
		if s.Item == "" && s.subject.Name != "" && s.Cause != finding.Unknown &&
			slices.ContainsFunc(byCause[s.Cause], func(f *fault) bool { return f.subjects[s.subject] }) {
			return nil // It is a vaguer word on what the subject is known to have.
		}
		for _, id := range ids {
			for _, root := range byCause[id] {
				if id != s.Cause && root.own[0].Explains(s.subject) &&
					(!sameSubject || s.subject.Name == "" || root.subjects[finding.Subject{}] ||
						root.subjects[s.subject]) && !where.apart(root, s, sameSubject) {
					return root
				}
			}
		}
		return nil
	}
	// Roots rank before their symptoms. Within a cause, what says most comes first.
	slices.SortStableFunc(c.stalls, func(a, b stall) int {
		return cmp.Or(cause.Rank(a.Cause)-cause.Rank(b.Cause), min(len(b.Item), 1)-min(len(a.Item), 1),
			len(a.SymptomOf)-len(b.SymptomOf))
	})
	for _, s := range c.stalls {
		if root := cmp.Or(rootAmong(s, s.SymptomOf, s.Personal), rootAmong(s, cause.RootsOf(s.Cause), true)); root != nil {
			root.symptoms = append(root.symptoms, s)
			continue
		}
		f := byKey[key{s.Cause, s.Item}]
		if f == nil && s.Item == "" && len(byCause[s.Cause]) > 0 {
			f = lo.FindOrElse(byCause[s.Cause], byCause[s.Cause][0], func(f *fault) bool { return f.subjects[s.subject] })
		}
		if f == nil {
			f = &fault{subjects: map[finding.Subject]bool{}, pools: map[string]bool{}}
			all, byKey[key{s.Cause, s.Item}], byCause[s.Cause] = append(all, f), f, append(byCause[s.Cause], f)
		}
		f.own = append(f.own, s)
		where.place(f, s)
		if s.subject.Name == "" {
			s.subject = finding.Subject{}
		}
		f.subjects[s.subject] = true
	}
	return slices.DeleteFunc(all, func(f *fault) bool {
		return !slices.ContainsFunc(slices.Concat(f.own, f.symptoms), func(s stall) bool { return !s.background })
	})
}

func isWorkload(subject finding.Subject, _ int) bool {
	return subject.Kind == message.KindPod || subject.Kind == message.KindVM || subject.Kind == message.KindVMI
}

func (f *fault) finding() finding.Finding {
	const quotedStalls, maxEvidence = 3, 8
	result := f.own[0].explain()
	others := slices.Concat(lo.Take(f.own, quotedStalls)[1:], lo.Take(f.symptoms, 1))
	for _, other := range others {
		for _, item := range other.explain().Evidence {
			if len(result.Evidence) < maxEvidence {
				addEvidence(result, item)
			}
		}
	}

	result.Affects(f.affected())
	return *result.Finding
}

// affected has only the workloads where there are any, since those are what people wait for.
func (f *fault) affected() []finding.Subject {
	subjects := lo.Uniq(lo.FilterMap(slices.Concat(f.own, f.symptoms), func(s stall, _ int) (finding.Subject, bool) {
		return s.subject, s.subject.Name != ""
	}))
	return lo.CoalesceSliceOrEmpty(lo.Filter(subjects, isWorkload), subjects)
}
