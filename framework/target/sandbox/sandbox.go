// Package sandbox runs the unmodified controllers as local processes, with stand-ins for hardware and cloud.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/internal/kindnode"
	"github.com/shakedown/shakedown/framework/internal/pki"
	"github.com/shakedown/shakedown/framework/internal/standin/kubelet"
	"github.com/shakedown/shakedown/framework/internal/upstream"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/process"
)

// Name is the sandbox's name as a target.
const Name = "sandbox"

const startTimeout = 4 * time.Minute

var errClosed = errors.New("the sandbox was closed")

// Options say what a sandbox runs.
type Options struct {
	// Karpenter is a pinned version, an executable or a source checkout. Empty means the default.
	Karpenter string
	// Programs maps names such as etcd to executables that replace the pinned builds.
	Programs map[string]string
	Setup    fixtures.Setup
	// UpgradeFrom, if set, is the Karpenter that the sandbox starts with. It is chosen like Karpenter.
	UpgradeFrom string
	// KarpenterMemory, such as 2Gi, is the limit of Karpenter's container. Empty means none.
	KarpenterMemory string
	// Kind, if set, has the control plane run in a kind node.
	Kind *Kind
}

func (o Options) request() upstream.Request {
	request := upstream.Request{Karpenter: o.Karpenter, Overrides: map[upstream.Program]string{}, HasControlPlane: o.Kind != nil}
	for name, path := range o.Programs {
		request.Overrides[upstream.Program(name)] = path
	}
	return request
}

// Validate finds a bad version or path without building anything.
func (o Options) Validate() error {
	if err := (upstream.Request{Karpenter: o.UpgradeFrom}).Validate(); err != nil {
		return fmt.Errorf("--upgrade-from: %s", strings.TrimPrefix(err.Error(), "--karpenter: "))
	}
	if _, err := parseMemory(o.KarpenterMemory); err != nil {
		return err
	}
	return cmp.Or(o.Kind.validate(), o.request().Validate())
}

// KarpenterVersions lists the pinned versions, and which of them is the default.
func KarpenterVersions() (all []string, byDefault string) {
	return upstream.KarpenterVersions(), upstream.DefaultKarpenter
}

// Blueprint is all that is needed to start sandboxes. It survives JSON, to reach worker processes.
type Blueprint struct {
	Programs upstream.Programs
	Setup    fixtures.Setup
	// Old is set for the rehearsal of an upgrade.
	Old             *Release
	KarpenterMemory resource.Quantity
	Burst           Burst
	Kind            *Kind
	// Audited has every write to the API server and every call to the cloud logged, in audit.log and cloud.log.
	Audited bool
}

// Prepare checks the options and builds the programs that are not cached yet.
func Prepare(ctx context.Context, options Options, progress io.Writer) (*Blueprint, error) {
	memory, err := parseMemory(options.KarpenterMemory)
	if err != nil {
		return nil, err
	}
	var ofKind string
	if options.Kind != nil {
		if ofKind, err = options.Kind.version(ctx); err != nil {
			return nil, err
		}
	}
	programs, err := upstream.Resolve(ctx, options.request(), progress)
	if err != nil {
		return nil, err
	}
	programs.Versions["kubernetes"] = cmp.Or(ofKind, programs.Versions["kubernetes"])
	blueprint := &Blueprint{Programs: *programs, Setup: options.Setup, KarpenterMemory: memory, Kind: options.Kind}
	if options.UpgradeFrom != "" {
		options.Karpenter = options.UpgradeFrom
		if programs, err = upstream.Resolve(ctx, options.request(), progress); err != nil {
			return nil, err
		}
		blueprint.Old = new(releaseOf(*programs))
		blueprint.Programs.Versions["karpenter-before-upgrade"] = blueprint.Old.Version
	}
	return blueprint, nil
}

// Describe says what sandboxes from this blueprint consist of.
func (b *Blueprint) Describe() target.Description {
	name, cluster := Name, Name
	if b.Kind != nil {
		name, cluster = KindName, cmp.Or(b.Kind.Cluster, KindName)
	}
	return target.Description{
		Name: name, Cluster: cluster, Versions: maps.Clone(b.Programs.Versions),
		StandIns: []string{"kubelet (with kwok)", "EC2", "FIS", "SQS", "IAM", "EKS", "cloud-controller-manager", "EBS provisioner", "virt-handler", target.StandInLauncher, "kube-ovn", "Multus"},
	}
}

// Sandbox is a running cluster.
type Sandbox struct {
	*Blueprint

	ctx  context.Context
	fail context.CancelCauseFunc

	dir       string
	group     *process.Group
	kind      *kindnode.Node
	reserved  process.Ports
	ports     ports
	authority *pki.Pair
	serving   *pki.Pair
	admin     *rest.Config
	client    client.Client
	watcher   *kube.Watcher
	// kubeVirtAPI holds the webhooks and APIServices until virt-api is there to serve them.
	kubeVirtAPI manifests
	excused     atomic.Int32
	started     atomic.Bool

	nodes       *kubelet.Kubelet
	staticNodes atomic.Int32
	runtime     *controllerRuntime
	ledger      ledger
}

type ports struct {
	etcd, etcdPeer, apiServer, virtAPI, cloud, kubelet, virtHandler int
}

var _ target.Target = (*Sandbox)(nil)

// Start boots a sandbox and applies its setup. The context bounds only the start.
func (b *Blueprint) Start(ctx context.Context) (*Sandbox, error) {
	kube.SilenceClientLogs()
	dir, err := os.MkdirTemp("", "shakedown-sandbox-")
	if err != nil {
		return nil, fmt.Errorf("making the sandbox's folder: %w", err)
	}
	s := &Sandbox{Blueprint: b, dir: dir}
	if s.group, err = process.NewGroup(dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })()

	for _, step := range []struct {
		doing string
		run   func(context.Context) error
	}{
		{"preparing its files", s.prepareFiles},
		{"starting kind", s.startKind},
		{"writing its credentials", s.writeCredentials},
		{"starting the API server", s.startAPIServer},
		{"connecting", s.connect},
		{"starting the control plane", s.startControlPlane},
		{"installing the CRDs", s.installCRDs},
		{"starting the stand-ins", s.startStandIns},
		{"starting Karpenter and KubeVirt", s.startControllers},
		{"applying the setup", s.applySetup},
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
	p := &s.ports
	for _, port := range []*int{&p.etcd, &p.etcdPeer, &p.apiServer, &p.virtAPI, &p.cloud, &p.kubelet, &p.virtHandler} {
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

// AWSEndpoint is the URL of the cloud's stand-in.
func (s *Sandbox) AWSEndpoint() string { return "http://" + process.Loopback(s.ports.cloud) }

// Disposable is true: nobody else uses a sandbox.
func (*Sandbox) Disposable() bool { return true }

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
	case target.BudgetController, target.BudgetVMOnExistingNode, target.BudgetFault:
		return time.Minute
	case target.BudgetNewNode, target.BudgetNodeRemoval:
	}
	return 2 * time.Minute
}

// Close ends all processes and removes the sandbox's files.
func (s *Sandbox) Close() {
	s.fail(errClosed)
	s.group.Close()
	if s.kind != nil {
		s.kind.Close()
	}
	s.reserved.Release()
}
