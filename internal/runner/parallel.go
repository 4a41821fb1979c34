package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"
	"github.com/onsi/ginkgo/v2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
	suite "github.com/shakedown/shakedown/suites/scenario"
)

// WorkerCommand is the hidden command that calls Work. RunSpecs runs once in a process, so each worker is one.
const WorkerCommand = "worker"

var errOrphaned = errors.New("the process that started the run has gone")

// A job is the first thing that a worker reads, and answers follow it.
type job struct {
	Plan *Plan
	IDs  []string
}

// An answer with a Stop comes unasked.
type answer struct {
	Yes  bool
	Stop string
}

// A pool is some workers that go through the same specs in the same order. The first to claim a spec runs it.
type pool struct {
	job
	stop context.CancelCauseFunc
	// Starting takes all the CPU it can get, so taking turns gets the first specs going sooner.
	turns chan struct{}

	mu   sync.Mutex
	left sets.Set[string]
	crew Crew
	// forecast is nil where the recorded times say little: on a real cluster, or if the specs are not foreseeable.
	forecast *forecast
	told     time.Time
	// rested is when the reports may be saved again.
	rested time.Time
	putOff *time.Timer
	ended  bool
}

// Execute runs specs on several workers, and saves the reports as they end.
func (p *Plan) Execute(ctx context.Context, specs []session.Spec, crew Crew) {
	workers := crew.Most
	// A burst is timed, so it has the machine to itself.
	batches := [][]string{nil}
	for _, spec := range specs {
		if spec.Area == session.AreaScale && p.Cluster == nil {
			batches = append(batches, []string{spec.ID})
		} else {
			batches[0] = append(batches[0], spec.ID)
		}
	}
	where := text.Count(max(min(workers, len(batches[0])), 1), "worker") + ", each with its own sandbox"
	if p.Cluster != nil {
		where = text.Printable(p.Cluster.Context) + ", one at a time"
	}
	fmt.Fprintf(p.progress, "running %s on %s\n", text.Count(len(specs), "spec"), where)
	p.Workers = min(workers, len(batches[0]))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, ids := range batches {
		all := &pool{job: job{p, ids}, stop: stop, left: sets.New(ids...), crew: crew}
		if p.Cluster == nil && foreseeable(specs) {
			all.forecast = newForecast(specs, workers)
		}
		all.turns = make(chan struct{}, cores)
		encoded, err := json.Marshal(all.job)
		if err != nil {
			stop(err)
		}
		var running sync.WaitGroup
		for i := 0; i < min(workers, len(ids)) && ctx.Err() == nil; i++ {
			running.Go(func() {
				if err := all.serve(ctx, encoded); err != nil {
					all.hear(ctx, message{Error: "a worker failed: " + err.Error()})
				}
			})
		}
		running.Wait()
		all.end()
	}
	p.fail(context.Cause(ctx))
}

// serve starts a worker, and answers it until it has ended.
func (p *pool) serve(ctx context.Context, job []byte) error {
	self, err := os.Executable()
	theirInput, answers, inErr := os.Pipe()
	messages, theirOutput, outErr := os.Pipe()
	defer answers.Close()
	defer messages.Close()
	command := exec.Command(self, WorkerCommand)
	// A kubeconfig's login plug-in may need the terminal.
	command.Stdin, command.Stderr, command.ExtraFiles = os.Stdin, os.Stderr, []*os.File{theirInput, theirOutput}
	start := (*exec.Cmd).Start
	if min(p.Plan.Workers, len(p.IDs)) > cores {
		start = process.StartWithSlack
	}
	if err := cmp.Or(err, inErr, outErr, start(command), theirInput.Close(), theirOutput.Close()); err != nil {
		return err
	}
	// A write fails only if the worker has gone, which Wait reports.
	_, _ = answers.Write(job)
	send := func(a answer) { _ = json.NewEncoder(answers).Encode(a) }
	defer context.AfterFunc(ctx, func() { send(answer{Stop: context.Cause(ctx).Error()}) })()
	for decoder, hear := json.NewDecoder(messages), p.listener(ctx); ; {
		var m message
		if decoder.Decode(&m) != nil {
			break
		}
		send(answer{Yes: hear(m)})
	}
	if err = command.Wait(); err != nil && p.Plan.Cluster != nil {
		return p.Plan.mayHaveLeft(err)
	}
	return err
}

// listener answers one worker. It dismisses one that is too many by refusing it all further work.
func (p *pool) listener(ctx context.Context) func(message) bool {
	dismissed := false
	return func(m message) bool {
		if m.Turn || m.Claim != "" {
			if dismissed = dismissed || p.dismiss(); dismissed {
				return false
			}
		}
		return p.hear(ctx, m)
	}
}

