package plan

import (
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/shakedown/shakedown/internal/text"
)

// Karpenter's peak memory in a burst, fitted to the tables in docs/sizing.md.
const (
	baseMiB = 256
	// Half of this is for a launch in flight, on a pool that allows every type.
	mibPerNode = 2.6
	mibPerPod  = 0.05
	// A VM's launcher is a far larger object than a plain pod.
	mibPerVM = 0.2
	// PodsPerNode is the ratio in those bursts.
	PodsPerNode = 12
	// A real cluster has larger pods and more DaemonSets than the sandbox.
	headroom = 1.5
)

// A Burst is the size that a cluster grows to. Its Pods are those that run no VM.
type Burst struct{ Nodes, Pods, VMs int }

// MemoryMiB is a limit under which Karpenter can bring it up.
func (b Burst) MemoryMiB() int64 {
	const step = 128
	peak := baseMiB + mibPerNode*float64(b.Nodes) + mibPerPod*float64(b.Pods) + mibPerVM*float64(b.VMs)
	return step * int64(math.Ceil(headroom*peak/step))
}

func (b Burst) String() string {
	nodes, pods := text.Count(b.Nodes, "node"), text.Count(b.Pods, "pod")
	if b.VMs == 0 {
		return nodes + " and " + pods
	}
	return nodes + ", " + pods + " and " + text.Count(b.VMs, "VM")
}

// MostNodes is how many nodes a pool's limits allow if it launches only its smallest type.
func (pool *Pool) MostNodes() (nodes int, limited bool) {
	// Nobody runs a burst on less than the smallest usual type, whatever an open pool allows.
	smallest := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"),
		corev1.ResourceMemory: resource.MustParse("4Gi"), "nodes": resource.MustParse("1")}
	for name, limit := range pool.Spec.Limits {
		size := smallest[name]
		if name != "nodes" && len(pool.Offers) > 0 && pool.unknown == nil {
			least := slices.MinFunc(pool.Offers, func(a, b *Offer) int {
				return new(a.capacity[name]).Cmp(b.capacity[name])
			}).capacity[name]
			size = lo.Ternary(least.Cmp(size) > 0, least, size)
		}
		if size.IsZero() {
			continue // Some type does not count against this limit.
		}
		if count := int(limit.Value() / size.Value()); !limited || count < nodes {
			nodes, limited = count, true
		}
	}
	return nodes, limited
}
