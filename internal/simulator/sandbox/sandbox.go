// Package sandbox runs the unmodified controllers as local processes, with stand-ins for hardware and cloud.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/kindnode"
	"github.com/shakedown/shakedown/internal/simulator/pki"
	"github.com/shakedown/shakedown/internal/simulator/standin/kubelet"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// The names of the targets. KindName is a sandbox with kind's control plane.
const (
	Name     = "sandbox"
	KindName = "kind"
)

const startTimeout = 4 * time.Minute

type Sandbox struct {
	*Config

	ctx  context.Context
	fail context.CancelCauseFunc

	dir       string
	group     *process.Group
	kind      *kindnode.Node
	reserved  process.Ports
	ports     struct{ etcd, etcdPeer, apiServer, virtAPI, cloud, cloudTLS, kubelet, virtHandler int }
	ovsdbPort int
	authority *pki.Pair
	serving   *pki.Pair
	admin     *rest.Config
	client    client.Client
	watcher   *kube.Watcher
	// kubeVirtAPI holds the webhooks and APIServices until virt-api is there to serve them.
	kubeVirtAPI manifests
	// builtIn is what else the releases and the stand-ins bring.
	builtIn      manifests
	crds         crds
	saved        savedEtcd
	restored     bool
	setup        manifests
	knownCrashes atomic.Int32
	started      atomic.Bool
	exposure     atomic.Pointer[string]

	nodes       *kubelet.Kubelet
	staticNodes atomic.Int32
	runtime     *controllerRuntime
	usageLog    usageLog
}

var _ interface {
	target.Target
	target.Upgrader
	target.KubeVirtUpgrader
	target.Expander
	target.Host
} = (*Sandbox)(nil)

// Start boots a sandbox and applies its setup. The context bounds only the start.
func (c *Config) Start(ctx context.Context) (*Sandbox, error) {
	kube.SilenceClientLogs()
	dir, err := os.MkdirTemp("", "shakedown-sandbox-")
	if err != nil {
		return nil, fmt.Errorf("making the sandbox's folder: %w", err)
	}
	s := &Sandbox{Config: c, dir: dir}
	if s.group, err = process.NewGroup(dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	s.group.Crowded = runtime.GOMAXPROCS(0) == 1
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })()

	plane, install := controlPlane{s}, installer{s}
	for _, step := range []struct {
		doing string
		run   func(context.Context) error
	}{
		{"preparing its files", s.prepareFiles},
		{"starting kind", plane.startKind},
		{"writing its credentials", s.writeCredentials},
		{"starting etcd", plane.startEtcd},
		{"starting the container runtime", s.startRuntime},
		{"reading the releases' manifests", install.readReleases},
		{"restoring etcd", plane.restoreEtcd},
		{"starting the API server", plane.startAPIServer},
		{"connecting", plane.connect},
		{"starting the scheduler", plane.startScheduler},
		{"starting OVN's databases", plane.startOVNDatabases},
		{"installing the CRDs", install.installCRDs},
		{"starting the stand-ins", standIns{s}.startStandIns},
		{"starting Karpenter and KubeVirt", install.startControllers},
		{"applying the setup", install.applySetup},
	} {
		ctx, cancel := context.WithTimeoutCause(s.ctx, startTimeout, fmt.Errorf("not done after %s", startTimeout))
		err := step.run(ctx)
		cancel()
		if err != nil {
			if err = fmt.Errorf("sandbox: %s: %w", step.doing, err); s.ctx.Err() != nil {
				err = context.Cause(s.ctx)
			}
			s.Close()
			return nil, err
		}
	}
	s.started.Store(true)
	return s, nil
}

func (s *Sandbox) prepareFiles(context.Context) (err error) {
	if s.setup, err = kube.DecodeManifests(s.Setup.Manifests); err != nil {
		return err
	}
	p := &s.ports
	for _, port := range []*int{
		&p.etcd, &p.etcdPeer, &p.apiServer, &p.virtAPI, &p.cloud, &p.cloudTLS, &p.kubelet, &p.virtHandler,
	} {
		if *port, err = s.reserved.Reserve(); err != nil {
			return err
		}
	}
	// KubeVirt's programs watch the certificates' folder, and spin if logs are written there.
	for _, folder := range []string{"pki", "logs", "tmp"} {
		if err := os.Mkdir(s.path(folder), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) path(elements ...string) string {
	return filepath.Join(append([]string{s.dir}, elements...)...)
}

// Kubeconfig is the path of an administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.kubeconfigOf(adminUser) }

// KubeContext is empty: the kubeconfig has only one.
func (*Sandbox) KubeContext() string { return "" }

// Kubectl is the path of a kubectl that matches the API server.
func (s *Sandbox) Kubectl() string { return s.Programs.Paths[upstream.Kubectl] }

func (s *Sandbox) AWSEndpoint() string { return "http://" + process.Loopback(s.ports.cloud) }

// Context ends when a component dies or the sandbox is closed.
func (s *Sandbox) Context() context.Context { return s.ctx }

// Budget is generous, as several sandboxes may share few cores. Only a spec that fails uses it up.
func (*Sandbox) Budget(name target.Budget) time.Duration {
	switch name {
	case target.BudgetDevices, target.BudgetNoProgress:
		return 10 * time.Second
	case target.BudgetNoAddress:
		return 3 * time.Second
	case target.BudgetOutage, target.BudgetLull:
		return 40 * time.Second
	case target.BudgetRecovery, target.BudgetProgress:
		return 6 * time.Minute
	case target.BudgetDetach:
		return 8 * time.Minute
	case target.BudgetController, target.BudgetVMOnExistingNode, target.BudgetFault:
		return time.Minute
	}
	return 2 * time.Minute
}

// Close ends all processes and removes the sandbox's files.
func (s *Sandbox) Close() {
	s.fail(errors.New("the sandbox was closed"))
	s.group.Close()
	if s.kind != nil {
		s.kind.Close()
	}
	s.reserved.Release()
}
