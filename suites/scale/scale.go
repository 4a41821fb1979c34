// Package scale holds the bursts, and measures Karpenter through them.
package scale

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/internal/text"
)

// Specs returns the area's specs.
func Specs() []framework.Spec {
	spec := func(id, title string, run func(context.Context, *framework.Framework), changes []framework.SharedState, needs ...framework.Feature) framework.Spec {
		return framework.Spec{
			ID: id, Title: title, Area: framework.Scale, Kind: framework.Conformance, Run: run,
			Needs: append(needs, framework.Karpenter, framework.OwnKarpenter), Changes: changes,
		}
	}
	return []framework.Spec{
		spec("burst", "A burst of pods gets all its nodes", plainBurst, nil),
		spec("burst-slow-registration", "A burst gets all its nodes though they are slow to join", slowRegistration, []framework.SharedState{framework.CloudAccount}, framework.AWS),
		spec("burst-karpenter-killed", "A burst ends without a stray instance though Karpenter is killed in it", karpenterKilled, []framework.SharedState{framework.KarpenterDeployment}, framework.AWS),
		spec("burst-scale-down", "The nodes of a burst all go when its pods have", scaleDown, nil),
		spec("burst-vms", "A burst of VMs all come to run", vmBurst, nil, framework.KubeVirt, framework.WindowsPreference),
	}
}

// Plain pods get nodes of their own. Otherwise they fill each small node before its one pod comes, and a burst takes twice the nodes that it asked for.
const labelUse, forOnePod, forPlainPods = "shakedown.test/use", "one-pod", "plain-pods"

// A burst is pods on pools of their own.
type burst struct {
	framework.Burst
	f           *framework.Framework
	pools       framework.Pools
	deployments []*appsv1.Deployment
	began       time.Time
}

func newBurst(ctx context.Context, f *framework.Framework, options ...fixtures.PoolOption) *burst {
	size := f.Parameters().Burst
	options = append(options, withoutRepacking, fixtures.Requiring(labelUse, forOnePod, forPlainPods))
	// At the least, a node takes some tens of the plain pods.
	return &burst{Burst: size, f: f, pools: f.CopyPools(ctx, size.Nodes+size.Pods/30+1, options...)}
}

// withoutRepacking keeps Karpenter from evicting the first pods of a long burst before the last ones run.
func withoutRepacking(pool *karpv1.NodePool) {
	pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
}

func (b *burst) start(ctx context.Context) {
	b.f.By(fmt.Sprintf("starting %d pods, of which %d need a node each", b.Pods, b.Nodes))
	b.deployments, b.began = fixtures.PodBurst(b.Nodes, b.Pods, b.pools.With(labelUse, forOnePod), b.pools.With(labelUse, forPlainPods)), time.Now()
	for _, deployment := range b.deployments {
		b.f.Create(ctx, deployment)
	}
}

// finish waits for the pods, and tells of each tenth of them.
func (b *burst) finish(ctx context.Context) {
	func() {
		defer measureSize(b.f)
		for tenth := 1; tenth <= 10; tenth++ {
			if b.f.Census().RunningPods*10 < b.Pods*tenth {
				b.f.WaitForCensus(ctx, "the pods to run", func(c framework.Census) bool { return c.RunningPods*10 >= b.Pods*tenth })
				b.f.By(fmt.Sprintf("%d pods run on %d nodes after %.0f s", b.f.Census().RunningPods, b.f.Census().Nodes, time.Since(b.began).Seconds()))
			}
		}
		b.f.Measure("secondsToRunning", time.Since(b.began).Seconds())
	}()
	b.f.WaitForCensus(ctx, "every pod that needs a node of its own to have one", func(c framework.Census) bool { return c.Initialized >= b.Nodes })
}

func measureSize(f *framework.Framework) {
	census := f.Census()
	f.Measure("nodes", float64(census.Nodes))
	f.Measure("pods", float64(census.RunningPods))
}

func (b *burst) run(ctx context.Context) {
	b.start(ctx)
	b.finish(ctx)
}

func plainBurst(ctx context.Context, f *framework.Framework) {
	b := newBurst(ctx, f)
	f.Metered(ctx, func() { b.run(ctx) })
}

func slowRegistration(ctx context.Context, f *framework.Framework) {
	// The pause must outlast the launches, and stay within the 15 minutes that Karpenter gives a node.
	const least, perNode, most = 20 * time.Second, 200 * time.Millisecond, 5 * time.Minute
	class, _ := f.CopyNodeClass(ctx)
	f.Inject(ctx, fault.SlowBoot(class, min(least+time.Duration(f.Parameters().Burst.Nodes)*perNode, most)))
	b := newBurst(ctx, f, fixtures.WithNodeClass(class))
	peaks := f.Metered(ctx, func() { b.run(ctx) })
	f.Premise(2*peaks.ClaimsWithoutNode >= b.Nodes, "half of the NodeClaims wait for their node at once")
	f.ExpectNoLeaks(ctx)
}

func karpenterKilled(ctx context.Context, f *framework.Framework) {
	b, victims := newBurst(ctx, f), f.KarpenterPods(ctx)
	f.Metered(ctx, func() {
		b.start(ctx)
		f.WaitForCensus(ctx, "the first launch", func(c framework.Census) bool { return c.Launched > 0 })
		for _, pod := range victims {
			f.Inject(ctx, fault.KillKarpenter(pod))
		}
		f.Premise(f.Census().Initialized < b.Nodes, "Karpenter dies before the burst has its nodes")
		b.finish(ctx)
		f.ExpectNoLeaks(ctx)
		f.Measure("duplicateInstances", float64(f.DuplicateInstances(ctx)))
	})
}

func scaleDown(ctx context.Context, f *framework.Framework) {
	b := newBurst(ctx, f)
	f.Metered(ctx, func() {
		b.run(ctx)
		f.RequireRemoval(ctx, b.pools, karpv1.DisruptionReasonEmpty)
		f.By("deleting the pods")
		began := time.Now()
		for _, deployment := range b.deployments {
			f.Delete(ctx, deployment)
		}
		f.WaitForCensus(ctx, "the pods to go", func(c framework.Census) bool { return c.Pods == 0 })
		f.By("waiting for Karpenter to remove the empty nodes")
		f.LiftDisruptionBudgets(ctx, b.pools)
		f.SkipConsolidationDelay(ctx, b.pools)
		f.WaitForCensus(ctx, "the nodes to go", func(c framework.Census) bool { return c.Nodes+c.Claims == 0 })
		f.Measure("secondsToNoNodes", time.Since(began).Seconds())
	})
	f.ExpectNoLeaks(ctx)
}

func vmBurst(ctx context.Context, f *framework.Framework) {
	const vmsPerNode = 10
	count := f.Parameters().Burst.VMs
	pools := f.CopyPools(ctx, count/vmsPerNode+2)
	f.Metered(ctx, func() {
		defer measureSize(f)
		f.By("starting " + text.Count(count, "VM"))
		began := time.Now()
		for _, vm := range fixtures.VMBurst(count, pools.Placement) {
			f.StartVM(ctx, vm)
		}
		f.WaitForCensus(ctx, "the VMs to run", func(c framework.Census) bool { return c.RunningVMs == count })
		f.Measure("secondsToRunning", time.Since(began).Seconds())
		f.Measure("vms", float64(count))
	})
}
