// Command shakedown tests and diagnoses clusters that run KubeVirt VMs on Karpenter nodes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/internal/text"
)

// The exit codes of every command.
const (
	exitWell     = 0
	exitFindings = 1
	exitUnable   = 2
)

// errFindings ends a command that did its job, and has shown what is wrong.
var errFindings = errors.New("findings")

func main() { os.Exit(execute()) }

func execute() int {
	root := &cobra.Command{
		Use:   "shakedown",
		Short: "Test and diagnose clusters that run KubeVirt VMs on Karpenter nodes",
		Long: "Test and diagnose clusters that run KubeVirt VMs on Karpenter nodes.\n\n" +
			"Exit codes: 0 all is well, 1 findings or specs that did not pass, 2 could not do the job.",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(runCommand(), listCommand(), sweepCommand(), sandboxCommand(), nodeImageCommand(), diagnoseCommand(), preflightCommand(), collectCommand(), bundlesCommand(), explainCommand(), versionCommand())
	switch err := root.Execute(); {
	case err == nil:
		return exitWell
	case errors.Is(err, errFindings):
		return exitFindings
	default:
		fmt.Fprintln(os.Stderr, "shakedown:", text.Printable(err.Error()))
		return exitUnable
	}
}

// interruptible is for commands that have something to save or stop. A second signal ends them at once.
func interruptible(command *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// A format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) bind(command *cobra.Command) {
	*f = formatText
	command.Flags().VarP(f, "output", "o", "text or json")
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatText && *f != formatJSON {
		return errors.New("choose text or json")
	}
	return nil
}

func writeJSON[Value any](out io.Writer, value Value) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		// JSON escapes only some of what a terminal would obey.
		_, err = fmt.Fprintln(out, text.Printable(string(encoded)))
	}
	return err
}