func (p *pool) dismiss() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forecast == nil || p.left.Len() == 0 || p.forecast.workers <= p.crew.at(p.forecast.pace()) {
		return false
	}
	p.forecast.workers--
	fmt.Fprintf(p.Plan.progress, "the specs run slowly, so going on with %s\n", text.Count(p.forecast.workers, "worker"))
	return true
}

func (p *pool) hear(ctx context.Context, m message) bool {
	if m.Turn {
		select {
		case p.turns <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch plan := p.Plan; {
	case m.Started || (m.Turn && p.left.Len() == 0):
		<-p.turns
		return false
	case m.Claim != "":
		defer p.left.Delete(m.Claim)
		if p.forecast != nil && p.left.Has(m.Claim) {
			p.forecast.begin(m.Claim, time.Now())
		}
		return p.left.Has(m.Claim) && ctx.Err() == nil
	case m.Error != "":
		plan.note(m)
		p.stop(plan.failure)
	case m.Result != nil:
		plan.note(m)
		total := len(plan.Record.Specs)
		fmt.Fprintf(plan.progress, "[%*d/%d] %s\n", len(fmt.Sprint(total)), plan.finished, total, m.Result.Headline())
		p.tellTimeLeft(m.Result.ID)
		p.saveSoon(m.Result.Verdict != reports.Passed)
	}
	return true
}

// saveSoon rests between saves, since each renders the whole run. One that is put off is made when the rest is over.
func (p *pool) saveSoon(urgent bool) {
	const restPerWork, longestRest = 50, 30 * time.Second
	if p.putOff != nil {
		p.putOff.Stop()
		p.putOff = nil
	}
	if rest := time.Until(p.rested); rest > 0 && !urgent {
		p.putOff = time.AfterFunc(rest, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if !p.ended {
				p.saveSoon(true)
			}
		})
		return
	}
	began := time.Now()
	if err := p.Plan.Save(); err != nil {
		p.stop(err)
	}
	p.rested = time.Now().Add(min(restPerWork*time.Since(began), longestRest))
}

// end makes the save that may have been put off.
func (p *pool) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended = true; p.putOff != nil {
		p.saveSoon(true)
	}
}

// tellTimeLeft speaks once a minute at most.
func (p *pool) tellTimeLeft(ended string) {
	if p.forecast == nil {
		return
	}
	now := time.Now()
	p.forecast.end(ended, now)
	if left := int(p.forecast.timeLeft(now).Round(time.Minute).Minutes()); left > 0 && now.Sub(p.told) > time.Minute {
		fmt.Fprintf(p.Plan.progress, "about %s left\n", text.Count(left, "minute"))
		p.told = now
	}
}

// Work is a worker's side of serve. The results go to its parent, and so say nothing of how it ends.
func Work() error {
	const input, output = 3, 4
	syscall.CloseOnExec(input)
	syscall.CloseOnExec(output)
	var job job
	answers, messages := json.NewDecoder(os.NewFile(input, "")), json.NewEncoder(os.NewFile(output, ""))
	if err := answers.Decode(&job); err != nil {
		return fmt.Errorf("only `shakedown run` starts a worker: %w", err)
	}
	yes := make(chan bool, 1)
	w, interrupt := newWorker(func(m message) bool { return messages.Encode(m) == nil && <-yes })
	go func() {
		defer close(yes)
		defer interrupt(errOrphaned)
		for a := (answer{}); answers.Decode(&a) == nil; {
			if a.Stop != "" {
				interrupt(errors.New(a.Stop))
			} else {
				yes <- a.Yes
			}
		}
	}()

	w.plan, formatter.ColorableStdOut = job.Plan, io.Discard
	if len(job.IDs) == 1 || job.Plan.Cluster != nil {
		// One spec may run for long, and its steps mix with no others.
		formatter.ColorableStdOut = steps{w.progress}
	}
	suite.Use(job.Plan.Own)
	config := types.NewDefaultSuiteConfig()
	config.RandomSeed, config.Timeout = job.Plan.Record.Seed, 0
	config.FocusStrings = []string{anyOf(job.IDs)}
	ginkgo.AfterSuite(w.end)
	w.run(new(testing.T), config, types.ReporterConfig{Verbose: true, NoColor: true})
	return nil
}

// steps shows of Ginkgo's output only what By says.
type steps struct{ io.Writer }

var stepLine = regexp.MustCompile(`^\s*STEP: ((?s).*) @ `)

func (s steps) Write(output []byte) (int, error) {
	if step := stepLine.FindSubmatch(output); step != nil {
		fmt.Fprintf(s.Writer, "  %s\n", step[1])
	}
	return len(output), nil
}
