package watch

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/text"
)

// An alert has the fields of Alertmanager's API, and the names and labels of the chart's rules.
type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	// EndsAt is zero while it fires.
	EndsAt time.Time `json:"endsAt"`
}

func (a alert) endedAt(now time.Time) alert {
	a.EndsAt = lo.Latest(now, a.StartsAt)
	return a
}

func (a alert) fingerprint() string {
	return model.Fingerprint(model.LabelsToSignature(a.Labels)).String()
}

func runbook(cause finding.Cause) string { return "shakedown explain " + string(cause) }

func (f *fault) alert() *alert {
	const named = 20
	description := []string{f.finding.Summary}
	for _, fact := range f.finding.Evidence {
		description = append(description, "- "+text.OneLine(text.Scrub(fact.Text), 300))
	}
	subjects := lo.Map(lo.Take(f.Episodes, named), func(e *episode, _ int) string { return e.Subject.String() })
	if more := len(f.Episodes) - named; more > 0 {
		subjects = append(subjects, fmt.Sprintf("and %d more", more))
	}
	return text.ScrubAll(&alert{
		StartsAt: f.Since,
		Labels: lo.OmitByValues(map[string]string{
			"alertname": "ShakedownStuck", "severity": "critical", "cause": string(f.Cause),
			"subject_kind": f.Named.Kind, "subject_namespace": f.Named.Namespace, "subject_name": f.Named.Name,
		}, []string{""}),
		Annotations: map[string]string{
			"summary":     strings.TrimSpace(f.Named.String() + " is stuck: " + string(f.Cause)),
			"description": strings.Join(description, "\n"), "subjects": strings.Join(subjects, ", "),
			"runbook": runbook(f.Cause),
		},
	})
}

func (b *blindness) alert() alert {
	return alert{
		StartsAt: b.Since, Labels: map[string]string{"alertname": "ShakedownBlind", "severity": "warning"},
		Annotations: map[string]string{
			"summary": "The watcher cannot see the cluster, so a stall may go unreported.", "description": b.Why,
		},
	}
}
