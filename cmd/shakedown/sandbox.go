package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
)

// A holderReply is the one message that the detached process sends to `sandbox up`.
type holderReply struct {
	Held  sandbox.Detached
	Error string
}

func sandboxCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "sandbox", Short: "Keep a sandbox running, to look around in it", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("say `sandbox up` or `sandbox down`") },
	}
	var options runner.Options
	up := &cobra.Command{
		Use: "up", Short: "Start a sandbox, leave it running, and print the path of its kubeconfig", Args: cobra.NoArgs,
		Example: "  export KUBECONFIG=$(shakedown sandbox up --setup overlay-only)",
		RunE:    func(command *cobra.Command, _ []string) error { return sandboxUp(command, options) },
	}
	options.BindSandboxFlags(up.Flags())
	command.AddCommand(up, &cobra.Command{
		Use: "down", Short: "End the sandbox that `sandbox up` started", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			wasUp, err := sandbox.Down(command.Context())
			if err == nil && !wasUp {
				fmt.Fprintln(command.ErrOrStderr(), "no sandbox is up")
			}
			return err
		},
	}, &cobra.Command{Use: "hold", Hidden: true, Args: cobra.NoArgs, RunE: holdSandbox})
	return command
}

func sandboxUp(command *cobra.Command, options runner.Options) error {
	ctx := interruptible(command)
	wanted, err := options.SandboxOptions()
	if err != nil {
		return err
	}
	if err := wanted.Validate(ctx); err != nil {
		return err
	}
	config, err := sandbox.Prepare(ctx, wanted, command.ErrOrStderr())
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	holder := exec.Command(self, "sandbox", "hold")
	holder.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	requests, inErr := holder.StdinPipe()
	replies, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		return fmt.Errorf("starting the sandbox's process: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = holder.Process.Kill() })()
	var reply holderReply
	err = errors.Join(json.NewEncoder(requests).Encode(config), json.NewDecoder(replies).Decode(&reply))
	if err != nil {
		return fmt.Errorf("the sandbox's process ended before it was ready: %w", cmp.Or(context.Cause(ctx), err))
	}
	if reply.Error != "" {
		_ = holder.Wait()
		return errors.New(reply.Error)
	}
	fmt.Fprintf(command.ErrOrStderr(), "the sandbox is up; `shakedown sandbox down` ends it\n"+
		"  kubectl:      %s\n  AWS endpoint: %s\n  stand-ins:    %s\n",
		reply.Held.Kubectl, reply.Held.AWSEndpoint, strings.Join(config.Describe().StandIns, ", "))
	for _, change := range config.Setup.Adapted {
		fmt.Fprintln(command.ErrOrStderr(), "  adapted:     ", change)
	}
	for _, remark := range reply.Held.Remarks {
		fmt.Fprintln(command.ErrOrStderr(), "  note:        ", remark)
	}
	fmt.Fprintln(command.OutOrStdout(), reply.Held.Kubeconfig)
	return nil
}

func holdSandbox(command *cobra.Command, _ []string) error {
	ctx := interruptible(command)
	var config sandbox.Config
	if err := json.NewDecoder(command.InOrStdin()).Decode(&config); err != nil {
		return err
	}
	replies := json.NewEncoder(command.OutOrStdout())
	err := config.RunDetached(ctx, func(held sandbox.Detached) error { return replies.Encode(holderReply{Held: held}) })
	if err != nil {
		_ = replies.Encode(holderReply{Error: err.Error()})
	}
	return err
}
