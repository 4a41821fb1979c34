// Package mutation breaks what each spec guards, and expects the spec to fail for that reason.
package mutation

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/shakedown/shakedown/internal/lab"
	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/reports"
	_ "github.com/shakedown/shakedown/suites"
)

var (
	focus     = flag.String("specs", "", "a regular expression for the specs to break")
	reportDir = flag.String("reports", "", "where the runs' reports are kept")
)

func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, runner.WorkerCommand) {
		os.Exit(m.Run())
	}
	if err := runner.Work(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A batch is specs that can share a run.
type batch struct {
	name    string
	options runner.Options
	specs   []session.Spec
}

// batches gives each burst a run of its own, since they would else wait out their budgets one after another.
func batches() (all []batch) {
	selected := func(options runner.Options, filter string) []session.Spec {
		specs, _ := options.Select(filter, *focus) // The caller finds out if no batch has any.
		return specs
	}
	add := func(name string, options runner.Options, specs ...session.Spec) {
		if options.Target, options.ReportDir = "sandbox", filepath.Join(*reportDir, name); len(specs) > 0 {
			all = append(all, batch{name, options, specs})
		}
	}
	add("default", runner.Options{}, selected(runner.Options{}, runner.DefaultFilter)...)
	for name, options := range map[string]runner.Options{
		"karpenter-upgrade": {UpgradeFrom: "v1.8.2"}, "kubevirt-upgrade": {UpgradeKubeVirtFrom: "v1.7"},
	} {
		add(name, options, selected(options, "/./")...)
	}
	own := runner.Options{Workloads: []lab.Source{
		{Path: "../../examples/classroom", Values: []string{"../../examples/scenarios/disk-values.yaml"}},
	}}
	lo.Must0(own.ReadOwn())
	add("workload", own, selected(own, runner.DefaultFilter)...)
	// A replay is not shrunk.
	add("soak", runner.Options{Replay: "../e2e/testdata/shrunk-v1.json"}, selected(runner.Options{}, session.AreaSoak)...)
	for _, spec := range selected(runner.Options{}, session.AreaScale) {
		add(spec.ID, runner.Options{Burst: session.Burst{Nodes: 6, Pods: 30, VMs: 10}}, spec)
	}
	return all
}

func TestEverySpecFailsWhenWhatItGuardsIsBroken(t *testing.T) {
	if *focus == "" || *reportDir == "" {
		t.Skip("`make mutation` runs this")
	}
	all := batches()
	NewWithT(t).Expect(all).NotTo(BeEmpty(), "No spec matches %q.", *focus)
	// Ginkgo refuses -parallel. The small batches mostly wait, so three of them run beside the large one.
	var runs errgroup.Group
	runs.SetLimit(4)
	for _, b := range all {
		runs.Go(func() error {
			t.Run(b.name, b.run)
			return nil
		})
	}
	_ = runs.Wait()
}

func (b batch) run(t *testing.T) {
	plan, err := runner.Prepare(t.Context(), b.options, b.specs, os.Stderr)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	plan.Execute(t.Context(), b.specs, b.options.DefaultCrew(b.specs))
	if err := plan.Finish(); err != nil {
		t.Error(err)
	}
	for _, result := range plan.Record.Specs {
		if flaw := flawOf(result); flaw != "" {
			t.Errorf("%s %s: %s: %s", result.ID, flaw, result.Verdict, result.Reason)
		}
	}
}

// flawOf is empty if the spec met its defect, and failed as that should make it.
func flawOf(result reports.Spec) string {
	d, has := defectOf(result.ID)
	switch {
	case !has:
		return "has no defect in defects_test.go"
	case result.Measurements[measureHits] == 0:
		return "never met its defect"
	case result.Verdict != reports.Failed:
		return "did not fail though " + d.name
	case !d.explains(result):
		return "failed, but not because " + d.name
	}
	return ""
}
