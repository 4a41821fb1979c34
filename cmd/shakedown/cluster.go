package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/cloud/account"
)

// clusterFlags are kubectl's ways of choosing a cluster and what to look at in it.
type clusterFlags struct {
	kubeconfig, context string
	allNamespaces, aws  bool
	focus               evidence.Focus
}

func (c *clusterFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "path of the kubeconfig")
	flags.StringVar(&c.context, "context", "", "kubeconfig context")
	flags.StringVarP(&c.focus.Namespace, "namespace", "n", "",
		"look at this namespace (default: the context's, or else all)")
	flags.BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "look at all namespaces")
	flags.StringVarP(&c.focus.Selector, "selector", "l", "", "look at the VMs and pods with these labels")
	flags.BoolVar(&c.aws, "aws", false,
		"also read instances, subnets, routes and consoles, with the aws command's credentials")
	command.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
}

var kindsByAlias = map[string]string{
	"vm": "VirtualMachine", "virtualmachine": "VirtualMachine",
	"vmi": "VirtualMachineInstance", "virtualmachineinstance": "VirtualMachineInstance",
	"po": "Pod", "pod": "Pod", "no": "Node", "node": "Node", "nodeclaim": "NodeClaim",
}

// takeObject removes a KIND/NAME from the arguments and focuses on it. A file of that name wins.
func (c *clusterFlags) takeObject(args []string) (paths []string, err error) {
	if _, err := labels.Parse(c.focus.Selector); err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	for _, arg := range args {
		alias, name, _ := strings.Cut(arg, "/")
		alias, _, _ = strings.Cut(strings.ToLower(alias), ".")
		kind := kindsByAlias[strings.TrimSuffix(alias, "s")]
		switch _, missing := os.Stat(arg); {
		case kind == "" || name == "" || missing == nil:
			paths = append(paths, arg)
		case c.focus.Name != "":
			return nil, errors.New("name one object at a time, or select several with -l")
		default:
			c.focus.Kind, c.focus.Name = kind, name
		}
	}
	return paths, nil
}

// connect also settles the namespace.
func (c *clusterFlags) connect(ctx context.Context) (*evidence.Collector, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.context}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG, or give files, or - for standard input")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if raw, err := loader.RawConfig(); err == nil && !c.allNamespaces && c.focus.Namespace == "" {
		if chosen := raw.Contexts[cmp.Or(c.context, raw.CurrentContext)]; chosen != nil {
			c.focus.Namespace = chosen.Namespace
		}
	}
	collector, err := evidence.NewCollector(config)
	if err != nil || !c.aws {
		return collector, err
	}
	access, err := account.Load(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("--aws: %w", err)
	}
	collector.UseAWS(access)
	return collector, nil
}

type fileReader func(paths []string, stdin io.Reader) (*evidence.Snapshot, error)

// snapshot reads the paths, or the cluster when there are none.
func (c *clusterFlags) snapshot(
	command *cobra.Command, paths []string, read fileReader,
) (snapshot *evidence.Snapshot, err error) {
	if len(paths) == 0 {
		if snapshot, err = c.collect(command.Context()); err != nil {
			return nil, err
		}
		return snapshot, snapshot.CheckFocus()
	}
	if err := c.refuseBesideFiles(); err != nil {
		return nil, err
	}
	if snapshot, err = read(paths, command.InOrStdin()); err != nil {
		return nil, err
	}
	return snapshot, c.focusOn(snapshot)
}

func (c *clusterFlags) collect(ctx context.Context) (*evidence.Snapshot, error) {
	collector, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return collector.Collect(ctx, c.focus)
}

func (c *clusterFlags) refuseBesideFiles() error {
	switch {
	case c.aws:
		return errors.New("--aws goes with a live cluster; beside files, give the saved JSON of `aws ec2 describe-…`")
	case c.context != "" || c.kubeconfig != "":
		return errors.New("give either files or a cluster; `shakedown collect` turns a cluster into files")
	}
	return nil
}

// focusOn narrows what was read from files.
func (c *clusterFlags) focusOn(snapshot *evidence.Snapshot) error {
	if c.focus == (evidence.Focus{}) && !c.allNamespaces {
		return nil // A bundle's own focus is no typing mistake, though it may match nothing.
	}
	snapshot.Focus = c.focus
	return snapshot.CheckFocus()
}
