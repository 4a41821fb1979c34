// Package scale holds the bursts, and measures Karpenter through them.
package scale

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/karpenter"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/text"
)

var f = New()

var _ = Describe("scale:", Label("scale", "conformance"), Serial, Needs(Karpenter, OwnKarpenter), func() {
	It("A burst of pods gets all its nodes [burst]", func(ctx SpecContext) {
		b := newBurst(ctx)
		metrics.During(ctx, f, func() { b.start(ctx).finish(ctx) })
	})

	// The proportions are those of kubernetes-sigs/karpenter#2358.
	It("A running cluster grows on an open pool, with its pods sharing the nodes [burst-open-pool]",
		Label(session.LabelRealCloud), Needs(AWS), func(ctx SpecContext) {
			b := &burst{Burst: f.Parameters().Burst}
			nodes := min(max(1, b.Nodes*20/1500), b.Nodes-1)
			pods := min(800*nodes/20, b.Pods-b.Nodes+nodes)
			b.pools = nodepool.Create(ctx, f, fixtures.OpenPool("open"))
			peaks := metrics.During(ctx, f, func() {
				By(fmt.Sprintf("starting from %d pods on %s", pods, text.Count(nodes, "node")))
				b.create(ctx, fixtures.SharingPods("settled", nodes, pods, b.pools.Placement))
				metrics.WaitCounts(ctx, f, "the first pods to run", func(c metrics.Counts) bool { return c.RunningPods == pods })

				By(fmt.Sprintf("growing to %d pods, which need %d nodes or more", b.Pods, b.Nodes))
				b.create(ctx, fixtures.SharingPods("burst", b.Nodes-nodes, b.Pods-pods, b.pools.Placement)).finish(ctx)
			})
			f.Premise(10*peaks.ClaimsWithoutNode >= b.Nodes, "a tenth of the NodeClaims wait for their node at once")
		})

	It("A burst gets all its nodes though they are slow to join [burst-slow-registration]",
		Needs(AWS), Changes(target.CloudAccount), func(ctx SpecContext) {
			// The pause must outlast the launches, and stay within the 15 minutes that Karpenter gives a node.
			const least, perNode, most = 20 * time.Second, 200 * time.Millisecond, 5 * time.Minute
			class, _ := nodepool.CopyNodeClass(ctx, f)
			f.Inject(ctx, fault.SlowBoot(class, min(least+time.Duration(f.Parameters().Burst.Nodes)*perNode, most)))
			b := newBurst(ctx, fixtures.WithNodeClass(class))
			peaks := metrics.During(ctx, f, func() { b.start(ctx).finish(ctx) })
			f.Premise(2*peaks.ClaimsWithoutNode >= b.Nodes, "half of the NodeClaims wait for their node at once")
			nodepool.ExpectNoLeaks(ctx, f)
		})

	It("A burst ends without a stray instance though Karpenter is killed in it [burst-karpenter-killed]",
		Needs(AWS), Changes(target.KarpenterDeployment), func(ctx SpecContext) {
			b, victims := newBurst(ctx), karpenter.Pods(ctx, f)
			metrics.During(ctx, f, func() {
				b.start(ctx)
				metrics.WaitCounts(ctx, f, "the first launch", func(c metrics.Counts) bool { return c.Launched > 0 })
				for _, pod := range victims {
					f.Inject(ctx, fault.KillKarpenter(pod))
				}
				f.Premise(metrics.Count(f).Initialized < b.Nodes, "Karpenter dies before the burst has its nodes")
				b.finish(ctx)
				nodepool.ExpectNoLeaks(ctx, f)
				f.Measure("duplicateInstances", float64(nodepool.DuplicateInstances(ctx, f)))
			})
		})

	It("The nodes of a burst all go when its pods have [burst-scale-down]", func(ctx SpecContext) {
		b := newBurst(ctx)
		metrics.During(ctx, f, func() {
			b.start(ctx).finish(ctx)
			nodepool.RequireRemoval(ctx, f, b.pools, karpv1.DisruptionReasonEmpty)

			By("deleting the pods")
			began := time.Now()
			for _, deployment := range b.deployments {
				f.Delete(ctx, deployment)
			}
			metrics.WaitCounts(ctx, f, "the pods to go", func(c metrics.Counts) bool { return c.Pods == 0 })

			By("waiting for Karpenter to remove the empty nodes")
			for _, pool := range b.pools.Items {
				// All at once, instead of a tenth in each round.
				Patch(ctx, f, pool, `{"spec":{"disruption":{"budgets":[{"nodes":%q}]}}}`, "100%")
			}
			nodepool.CapConsolidateAfter(ctx, f, b.pools, 0)
			metrics.WaitCounts(ctx, f, "the nodes to go", func(c metrics.Counts) bool { return c.Nodes+c.Claims == 0 })
			f.Measure("secondsToNoNodes", time.Since(began).Seconds())
		})
		nodepool.ExpectNoLeaks(ctx, f)
	})

	It("A burst of VMs all come to run [burst-vms]", NeedsOf(fixtures.Windows), func(ctx SpecContext) {
		const vmsPerNode = 10
		count := f.Parameters().Burst.VMs
		pools := nodepool.Copy(ctx, f, count/vmsPerNode+2)
		metrics.During(ctx, f, func() {
			By("starting " + text.Count(count, "VM"))
			began := time.Now()
			for _, machine := range fixtures.VMBurst(count, pools.Placement) {
				vm.Start(ctx, f, machine)
			}
			waitRunning(ctx, count, "VMs", began, func(c metrics.Counts) int { return c.RunningVMs })
			f.Measure("vms", float64(count))
		})
	})
})

