package runner

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/reports"
)

func TestAPassIsSavedAfterTheRestAndAFailureAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, plan := NewWithT(t), &Plan{ReportDir: t.TempDir(), Claimed: true, progress: io.Discard}
		plan.Record = reports.Run{SchemaVersion: reports.SchemaVersion, ID: "abcd", Started: time.Now(), Partial: true}
		for _, id := range []string{"a", "b", "c"} {
			plan.Record.Specs = append(plan.Record.Specs, reports.Spec{ID: id, Verdict: reports.Skipped})
		}
		g.Expect(plan.Save()).To(Succeed())
		all := &pool{job: job{Plan: plan}, stop: func(err error) { t.Error(err) }}
		tell := func(id string, verdict reports.Verdict) {
			all.rested = time.Now().Add(time.Minute)
			all.hear(t.Context(), message{Result: &reports.Spec{ID: id, Verdict: verdict}})
		}
		saved := func(i int) reports.Verdict {
			var run reports.Run
			content, err := os.ReadFile(filepath.Join(plan.ReportDir, "run.json"))
			g.Expect(json.Unmarshal(content, &run), err).To(Succeed())
			return run.Specs[i].Verdict
		}

		tell("a", reports.Passed)
		g.Expect(saved(0)).To(Equal(reports.Skipped))
		<-time.After(time.Minute)
		synctest.Wait()
		g.Expect(saved(0)).To(Equal(reports.Passed))
		tell("b", reports.Failed)
		g.Expect(saved(1)).To(Equal(reports.Failed))
		tell("c", reports.Passed)
		all.end()
		g.Expect(saved(2)).To(Equal(reports.Passed))
	})
}
