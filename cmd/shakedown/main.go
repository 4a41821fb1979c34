// Command shakedown tests and diagnoses clusters that run KubeVirt VMs on Karpenter nodes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/internal/text"
)

// The exit codes of every command.
const (
	exitOK       = 0
	exitFindings = 1
	exitUnable   = 2
)

// errFindings ends a command that did its job, and has shown what is wrong.
var errFindings = errors.New("findings")

func main() { os.Exit(execute()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "shakedown",
		Short: "Test and diagnose clusters that run KubeVirt VMs on Karpenter nodes",
		Long: "Test and diagnose clusters that run KubeVirt VMs on Karpenter nodes.\n\n" +
			"Exit codes: 0 all is well, 1 findings or specs that did not pass, 2 could not do the job.",
		SilenceUsage: true, SilenceErrors: true, PersistentPreRunE: refuseBlanks,
	}
	root.AddCommand(
		initCommand(), runCommand(), listCommand(), sweepCommand(), sandboxCommand(), nodeImageCommand(), signoffCommand(),
		compareCommand(), diagnoseCommand(), preflightCommand(), collectCommand(), bundlesCommand(), explainCommand(),
		reproduceCommand(), versionCommand(), manualCommand(), workerCommand(), smokeJobCommand(),
	)
	return root
}

func execute() int {
	root := rootCommand()
	// Whatever a command writes to standard error is scrubbed here.
	root.SetErr(text.SafeWriter(os.Stderr))
	switch filepath.Base(os.Args[0]) {
	case "kubectl-shakedown":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl shakedown"}
	case "kubectl_complete-shakedown":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	switch command, err := root.ExecuteC(); {
	case err == nil:
		return exitOK
	case errors.Is(err, errFindings):
		return exitFindings
	default:
		if command.Name() == signoffName {
			err = errors.Join(err, withdraw(os.Args[1:], err))
		}
		fmt.Fprintln(root.ErrOrStderr(), "shakedown:", err)
		return exitUnable
	}
}

// interruptible is for commands that have something to save or stop. A second signal ends them at once.
func interruptible(command *cobra.Command) context.Context {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx
}
