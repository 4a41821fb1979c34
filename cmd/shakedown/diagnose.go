package main

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

func diagnoseCommand() *cobra.Command {
	var (
		cluster  clusterFlags
		output   format
		watching watchFlags
	)
	command := &cobra.Command{
		Use:   "diagnose [FILE|DIR|-]... [KIND/NAME]",
		Short: "Name the root cause of a stuck VM, pod or node",
		Long: "Name the root cause of a stuck VM, pod or node, with evidence and a remedy. " +
			"It changes nothing, unless --events is given.\n\n" +
			"It reads bundles, dumps, archives, logs and pasted text, in any mix. " +
			"With no input it reads the current cluster.",
		Example: "  shakedown diagnose -n lab-7 vm/win-0\n  kubectl describe pod POD | shakedown diagnose -\n" +
			"  shakedown diagnose dump.tar.gz karpenter.log\n  shakedown diagnose -A --watch --bundle-dir stalls",
		RunE: func(command *cobra.Command, args []string) error {
			paths, err := cluster.takeObject(args)
			if err != nil {
				return err
			}
			if watching.on {
				return watching.run(command, &cluster, paths, output)
			} else if err := watching.refuseIdle(command); err != nil {
				return err
			}
			// A long log makes much garbage beside a small heap, so collecting sooner costs little.
			defer debug.SetGCPercent(debug.SetGCPercent(20))
			snapshot, err := cluster.snapshot(command, paths, evidence.Read)
			if err != nil {
				return err
			}
			snapshot.Messages.Finish()
			report := diagnose.Diagnose(snapshot)
			return showFindings(command, report, output, diagnose.AllClear(snapshot, report))
		},
	}
	cluster.bind(command)
	output.bind(command, formatMarkdown, formatHTML)
	watching.bind(command)
	return command
}
