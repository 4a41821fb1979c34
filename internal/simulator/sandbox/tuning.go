package sandbox

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// Burst is the load for which a sandbox is tuned.
// The zero value is a sandbox for faults, which notices a dead node in seconds. Karpenter itself is never tuned.
type Burst struct {
	Nodes, Pods int
	// VMs keeps KubeVirt and kube-ovn, whose work on plain pods would drown Karpenter's.
	VMs bool
	// RealCloud has every instance type, and takes the time that EC2 does.
	RealCloud bool
	// LaunchTime, if set, is how long that cloud takes to answer a launch.
	LaunchTime time.Duration
}

func (b Burst) tuned() bool { return b.Pods > 0 }

func (b Burst) HasVMStack() bool { return !b.tuned() || b.VMs }

// pools are a setup's. A built-in one's limits are an example, and must not cap a burst. An owner's are under test.
func (b Burst) pools(setupName string, setup manifests) manifests {
	pools := setup.ofKind("NodePool")
	if b.tuned() && slices.Contains(fixtures.SetupNames(), setupName) {
		for _, pool := range pools {
			unstructured.RemoveNestedField(pool.Object, "spec", "limits")
		}
	}
	return pools
}

// collectorPercent spends memory to save CPU, unless the sandbox is one of many: then it keeps the two largest
// programs small, until the CPU runs short too. Karpenter has Go's default, since its figures matter.
func collectorPercent(program upstream.Program, crowded, shortOfCPU bool) int {
	switch {
	case program == upstream.VirtAPI && !crowded:
		return 400 // Its heap stays small, and a start waits for it to build its schemas.
	case program != upstream.Karpenter && !crowded:
		return 200
	case program != upstream.APIServer && program != upstream.VirtAPI:
		return 100
	case shortOfCPU:
		return 150
	}
	return 70
}

// yields is true of programs whose work can wait, and mostly is trying waiting pods again.
// Karpenter's cannot: it takes an instance for a stray unless it has recorded the launch within 30 s.
func (b Burst) yields(program upstream.Program) bool {
	return b.tuned() && (program == upstream.Scheduler || program == upstream.ControllerManager)
}

// collectOwnGarbageSooner lasts as long as the context.
// A burst's pods are in two caches of this process, which has CPU to spare.
func (b Burst) collectOwnGarbageSooner(ctx context.Context) {
	if b.tuned() {
		usual := debug.SetGCPercent(50)
		context.AfterFunc(ctx, func() { debug.SetGCPercent(usual) })
	}
}

// standInCache leaves out the pods that wait for a node, unless kube-ovn is there to give them addresses.
// Most writes of a burst are to those.
func (b Burst) standInCache() cache.Options {
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	if !b.HasVMStack() {
		options.ByObject = map[client.Object]cache.ByObject{
			&corev1.Pod{}: {Field: fields.OneTermNotEqualSelector("spec.nodeName", "")},
		}
	}
	return options
}

// heartbeat is a node's lease, which is renewed four times as often, and how long the control plane waits for
// it and between looks.
func (b Burst) heartbeat() (lease, grace, period time.Duration) {
	if b.tuned() {
		return 20 * time.Minute, 30 * time.Minute, 10 * time.Second
	}
	return 16 * time.Second, 20 * time.Second, 2 * time.Second
}

// Every node that joins has the scheduler try all waiting pods again, so the pause between tries grows with the burst.
// No pod of a burst outranks another, and Karpenter has chosen the nodes, so preemption and scoring
// would only cost time. The filter that turns down most nodes comes first.
const burstScheduler = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 500, burst: 1000}
leaderElection: {leaderElect: false}
parallelism: 1
podInitialBackoffSeconds: %d
podMaxBackoffSeconds: %d
profiles:
  - plugins:
      filter: {enabled: [{name: NodeAffinity}]}
      postFilter: {disabled: [{name: "*"}]}
      preScore: {disabled: [{name: "*"}]}
      score: {disabled: [{name: "*"}]}
`

func (s controlPlane) schedulerArgs() ([]string, error) {
	if !s.Burst.tuned() {
		return s.commonFlags(), nil
	}
	backoff, path := min(max((s.Burst.Nodes+s.Burst.Pods/10)/100, 1), 30), s.path("scheduler.yaml")
	config := fmt.Appendf(nil, burstScheduler, s.kubeconfigOf(schedulerUser), backoff, 2*backoff)
	// With that gate on, an idle scheduler does not let a pod sit its pause out.
	return []string{"--secure-port=0", "--config=" + path, s.featureGates("SchedulerPopFromBackoffQ=false")},
		os.WriteFile(path, config, 0o600)
}

// schedulerUser is also the name of its role.
const schedulerUser = "system:" + string(upstream.Scheduler)

// refuseSchedulerEvents halves the writes of a burst.
// The scheduler would make an event of every try, and the pod's condition says the same.
func (s controlPlane) refuseSchedulerEvents(ctx context.Context) error {
	if !s.Burst.tuned() {
		return nil
	}
	var role rbacv1.ClusterRole
	if err := s.client.Get(ctx, client.ObjectKey{Name: schedulerUser}, &role); err != nil {
		return err
	}
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "events")
	})
	return s.client.Update(ctx, &role)
}
