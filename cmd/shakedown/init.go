package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/framework/target/cluster"
	"github.com/shakedown/shakedown/internal/onboard"
	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/text"
)

func initCommand() *cobra.Command {
	var (
		where  runner.ClusterOptions
		wishes onboard.Wishes
	)
	command := &cobra.Command{
		Use: "init", Short: "Write the configuration and the rights for runs on a real cluster", Args: cobra.NoArgs,
		Long: "Look at a real cluster, and write the configuration, the RBAC and, on AWS, the IAM roles " +
			"as CloudFormation and as Terraform. It changes nothing, and prints the commands that do.\n\n" +
			"The --allow- flags add the rights that a run with the same flags needs.",
		Example: "  shakedown init --context production\n" +
			"  shakedown init --context production --registry registry.example.com/mirror --allow-zone-outage",
		RunE: func(command *cobra.Command, _ []string) error {
			if err := wishes.Validate(); err != nil {
				return err
			}
			wishes.Access = cluster.Options{Kubeconfig: where.Kubeconfig, Context: where.Context, Consents: where.Consents()}
			survey, err := cluster.TakeSurvey(interruptible(command), wishes.Access)
			if err != nil {
				return err
			}
			kit, err := onboard.Prepare(command.Context(), survey, wishes)
			if err != nil {
				return err
			}
			if err := writeFiles(command.ErrOrStderr(), "--dir", wishes.Dir, kit.Files); err != nil {
				return err
			}
			for _, note := range survey.Notes {
				fmt.Fprint(command.ErrOrStderr(), text.Wrap("note: ", note))
			}
			fmt.Fprint(command.OutOrStdout(), text.Safe(kit.Steps))
			return nil
		},
	}
	flags := command.Flags()
	where.BindConnection(flags)
	where.BindConsents(flags)
	flags.StringVar(&wishes.Dir, "dir", "shakedown-init", "the folder for the files")
	flags.StringVar(&wishes.Registry, "registry", "", "take every image from this registry, which may have a path")
	flags.StringArrayVar(&wishes.Trust, "trust", nil,
		"the ARN of a role or user that may assume the runs' role; repeat it (default: whoever the account lets)")
	return command
}
