// Package session holds what is known of a target, and of the spec that runs on it.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"kubevirt.io/client-go/kubevirt"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/e2e-framework/klient"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/lab"
)

// Options configure a session.
type Options struct {
	// RunID goes into the labels and the taint of what the run makes.
	RunID string
	// ReportDir gets a bundle of evidence for each spec.
	ReportDir string
	// WithoutFaults leaves out the injection of every fault, to show that no spec passes without it.
	WithoutFaults bool
	Parameters    Parameters
}

// Parameters size the specs that have no natural end.
type Parameters struct {
	Seed int64
	// A soak ends at the first of these that is set and reached.
	Steps, Cycles int
	Duration      time.Duration
	// Replay is the content of a soak's recorded steps.
	Replay []byte
	Burst  Burst
	// Workloads are the owner's labs, and Zones says where their zones are on this target.
	Workloads []*lab.Lab
	Zones     lab.Zones
}

// Burst is the size of the scale specs. Pods counts all pods, of which Nodes each need a node of their own.
type Burst struct {
	Nodes, Pods, VMs int
	// LaunchTime is how long a stand-in that is as slow as the cloud takes to answer a launch. Zero leaves it to that.
	LaunchTime time.Duration
}

// Session is the connection to one target.
type Session struct {
	Options   Options
	Target    target.Target
	Klient    klient.Client
	Client    client.Client
	Core      kubernetes.Interface
	KubeVirt  kubevirt.Interface
	Collector *evidence.Collector
	Watcher   *kube.Watcher
	Rounds    *Rounds
	Features  map[Feature]bool
	// Shared is nil, and the limits are empty, on a target that nobody else uses.
	Shared   target.Shared
	Limits   target.Limits
	Governor Governor
	// CutZone is the zone that the present spec has cut off, if any.
	CutZone atomic.Pointer[string]
	// KarpenterNamespace is empty where Karpenter runs outside the cluster.
	KarpenterNamespace string
}

// Connect makes the clients.
func Connect(on target.Target, options Options) (*Session, error) {
	kube.Scheme()
	config, err := kube.LoadConfig(on.Kubeconfig(), on.KubeContext())
	if err != nil {
		return nil, err
	}
	s := &Session{Options: options, Target: on, Features: map[Feature]bool{}}
	s.Governor.pools = map[string]*governed{}
	if s.Shared, _ = on.(target.Shared); s.Shared != nil {
		s.Limits = s.Shared.Limits()
	}
	var errs [5]error
	s.Klient, errs[0] = klient.New(config)
	s.Core, errs[1] = kubernetes.NewForConfig(config)
	s.KubeVirt, errs[2] = kubevirt.NewForConfig(config)
	s.Collector, errs[3] = evidence.NewCollector(config)
	s.Watcher, errs[4] = kube.NewWatcher(on.Context(), config)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if cloud := on.Cloud(); cloud != nil {
		s.Collector.UseAWS(cloud.Config)
	}
	s.Client, s.Rounds = s.Klient.Resources().GetControllerRuntimeClient(), followRounds(on.Context(), s.Core, s.Watcher)
	return s, nil
}

// Provider is nil but on a shared cluster with access to its cloud.
func (s *Session) Provider() target.Provider {
	if s.Shared == nil {
		return nil
	}
	return s.Shared.Provider()
}

// Budget is how long a wait may take. A scenario may give a duration in the place of a name.
func (s *Session) Budget(name target.Budget) time.Duration {
	if fixed, err := time.ParseDuration(string(name)); err == nil {
		return fixed
	}
	return s.Target.Budget(name)
}

// Within ends an act when a budget is spent.
func (s *Session) Within(ctx context.Context, budget target.Budget, act func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Budget(budget), errors.New("nothing showed "+s.Spent(budget)))
	defer cancel()
	return act(ctx)
}

// Spent says how long a wait has lasted.
func (s *Session) Spent(budget target.Budget) string {
	return fmt.Sprintf("for %s (budget %s)", s.Budget(budget), budget)
}
