package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/harness"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// A worker is a process that runs specs one at a time, on a real cluster or in a sandbox of its own.
// Ginkgo starts it, or `shakedown run` does.
type worker struct {
	plan *Plan
	// ask takes a message to the process that keeps the record.
	ask      func(message) bool
	progress io.Writer
	// ctx ends with the run, and limit is what ends the present node of Ginkgo's.
	ctx, limit context.Context

	sandbox *sandbox.Sandbox
	cluster *cluster.Cluster
	harness *harness.Harness
	attempt *harness.Attempt
}

// cores is what the machine, its container or GOMAXPROCS allows.
var cores = runtime.GOMAXPROCS(0)

// A message is a worker's. One of its fields is set.
type message struct {
	// Turn waits until the worker may start a sandbox. The answer is no if no spec is left. Started ends the turn.
	Turn, Started bool
	// Claim asks for a spec, by its id.
	Claim  string
	Result *reports.Spec
	// Error ends the run.
	Error string
}

// newWorker returns how to interrupt it, as a signal does too.
func newWorker(ask func(message) bool) (*worker, context.CancelCauseFunc) {
	// A reader that has gone must not keep the worker from cleaning up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, interrupt := context.WithCancelCause(context.Background())
	signalled, _ := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	return &worker{ask: ask, progress: text.SafeWriter(os.Stderr), ctx: signalled, limit: context.Background()}, interrupt
}

// run is the same under `ginkgo run` and `shakedown run`.
func (w *worker) run(t ginkgo.GinkgoTestingT, config types.SuiteConfig, more ...any) {
	// A second attempt would hide a flaky spec. Shuffling all specs lets their priorities count.
	config.FlakeAttempts, config.RandomizeAllSpecs = 0, true
	// Left to itself, Ginkgo would leave a clean-up after 30 s, and at once unless its node takes a context.
	config.GracePeriod = max(config.GracePeriod, time.Hour)
	gomega.RegisterFailHandler(harness.Fail)
	ginkgo.BeforeEach(w.begin)
	ginkgo.JustAfterEach(func(ctx context.Context) {
		if w.limit = context.Background(); w.attempt != nil {
			w.attempt.Judge(ctx)
		}
	})
	ginkgo.RunSpecs(t, suiteName, append(more, config, ginkgo.AroundNode(w.limited))...)
}

func (w *worker) limited(ctx context.Context, body func(context.Context)) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer harness.CancelWith(w.limit, cancel)()
	body(ctx)
}

func (w *worker) abortOn(err error) {
	if err != nil {
		w.ask(message{Error: text.Scrub(err.Error())})
		ginkgo.AbortSuite(text.Safe(err.Error()))
	}
}

func (w *worker) begin(ctx context.Context) {
	spec := specOf(ginkgo.CurrentSpecReport())
	w.attempt, w.limit = nil, w.ctx
	w.abortOn(context.Cause(w.ctx))
	if load := w.plan.loadOf(spec); w.harness == nil || w.harness.Dirty || (w.sandbox != nil && w.sandbox.Burst != load) {
		if w.close(); w.ask(message{Turn: true}) {
			w.limited(ctx, func(ctx context.Context) { w.abortOn(w.start(ctx, load)) })
			w.ask(message{Started: true})
		}
	}
	if w.harness == nil || !w.ask(message{Claim: spec.ID}) {
		ginkgo.Skip("Another worker has it.")
	}
	w.attempt = w.harness.Begin(w.ctx, spec)
	w.limit = w.attempt.Context
	ginkgo.DeferCleanup(w.finish)
	w.limited(ctx, w.attempt.Open)
}

func (w *worker) start(ctx context.Context, load sandbox.Burst) (err error) {
	options := session.Options{
		RunID: w.plan.Record.ID, ReportDir: w.plan.ReportDir, WithoutFaults: w.plan.WithoutFaults,
		Parameters: w.plan.Parameters,
	}
	if options.Parameters.Seed = w.plan.Record.Seed; w.plan.Cluster != nil {
		return w.claimCluster(ctx, options)
	}
	config := *w.plan.Sandbox
	config.Burst, config.ShortOfCPU = load, w.plan.Workers > keptPerCore*cores
	// The sandbox's programs follow this. With more threads than their share of the cores, they mostly wake each other.
	if sharers := w.plan.Workers; sharers > 1 && load == (sandbox.Burst{}) {
		runtime.GOMAXPROCS((cores + sharers - 1) / sharers)
	} else {
		runtime.GOMAXPROCS(cores)
	}
	if w.sandbox, err = config.Start(ctx); err == nil {
		w.harness, err = harness.Connect(ctx, w.sandbox, options)
	}
	return err
}

// loadOf is what a spec's sandbox must be tuned for.
func (p *Plan) loadOf(spec session.Spec) sandbox.Burst {
	switch size := p.Parameters.Burst; {
	case spec.Area != session.AreaScale:
		return sandbox.Burst{}
	case slices.Contains(spec.Needs, framework.KubeVirt):
		return sandbox.Burst{Pods: size.VMs, VMs: true}
	case wantsRealCloud(spec):
		return sandbox.Burst{Nodes: size.Nodes, Pods: size.Pods, RealCloud: true, LaunchTime: size.LaunchTime}
	default:
		return sandbox.Burst{Nodes: size.Nodes, Pods: size.Pods}
	}
}

func (w *worker) finish(context.Context) {
	result := w.attempt.Finish()
	var died error
	if w.cluster != nil {
		died = w.clusterTrouble()
	} else {
		result.Remarks, died = append(result.Remarks, w.sandbox.TakeRemarks()...), context.Cause(w.sandbox.Context())
	}
	w.ask(message{Result: &result})
	ginkgo.AddReportEntry("verdict", result.Verdict, ginkgo.ReportEntryVisibilityFailureOrVerbose)
	wrong := result.Verdict != reports.Passed && result.Verdict != reports.Inapplicable
	if wrong {
		ginkgo.AddReportEntry("diagnosis", w.plan.Record.Explain(result, w.plan.ReportDir),
			ginkgo.ReportEntryVisibilityFailureOrVerbose)
	}
	if w.abortOn(cmp.Or(died, context.Cause(w.ctx))); wrong && !ginkgo.CurrentSpecReport().Failed() {
		ginkgo.Fail(text.Safe(result.Reason))
	}
}

// end removes the nodes that the smoke specs have shared, and then lets the target go.
func (w *worker) end(context.Context) {
	defer w.close()
	if w.harness == nil {
		return
	}
	if err := w.harness.Release(); err != nil {
		w.abortOn(w.plan.mayHaveLeft(fmt.Errorf("the clean-up failed: %w", err)))
	}
}

func (w *worker) close() {
	if w.cluster != nil {
		w.cluster.Close()
	}
	if w.sandbox != nil {
		w.sandbox.Close()
	}
	w.sandbox, w.cluster, w.harness = nil, nil, nil
}
