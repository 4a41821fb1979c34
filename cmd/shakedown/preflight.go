package main

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/text"
)

func preflightCommand() *cobra.Command {
	var (
		cluster    clusterFlags
		repository repositoryFlags
		gate       gateFlags
		output     format
		fixDir     string
		setups     []string
	)
	command := &cobra.Command{
		Use:   "preflight [FILE|DIR|-]... [vm/NAME]",
		Short: "Name what will get stuck, and write the manifests that prevent it",
		Long: "Ask of every VM whether stock Karpenter could bring a node for it if the cluster were full, or its " +
			"node were lost.\n\n" +
			"It reads dumps, manifests, Helm values and GitOps repositories. With no input it reads the current cluster. " +
			"It changes nothing.",
		Example: "  shakedown preflight -A --fix-dir fix\n  shakedown preflight . --cluster prod\n" +
			"  shakedown preflight . --base origin/main -o github\n  helm template labs ./chart | shakedown preflight - " +
			"pools/\n  shakedown preflight --setup recommended",
		RunE: func(command *cobra.Command, args []string) error {
			paths, err := cluster.takeObject(args)
			if err != nil {
				return err
			}
			var verdicts []verdict
			input, err := gate.read(command, &repository, &cluster, setups, paths)
			if err == nil {
				verdicts, err = judge(input, len(setups) > 0 && len(paths) == 0)
			}
			if paths = append(paths, setups...); err != nil {
				return showRefusal(command, err, output, paths)
			}
			if fixDir != "" {
				if err := writeFixes(command.ErrOrStderr(), verdicts, fixDir); err != nil {
					return err
				}
			}
			return gate.show(command, verdicts, output, paths)
		},
	}
	cluster.bind(command)
	repository.bind(command)
	command.Flags().BoolVar(&repository.live, "live", false, "add the input to what the current cluster has")
	gate.bind(command)
	output.bind(command, formatMarkdown, formatHTML, formatSARIF, formatGitHub)
	command.Flags().StringVar(&fixDir, "fix-dir", "",
		"write commented manifests into this folder; they are never applied")
	command.Flags().StringArrayVar(&setups, "setup", nil, "check a setup, as the run command takes it")
	return command
}

// writeFixes gives each of several clusters a folder of its own.
func writeFixes(progress io.Writer, verdicts []verdict, dir string) error {
	for _, v := range verdicts {
		own := dir
		if len(verdicts) > 1 {
			own = filepath.Join(dir, unfitForFolder.ReplaceAllString(v.Name, "-"))
			fmt.Fprintln(progress, "cluster "+v.Name+":")
		}
		if v.Err != nil {
			fmt.Fprintln(progress, "there is no verdict, so no file was written")
		} else if err := writeFix(progress, v.Snapshot, own); err != nil {
			return err
		}
	}
	return nil
}

var unfitForFolder = regexp.MustCompile(`^\.|[^\w.-]`)

func writeFix(progress io.Writer, snapshot *evidence.Snapshot, dir string) error {
	fix, err := preflight.BuildFix(snapshot)
	if err != nil {
		return err
	}
	files := map[string]string{}
	for _, file := range fix.Files {
		files[file.Name] = file.Content
	}
	if err := writeFiles(progress, "--fix-dir", dir, files); err != nil {
		return err
	}
	if len(fix.Files) == 0 {
		fmt.Fprintln(progress, "there is nothing to add, so no file was written")
	}
	if len(fix.Files) > 0 && fix.Files[0].Name == preflight.ProtectionFile {
		script := text.ShellWord(filepath.Join(dir, preflight.ProtectionFile))
		fmt.Fprintln(progress, "VMs may restart unless you run this first: sh "+script)
	}
	for _, raised := range fix.Raised {
		fmt.Fprintln(progress, raised)
	}
	said := map[finding.Cause]bool{}
	for _, left := range fix.Remaining.Findings {
		if left.Severity == finding.Error && !said[left.Cause] {
			said[left.Cause] = true
			lead := "adding objects does not mend " + string(left.Cause) + ": "
			fmt.Fprint(progress, text.Wrap(lead, left.Remedy.Now[0].Text))
		}
	}
	if lacks := fix.Remaining.Lacks(); len(lacks) > 0 {
		fmt.Fprintln(progress, "even with the fix there is no verdict on "+lacks[0].What)
	}
	return nil
}
