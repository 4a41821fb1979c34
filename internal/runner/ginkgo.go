package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/internal/text"
)

// messageEntry is the report entry that carries a message from Ginkgo's processes to its first.
const messageEntry = "shakedown"

// Test runs the specs that a test binary carries, with the same verdicts and reports as `shakedown run`.
func Test(t *testing.T, options Options) {
	t.Helper()
	if err := options.ReadOwn(); err != nil {
		t.Fatal(text.Safe(err.Error()))
	}
	config, _ := ginkgo.GinkgoConfiguration()
	filter, upgrade := cmp.Or(config.LabelFilter, options.Filter()), framework.Needs(options.upgrade())[0]
	if options.upgrade() == "" {
		upgrade = "!" + strings.Join(framework.Needs(upgrades...), " && !")
	}
	config.LabelFilter = "(" + filter + ") && " + upgrade + " && " + options.admitted()
	selected, err := specsOf(preview(config))
	if len(selected) == 0 {
		err = fmt.Errorf("no spec matches the focus and --label-filter %q; `shakedown list` shows them all", filter)
	}
	specs, shardErr := options.TakeShard(selected)
	err = cmp.Or(err, shardErr)
	if others, _ := lo.Difference(idsOf(selected), idsOf(specs)); len(others) > 0 {
		config.SkipStrings = append(config.SkipStrings, anyOf(others))
	}
	need := options.Soak.Duration
	for _, spec := range specs {
		need += spec.Takes / time.Duration(config.ParallelTotal)
	}
	if err := cmp.Or(err, options.CheckWorkers(config.ParallelTotal), checkTimeout(config, need)); err != nil {
		t.Fatal(text.Safe(err.Error()))
	}

	w, interrupt := newWorker(func(m message) bool {
		if m.Result != nil || m.Error != "" {
			encoded, err := text.JSON(m, "")
			must(err)
			ginkgo.AddReportEntry(messageEntry, ginkgo.ReportEntryVisibilityNever, string(encoded))
		}
		return true
	})
	go func() {
		for parent, ticks := os.Getppid(), time.Tick(500*time.Millisecond); os.Getppid() == parent; {
			<-ticks
		}
		interrupt(errOrphaned)
	}()
	// The first process's own plan holds the lock of the reports' folder.
	var plan *Plan
	ginkgo.SynchronizedBeforeSuite(func(ctx context.Context) []byte {
		w.limit = w.ctx
		w.limited(ctx, func(ctx context.Context) { plan, err = Prepare(ctx, options, specs, w.progress) })
		must(err)
		plan.Record.Seed, plan.Record.Filter = config.RandomSeed, filter
		plan.Record.Focus = strings.Join(config.FocusStrings, "|")
		// If this process is killed, the folder must not keep an earlier run's pass.
		must(plan.Save())
		plan.fail(checkTimeout(config, plan.caps.Time))
		must(plan.failure)
		plan.Workers = config.ParallelTotal
		encoded, err := json.Marshal(plan)
		must(err)
		return encoded
	}, func(encoded []byte) {
		must(json.Unmarshal(encoded, &w.plan))
		ginkgo.DeferCleanup(w.end)
	})
	ginkgo.ReportAfterSuite("shakedown's reports", func(suite ginkgo.Report) {
		if plan != nil { // It is nil in a dry run, and when preparing has failed and said so.
			plan.report(suite)
		}
	})
	w.run(t, config)
}

func checkTimeout(config types.SuiteConfig, need time.Duration) error {
	if config.DryRun || config.Timeout == 0 || need < config.Timeout {
		return nil
	}
	return fmt.Errorf("this run may need more than %s, and Ginkgo would end it after %s; add --timeout=24h",
		need.Round(time.Minute), config.Timeout.Round(time.Second))
}

func must(err error) {
	if err != nil {
		ginkgo.Fail(text.Safe(err.Error()), 1)
	}
}

func (p *Plan) report(suite ginkgo.Report) {
	for _, spec := range suite.SpecReports {
		for _, entry := range spec.ReportEntries {
			if entry.Name == messageEntry {
				var m message
				must(json.Unmarshal([]byte(entry.StringRepresentation()), &m))
				p.note(m)
			}
		}
	}
	if reasons := suite.SpecialSuiteFailureReasons; p.failure == nil && len(reasons) > 0 {
		p.fail(errors.New("ginkgo ended the run early: " + strings.Join(reasons, "; ")))
	}
	_ = p.Finish() // Ginkgo has shown what ended the run.
	must(p.Save())
	summary := p.Record.Summary(p.ReportDir)
	ginkgo.AddReportEntry("summary", summary[strings.LastIndex(summary, "\nTarget:"):])
	if suite.SuiteSucceeded && !p.Record.Passed() {
		ginkgo.Fail("No spec passed.")
	}
}