// Plain pods get nodes of their own. Otherwise they fill each small node before its one pod comes,
// and a burst takes twice the nodes that it asked for.
const labelUse, forOnePod, forPlainPods = "shakedown.test/use", "one-pod", "plain-pods"

// A burst is pods on pools of their own.
type burst struct {
	Burst
	pools       nodepool.Pools
	deployments []*appsv1.Deployment
	began       time.Time
}

func newBurst(ctx context.Context, options ...fixtures.PoolOption) *burst {
	GinkgoHelper()
	size := f.Parameters().Burst
	options = append(options, fixtures.Requiring(labelUse, forOnePod, forPlainPods), func(pool *karpv1.NodePool) {
		// Or Karpenter would evict the first pods of a long burst before the last ones run.
		pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
	})
	// At the least, a node takes some tens of the plain pods.
	return &burst{Burst: size, pools: nodepool.Copy(ctx, f, size.Nodes+size.Pods/30+1, options...)}
}

func (b *burst) start(ctx context.Context) *burst {
	GinkgoHelper()
	By(fmt.Sprintf("starting %d pods, of which %d need a node each", b.Pods, b.Nodes))
	apart, plain := b.pools.With(labelUse, forOnePod), b.pools.With(labelUse, forPlainPods)
	return b.create(ctx, fixtures.PodBurst(b.Nodes, b.Pods, apart, plain))
}

func (b *burst) create(ctx context.Context, deployments []*appsv1.Deployment) *burst {
	GinkgoHelper()
	b.deployments, b.began = deployments, time.Now()
	for _, deployment := range b.deployments {
		f.Create(ctx, deployment)
	}
	return b
}

func (b *burst) finish(ctx context.Context) {
	waitRunning(ctx, b.Pods, "pods", b.began, func(c metrics.Counts) int { return c.RunningPods })
	metrics.WaitCounts(ctx, f, "as many nodes as the pods need", func(c metrics.Counts) bool {
		return c.Initialized >= b.Nodes
	})
}

// waitRunning tells of each tenth. It records how far the burst got, also if that fails.
func waitRunning(ctx context.Context, all int, what string, began time.Time, running func(metrics.Counts) int) {
	defer func() {
		f.Measure("nodes", float64(metrics.Count(f).Nodes))
		f.Measure("pods", float64(metrics.Count(f).RunningPods))
	}()
	for tenth := 1; tenth <= 10; tenth++ {
		if reached := func(c metrics.Counts) bool { return running(c)*10 >= all*tenth }; !reached(metrics.Count(f)) {
			metrics.WaitCounts(ctx, f, "the "+what+" to run", reached)
			c := metrics.Count(f)
			By(fmt.Sprintf("%d %s run on %d nodes after %.0f s", running(c), what, c.Nodes, time.Since(began).Seconds()))
		}
	}
	f.Measure("secondsToRunning", time.Since(began).Seconds())
}
