// Package rightsizing holds the specs in which an application's requests change, and Karpenter repacks it.
package rightsizing

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/workload"
)

// The shop's requests, in percent of its usual ones.
const low, usual = 20, 100

const nodeLimit = 12

var _ = Describe("rightsizing:", Label("rightsizing"), Needs(Karpenter), func() {
	DescribeTableSubtree("resizing", func(id, how string, resize resizer) {
		It("A shop whose requests go down "+how+" gets cheaper, and stays available [requests-down-"+id+"]",
			Label("conformance"), func(ctx SpecContext) {
				pools := nodepool.Copy(ctx, f, nodeLimit)
				s := openShop(ctx, pools, usual, resize)
				nodepool.RequireRemoval(ctx, f, pools, karpv1.DisruptionReasonUnderutilized)
				before := s.measure(ctx, "Before")
				s.rightsize(ctx, low)

				By("waiting for Karpenter to repack it")
				nodepool.CapConsolidateAfter(ctx, f, pools, 0)
				f.WaitUntil(ctx, target.BudgetRecovery, "the shop's nodes to cost half of what they did", func() bool {
					s.expectAvailable()
					now := s.fleet(ctx)
					return now.cores < before.cores && s.share(now, before) <= 0.5
				})
				waitSettled(ctx, s.deployments...)
				s.measure(ctx, "After")
				s.expectAvailable()
			})

		It("A shop whose requests go up "+how+" gets more nodes, and stays available [requests-up-"+id+"]",
			Label("conformance"), func(ctx SpecContext) {
				s := openShop(ctx, nodepool.Copy(ctx, f, nodeLimit), low, resize)
				if s.measure(ctx, "Before").cores >= requestedCores(usual) {
					f.Inapplicable("The setup's smallest nodes have room for the larger requests already.")
				}
				s.rightsize(ctx, usual)
				Expect(s.measure(ctx, "After").cores).
					To(BeNumerically(">=", requestedCores(usual)), "The shop's nodes have fewer cores than it requests.")
			})

		It("A service whose requests go beyond every type "+how+" gets no node [drill-requests-too-large-"+id+"]",
			Label("drill"), Needs(AWS), func(ctx SpecContext) {
				pool := fixtures.VMPool("shop", fixtures.WithoutLabels(), fixtures.WithInstanceTypes("m5.large", "m5.xlarge"))
				s := openShop(ctx, nodepool.Create(ctx, f, pool), low, resize)
				grown := s.deployments[0].DeepCopy()

				By("giving " + grown.Name + " more memory than an m5.xlarge has")
				requestsOf(grown)[corev1.ResourceMemory] = resource.MustParse("24Gi")
				resize(ctx, grown)
				var pod *corev1.Pod
				f.WaitUntil(ctx, target.BudgetController, "a pod with the new requests", func() bool {
					evictRefused(ctx, grown.Name)
					pod = workload.Unscheduled(ctx, f, grown.Name)
					return pod != nil
				})

				drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, drill.Stall{
					Workload: pod.Name, Cause: finding.InstanceTooSmall,
					Over: func() bool { return workload.Unscheduled(ctx, f, grown.Name) == nil },
				}), finding.StepLargerPool)
				waitSettled(ctx, grown)
				s.expectAvailable()
			})
	},
		Entry("by a rollout", "rollout", "by a rollout", rollOut),
		Entry("in place", "in-place", "in place", resizeInPlace),
	)

	// The owner's consolidateAfter stays as it is, since that is what should damp the swings.
	It("A shop whose requests go up and down by a rollout does not have its nodes replaced each time "+
		"[requests-oscillate-rollout]", Label("conformance"), func(ctx SpecContext) {
		const swings = 2
		s := openShop(ctx, nodepool.Copy(ctx, f, nodeLimit), low, rollOut)
		s.rightsize(ctx, usual)
		peak, made, earlier := s.measure(ctx, "Before"), nodepool.ClaimsMade(f), nodepool.Nodes(ctx, f)
		var coresAgain float64
		for range swings {
			s.rightsize(ctx, low)
			f.Throughout(ctx, target.BudgetLull, s.expectAvailable)
			s.rightsize(ctx, usual)
			now := nodepool.Nodes(ctx, f)
			coresAgain, earlier = coresAgain+coresOfNew(now, earlier), now
		}
		churn := nodepool.ClaimsMade(f) - made
		f.Measure("nodesLaunchedAgain", float64(churn))
		f.Measure("coresLaunchedAgain", coresAgain)
		const tooMany = "In %d swings Karpenter launched more %s than the shop had at its first peak."
		Expect(churn).To(BeNumerically("<=", peak.nodes), tooMany, swings, "nodes")
		// The first peak may have had many small nodes, and the later ones a few large ones.
		Expect(coresAgain).To(BeNumerically("<=", peak.cores), tooMany, swings, "cores")
	})
})
