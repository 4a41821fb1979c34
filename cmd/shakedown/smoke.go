package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/runner"
)

// The pods of the chart's Job differ only in their index, and the image has no shell that could tell them apart.
func smokeJobCommand() *cobra.Command {
	var (
		index int
		where runner.ClusterOptions
	)
	command := &cobra.Command{
		Use: "smoke-job [-- FLAG OF RUN...]", Hidden: true,
		RunE: func(command *cobra.Command, further []string) error {
			if index > 0 {
				return sweepWhenFree(command, where)
			}
			run := runCommand()
			run.SilenceUsage, run.SilenceErrors, run.PreRunE = true, true, refuseBlanks
			run.SetErr(command.ErrOrStderr())
			run.SetArgs(append([]string{
				"--target=cluster", "--kubeconfig=" + where.Kubeconfig, "--context=" + where.Context,
				"--config=" + where.Config,
			}, further...))
			return run.ExecuteContext(command.Context())
		},
	}
	where.Bind(command.Flags())
	command.Flags().IntVar(&index, "index", 0, "the pod's index in the Job: the first runs, and the others sweep")
	cobra.CheckErr(command.MarkFlagRequired("index"))
	return command
}

// sweepWhenFree outwaits a run whose pod was deleted, and which is still cleaning up.
func sweepWhenFree(command *cobra.Command, where runner.ClusterOptions) error {
	var last error
	err := wait.PollUntilContextCancel(interruptible(command), 10*time.Second, true,
		func(ctx context.Context) (bool, error) {
			last = runner.Sweep(ctx, where, false, command.OutOrStdout(), command.ErrOrStderr())
			if !errors.Is(last, cluster.ErrInUse) {
				return true, nil
			}
			fmt.Fprintln(command.ErrOrStderr(), "will try again:", last)
			return false, nil
		})
	return errors.Join(err, last)
}
