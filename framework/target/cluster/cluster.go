// Package cluster is the target for somebody's real cluster, which others use too.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

// Name is the target's name.
const Name = "cluster"

const callTimeout = 30 * time.Second

// Options say which cluster, and within what limits. They survive JSON.
type Options struct {
	// Kubeconfig is empty for kubectl's default. Context is required, so that no run lands on a cluster by accident.
	Kubeconfig, Context string
	// Kubectl is empty for the one on the PATH.
	Kubectl  string
	Config   Config
	Consents []target.Consent
}

// Cluster is an open connection. It changes nothing until it is claimed.
type Cluster struct {
	options     Options
	paths       string
	client      client.Client
	description target.Description
	cloud       *target.Cloud
	provider    target.Provider
	layout      Layout
	// name is the cluster's in AWS, if Karpenter's settings have it.
	name string
	// blind is set if the user may not read all that a run does.
	blind bool
	// Notes say what could not be found out or checked.
	Notes []string
	// SandboxSetup is the name of the setup, if the cluster is a sandbox.
	SandboxSetup string

	ctx, halted context.Context
	fail, halt  context.CancelCauseFunc
	release     func()
}

var _ target.Shared = (*Cluster)(nil)

// Open connects, finds out what the cluster runs, and checks the caller's rights. The context bounds only that.
func Open(ctx context.Context, options Options) (*Cluster, error) {
	c, err := dial(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := c.enter(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Inspect is Open for a run that is about to start. It also checks the rights in AWS, and its error has all that is
// missing. It returns the cluster even then, if that can be read, so that the caller can look for more.
func Inspect(ctx context.Context, options Options) (*Cluster, error) {
	c, err := dial(ctx, options)
	if err != nil {
		return nil, err
	}
	if err = errors.Join(c.enter(ctx), c.checkAWS(ctx)); c.blind {
		c.Close()
		return nil, errors.Join(err, errors.New("without those rights, the pools and their DaemonSets were not checked"))
	}
	return c, err
}

func (c *Cluster) enter(ctx context.Context) error {
	versions, rights, cloud := c.discover(ctx), c.checkRBAC(ctx), c.connectCloud(ctx)
	// The list of rights explains these.
	if rights != nil && apierrors.IsForbidden(versions) {
		versions = nil
	}
	if rights != nil && apierrors.IsForbidden(cloud) {
		cloud = errors.New("without those rights, access to the cloud was not checked")
	}
	return errors.Join(versions, rights, cloud)
}

func dial(ctx context.Context, options Options) (*Cluster, error) {
	kube.SilenceClientLogs()
	c := &Cluster{options: options, release: func() {}}
	usual := clientcmd.NewDefaultClientConfigLoadingRules().Precedence
	c.paths = cmp.Or(options.Kubeconfig, strings.Join(usual, string(os.PathListSeparator)))
	if err := c.checkContext(); err != nil {
		return nil, err
	}
	config, err := kube.LoadConfig(c.paths, options.Context)
	if err != nil {
		return nil, err
	}
	config.Timeout = callTimeout
	if c.client, err = client.New(config, client.Options{Scheme: kube.Scheme()}); err != nil {
		return nil, err
	}
	version, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("cannot reach the cluster of context %s: %w", options.Context, err)
	}
	c.description = target.Description{
		Name: Name, Cluster: options.Context, Versions: map[string]string{"kubernetes": version.GitVersion},
		StandIns: []string{},
	}
	c.ctx, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	c.halted, c.halt = context.WithCancelCause(c.ctx)
	return c, nil
}

func (c *Cluster) checkContext() error {
	rules := &clientcmd.ClientConfigLoadingRules{
		ExplicitPath: c.options.Kubeconfig, Precedence: filepath.SplitList(c.paths),
	}
	merged, err := rules.Load()
	switch {
	case err != nil:
		return fmt.Errorf("reading the kubeconfig: %w", err)
	case merged.Contexts[c.options.Context] != nil:
		return nil
	case len(merged.Contexts) == 0:
		return errors.New("no cluster is configured: set KUBECONFIG or --kubeconfig, and name one with --context")
	}
	problem := fmt.Sprintf("there is no context %q", c.options.Context)
	if c.options.Context == "" {
		problem = "name the cluster with --context, since the current one is never assumed"
	}
	return fmt.Errorf("%s; the kubeconfig has %s", problem, text.List(slices.Sorted(maps.Keys(merged.Contexts))))
}

func (c *Cluster) Describe() target.Description { return c.description }

func (c *Cluster) Kubeconfig() string { return c.paths }

func (c *Cluster) KubeContext() string { return c.options.Context }

func (c *Cluster) Kubectl() string { return cmp.Or(c.options.Kubectl, "kubectl") }

func (c *Cluster) Cloud() *target.Cloud { return c.cloud }

func (c *Cluster) Budget(name target.Budget) time.Duration {
	return cmp.Or(c.options.Config.Budgets[name].Duration, defaultBudgets[name])
}

// Context ends when the Lease is lost, as it is with the API server or the credentials.
func (c *Cluster) Context() context.Context { return c.ctx }

func (c *Cluster) Limits() target.Limits { return c.options.Config.limits(c.options.Consents) }

func (c *Cluster) Provider() target.Provider { return c.provider }

func (c *Cluster) Halt(cause error) { c.halt(cause) }

func (c *Cluster) Halted() context.Context { return c.halted }

// Close gives up the Lease.
func (c *Cluster) Close() {
	c.fail(errors.New("the connection to the cluster was closed"))
	c.release()
}
