package runner

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target/sandbox"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// Plan is what all workers of a run share. It survives JSON, to reach Ginkgo's other processes.
type Plan struct {
	Blueprint     *sandbox.Blueprint
	ReportDir     string
	Record        reports.Run
	WithoutFaults bool
	Parameters    framework.Parameters
}

// Prepare checks the options, builds what is missing, and starts a record in which no spec has run yet.
func Prepare(ctx context.Context, options Options, specs []framework.Spec, progress io.Writer) (*Plan, error) {
	if options.Target != sandbox.Name {
		return nil, fmt.Errorf("unknown target %q: the only one is %s", options.Target, sandbox.Name)
	}
	wanted, err := options.SandboxOptions()
	if err != nil {
		return nil, err
	}
	if err := wanted.Validate(); err != nil {
		return nil, err
	}
	parameters, err := options.parameters(specs)
	if err != nil {
		return nil, err
	}
	const idLength = 4
	plan := &Plan{ReportDir: options.ReportDir, WithoutFaults: options.WithoutFaults, Parameters: parameters, Record: reports.Run{
		SchemaVersion: reports.SchemaVersion, ID: rand.String(idLength), Partial: true, Flags: options.Flags(),
		Setup: reports.Setup{Name: wanted.Setup.Name, Digest: wanted.Setup.Digest(), Adapted: wanted.Setup.Adapted},
	}}
	if plan.ReportDir == "" {
		plan.ReportDir = filepath.Join("_artifacts", plan.Record.ID)
	}
	if err := os.MkdirAll(plan.ReportDir, 0o750); err != nil {
		return nil, fmt.Errorf("--report-dir: %w", err)
	}
	if plan.Blueprint, err = sandbox.Prepare(ctx, wanted, progress); err != nil {
		return nil, err
	}
	plan.Record.Started, plan.Record.Target = time.Now().UTC().Truncate(time.Millisecond), reports.Target(plan.Blueprint.Describe())
	for _, spec := range specs {
		plan.Record.Specs = append(plan.Record.Specs, spec.Result(reports.Skipped, "The run ended before this spec had."))
	}
	return plan, nil
}

// Note puts a spec's result into the record.
func (p *Plan) Note(result reports.Spec) {
	for i, spec := range p.Record.Specs {
		if spec.ID == result.ID {
			p.Record.Specs[i] = result
		}
	}
}

// Save writes the reports as they stand.
func (p *Plan) Save() error {
	p.Record.Seconds = time.Since(p.Record.Started).Round(time.Millisecond).Seconds()
	return p.Record.Save(p.ReportDir)
}

// Finish writes the final reports. A failure is what ended the run early, or nil.
func (p *Plan) Finish(failure error) error {
	if p.Record.Partial = failure != nil; failure != nil {
		p.Record.Error = text.Scrub(failure.Error())
	}
	return p.Save()
}

// Worker runs specs one at a time in a sandbox of its own, which it starts when that is first needed.
type Worker struct {
	Plan   *Plan
	OnStep func(step string)

	sandbox *sandbox.Sandbox
	session *framework.Session
}

// loadOf is what a spec's sandbox must be tuned for.
func (p *Plan) loadOf(spec framework.Spec) sandbox.Burst {
	switch size := p.Parameters.Burst; {
	case spec.Area != framework.Scale:
		return sandbox.Burst{}
	case slices.Contains(spec.Needs, framework.KubeVirt):
		return sandbox.Burst{Pods: size.VMs, VMs: true}
	default:
		return sandbox.Burst{Nodes: size.Nodes, Pods: size.Pods}
	}
}

// Start makes sure that the worker has a sandbox for specs like one, in which no earlier spec has left anything.
func (w *Worker) Start(ctx context.Context, like framework.Spec) (err error) {
	blueprint := *w.Plan.Blueprint
	if blueprint.Burst = w.Plan.loadOf(like); w.Ready() && w.sandbox.Burst == blueprint.Burst {
		return nil
	}
	w.Close()
	if w.sandbox, err = blueprint.Start(ctx); err != nil {
		return err
	}
	options := framework.Options{RunID: w.Plan.Record.ID, ReportDir: w.Plan.ReportDir, WithoutFaults: w.Plan.WithoutFaults, Parameters: w.Plan.Parameters, OnStep: w.OnStep}
	options.Parameters.Seed = w.Plan.Record.Seed
	w.session, err = framework.Connect(ctx, w.sandbox, options)
	return err
}

// Ready reports whether the worker has a clean sandbox.
func (w *Worker) Ready() bool { return w.session != nil && w.session.Clean() }

// Run runs a spec after Start. The error is for a component that died.
func (w *Worker) Run(ctx context.Context, spec framework.Spec) (reports.Spec, error) {
	result := w.session.Run(ctx, spec)
	result.Remarks = append(result.Remarks, w.sandbox.TakeRemarks()...)
	return result, context.Cause(w.sandbox.Context())
}

// Close ends the worker's sandbox.
func (w *Worker) Close() {
	if w.sandbox != nil {
		w.sandbox.Close()
	}
	w.sandbox, w.session = nil, nil
}
