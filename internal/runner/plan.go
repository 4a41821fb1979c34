package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/kube/images"
	"github.com/shakedown/shakedown/internal/lab"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/setup"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	"github.com/shakedown/shakedown/reports"
	suite "github.com/shakedown/shakedown/suites/scenario"
)

// Plan is what all workers of a run share. It survives JSON, to reach their processes.
type Plan struct {
	// One of these two is set.
	Sandbox *sandbox.Config
	Cluster *cluster.Options

	SweepCommand string
	ReportDir    string
	// Claimed is set once ReportDir is this run's alone.
	Claimed       bool
	Record        reports.Run
	Workers       int
	WithoutFaults bool
	Parameters    session.Parameters
	// Own has the owner's labs with their secrets, so a plan is never saved.
	Own suite.Given

	preview    nodepool.Plan
	whySkipped func(session.Spec) string
	finished   int
	// failure is what ends the run early.
	failure error
	caps    target.Caps
	mirror  images.Mirror
	// logins names the registries whose logins the run hands to the cluster.
	logins   []string
	begun    bool
	folder   *reports.Folder
	progress io.Writer
}

// Prepare checks the options, builds what is missing, and starts a record in which no spec has run yet.
// It changes no cluster.
func Prepare(ctx context.Context, options Options, specs []session.Spec, progress io.Writer) (*Plan, error) {
	// All shards get the same flags, also those for another shard's specs.
	parameters, err := options.parameters(slices.Concat(specs, options.whole))
	if err != nil {
		return nil, err
	}
	const idLength = 4
	plan := &Plan{
		WithoutFaults: options.WithoutFaults, Parameters: parameters, SweepCommand: options.Cluster.sweepCommand(),
		Record: reports.Run{
			SchemaVersion: reports.SchemaVersion, ID: rand.String(idLength), Partial: true, Flags: options.given(""),
			Shard: options.taken,
		},
	}
	plan.ReportDir, plan.progress = cmp.Or(options.ReportDir, filepath.Join("_artifacts", plan.Record.ID)), progress
	if options.Target != sandbox.KindName && options.Kind != (sandbox.Kind{}) {
		return nil, errors.New("--kind-image and --kind-cluster are for --target kind")
	}
	plan.Own, plan.Record.Started = options.own, time.Now().UTC().Truncate(time.Millisecond)
	for _, l := range parameters.Workloads {
		plan.Record.Workloads = append(plan.Record.Workloads, reports.Workload{Name: l.Name, Digest: l.Digest})
	}
	for _, spec := range specs {
		plan.Record.Specs = append(plan.Record.Specs, spec.Result(reports.Skipped, "The run ended before this spec had."))
	}
	switch options.Target {
	case sandbox.Name, sandbox.KindName:
		err = plan.prepareSandbox(ctx, options, specs)
	case cluster.Name:
		err = plan.prepareCluster(ctx, options, specs)
	default:
		err = fmt.Errorf("unknown target %q: choose %s, %s or %s", options.Target, sandbox.Name, sandbox.KindName,
			cluster.Name)
	}
	if err != nil && plan.begun {
		plan.fail(err)
		return nil, plan.Finish()
	} else if err != nil {
		return nil, err
	}
	plan.Record.Started = time.Now().UTC().Truncate(time.Millisecond)
	return plan, nil
}

// begin saves a record once the options are known to be good, so that an earlier run's pass cannot stand for a run
// that never got going.
func (p *Plan) begin(targetName string, under reports.Setup) error {
	p.Record.Target = reports.Target{Name: targetName, Versions: map[string]string{}, StandIns: []string{}}
	p.Record.Setup = under
	if err := p.Save(); err != nil {
		return fmt.Errorf("--report-dir: %w", err)
	}
	p.begun = true
	return nil
}

func (p *Plan) prepareSandbox(ctx context.Context, options Options, specs []session.Spec) error {
	if given := options.given("cluster:"); given != nil {
		return fmt.Errorf("%s is for a real cluster; add --target cluster", given[0])
	}
	wanted, err := options.SandboxOptions()
	if err != nil {
		return err
	}
	if err := wanted.Validate(ctx); err != nil {
		return err
	}
	p.Parameters.Zones = lab.Zones{Own: setup.Zones, Moved: lo.Assign(wanted.Setup.Zones)}
	under := reports.Setup{Name: wanted.Setup.Name, Digest: wanted.Setup.Digest(), Adapted: wanted.Setup.Adapted}
	if err := p.begin(options.Target, under); err != nil {
		return err
	}
	wanted.WithoutKubectl = lo.NoneBy(specs, appliesRemedies)
	wanted.WithoutKubeVirt = lo.NoneBy(specs, func(spec session.Spec) bool { return p.loadOf(spec).HasVMStack() })
	if p.Sandbox, err = sandbox.Prepare(ctx, wanted, p.progress); err != nil {
		return err
	}
	p.Record.Target, p.Record.Setup.Adapted = reports.Target(p.Sandbox.Describe()), p.Sandbox.Setup.Adapted
	return nil
}

// appliesRemedies is also true of specs whose steps are the user's.
func appliesRemedies(spec session.Spec) bool {
	_, recorded := footprints()[spec.ID]
	return spec.Kind == session.KindDrill || spec.Area == session.AreaSoak || !recorded
}

// claim may change ReportDir. The plan must stay reachable while the run lasts, since it holds the folder's lock.
func (p *Plan) claim() (err error) {
	if p.folder, err = p.Record.Claim(p.ReportDir); err != nil {
		return fmt.Errorf("making room for the reports: %w", err)
	}
	if p.folder.Dir != p.ReportDir {
		fmt.Fprintf(p.progress, "another run is writing to %s, so the reports go to %s\n", p.ReportDir, p.folder.Dir)
	}
	if p.folder.Earlier != "" {
		fmt.Fprintf(p.progress, "the earlier run's reports are now in %s\n", p.folder.Earlier)
	}
	p.ReportDir, p.Claimed = p.folder.Dir, true
	return nil
}

// Save writes the reports as they stand.
func (p *Plan) Save() error {
	if !p.Claimed {
		if err := p.claim(); err != nil {
			return err
		}
	}
	p.Record.Seconds = time.Since(p.Record.Started).Round(time.Millisecond).Seconds()
	return p.Record.Save(p.ReportDir)
}

// note puts a worker's result or error into the record.
func (p *Plan) note(m message) {
	if m.Result == nil {
		p.fail(errors.New(m.Error))
		return
	}
	p.finished++
	for i, spec := range p.Record.Specs {
		if spec.ID == m.Result.ID {
			p.Record.Specs[i] = *m.Result
		}
	}
}

// fail leaves out what is known, since workers repeat why they were stopped.
func (p *Plan) fail(err error) {
	if err != nil && (p.failure == nil || !strings.Contains(p.failure.Error(), err.Error())) {
		p.failure = errors.Join(p.failure, err)
	}
}

// Finish writes the final reports. Its error also has what ended the run early.
func (p *Plan) Finish() error {
	if p.failure == nil && p.finished < len(p.Record.Specs) {
		p.failure = errors.New("the run ended before all its specs had")
	}
	if p.Record.Partial = p.failure != nil; p.failure != nil {
		p.Record.Error = p.failure.Error()
	}
	return errors.Join(p.failure, p.Save())
}
