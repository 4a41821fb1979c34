package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/harness"
	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	_ "github.com/shakedown/shakedown/suites"
)

type selection struct{ filter, focus string }

func (s *selection) bind(command *cobra.Command, defaults string) {
	command.Flags().StringVar(&s.filter, "label-filter", "",
		"select by area and kind, as in 'scheduling && !drill'"+defaults)
	command.Flags().StringVar(&s.focus, "focus", "", "select by a regular expression on the id or title")
}

func runCommand() *cobra.Command {
	var (
		options  runner.Options
		selected selection
		seed     int64
		workers  int
	)
	command := &cobra.Command{
		Use: "run", Short: "Run specs, and say why any of them fails", Args: cobra.NoArgs,
		Example: "  shakedown run\n  shakedown run --setup overlay-only --label-filter 'scheduling && conformance'",
		RunE: func(command *cobra.Command, _ []string) error {
			if !command.Flags().Changed("seed") {
				seed = time.Now().Unix()
			}
			plan, err := runSpecs(command, options, selected, seed, workers)
			if err != nil || options.DryRun || plan.Record.Passed() {
				return err
			}
			return errFindings
		},
	}
	options.BindFlags(command.Flags())
	selected.bind(command, ` (default "`+runner.DefaultFilter+`", and "smoke" on a real cluster)`)
	flags := command.Flags()
	flags.Int64Var(&seed, "seed", 0, "decides the order of specs, and the steps of a soak (default: the time)")
	flags.BoolVar(&options.DryRun, "dry-run", false,
		"cluster: print what the run would make, break and cost, and change nothing")
	flags.IntVar(&workers, "procs", 0, "how many sandboxes run at once; each takes about 1 GiB "+
		"(default: four a core, up to nine for a long run, or two on kind, as memory allows)")
	versions, _ := sandbox.KarpenterVersions()
	complete(command, "karpenter", versions...)
	complete(command, "kubevirt", sandbox.KubeVirtSeries()...)
	complete(command, "target", sandbox.Name, sandbox.KindName, cluster.Name)
	complete(command, "setup", fixtures.SetupNames()...)
	return command
}

// runSpecs prints the summary of a run, or what a dry one would do.
func runSpecs(
	command *cobra.Command, options runner.Options, selected selection, seed int64, workers int,
) (*runner.Plan, error) {
	if err := options.ReadOwn(); err != nil {
		return nil, err
	}
	selected.filter = cmp.Or(strings.TrimSpace(selected.filter), options.Filter())
	specs, err := options.Select(selected.filter, selected.focus)
	if err == nil {
		specs, err = options.TakeShard(specs)
	}
	crew := runner.Crew{Most: workers, Least: workers}
	if !command.Flags().Changed("procs") {
		crew = options.DefaultCrew(specs)
	}
	switch err = cmp.Or(err, options.CheckWorkers(crew.Most)); {
	case err != nil:
		return nil, err
	case crew.Most < 1:
		return nil, errors.New("--procs must be at least 1")
	case options.DryRun && options.Target != cluster.Name:
		return nil, errors.New("--dry-run is for --target cluster; `shakedown list` shows what a sandbox would run")
	}
	ctx := interruptible(command)
	plan, err := runner.Prepare(ctx, options, specs, command.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	plan.Record.Seed, plan.Record.Filter, plan.Record.Focus = seed, selected.filter, selected.focus
	if options.DryRun {
		fmt.Fprint(command.OutOrStdout(), plan.DryRun(specs))
		return plan, nil
	}
	if err := plan.Save(); err != nil {
		return nil, err
	}
	plan.Execute(ctx, specs, crew)
	err = plan.Finish()
	fmt.Fprint(command.OutOrStdout(), plan.Record.Summary(plan.ReportDir))
	return plan, err
}

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use: runner.WorkerCommand, Hidden: true, RunE: func(*cobra.Command, []string) error { return runner.Work() },
	}
}

func listCommand() *cobra.Command {
	var (
		options  runner.Options
		selected selection
		output   format
	)
	command := &cobra.Command{
		Use: "list", Short: "List the specs", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.ReadOwn(); err != nil {
				return err
			}
			specs, err := options.Select(cmp.Or(selected.filter, "/./"), selected.focus)
			if err != nil {
				return err
			}
			type entry struct {
				ID     string   `json:"id"`
				Title  string   `json:"title"`
				Labels []string `json:"labels"`
				Needs  []string `json:"needs"`
			}
			var entries []entry
			rows := "ID\tAREA\tKIND\tTITLE\n"
			for _, spec := range specs {
				var needs []string
				for _, need := range spec.Needs {
					needs = append(needs, harness.Describe(need))
				}
				entries = append(entries, entry{spec.ID, spec.Title, spec.Labels, needs})
				rows += fmt.Sprintf("%s\t%s\t%s\t%s\n", spec.ID, spec.Area, spec.Kind, spec.Title)
			}
			return show(command, output, entries, aligned(rows))
		},
	}
	options.BindOwnFlags(command.Flags())
	selected.bind(command, "")
	output.bind(command)
	return command
}
