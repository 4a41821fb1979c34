// Package rightsizing holds the specs in which a rightsizer rewrites the requests of a whole application, and Karpenter repacks it.
package rightsizing

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
)

// The shop's requests, in percent of its usual ones.
const low, usual = 20, 100

type method struct {
	id, title string
	resizer   func(*framework.Framework) framework.Resizer
}

// Specs returns the area's specs.
func Specs() (specs []framework.Spec) {
	add := func(m method, kind framework.Kind, id, title string, run func(context.Context, *shop), needs ...framework.Feature) {
		specs = append(specs, framework.Spec{
			ID: id + "-" + m.id, Title: fmt.Sprintf(title, m.title), Area: framework.Rightsizing, Kind: kind, Needs: append(needs, framework.Karpenter), Waits: 90 * time.Second,
			Run: func(ctx context.Context, f *framework.Framework) { run(ctx, &shop{f: f, resize: m.resizer(f)}) },
		})
	}
	rollout := method{"rollout", "by a rollout", func(f *framework.Framework) framework.Resizer { return f.RollOut }}
	inPlace := method{"in-place", "in place", func(f *framework.Framework) framework.Resizer { return f.ResizeInPlace }}
	for _, m := range []method{rollout, inPlace} {
		add(m, framework.Conformance, "requests-down", "A shop whose requests go down %s gets cheaper, and stays available", requestsGoDown)
		add(m, framework.Conformance, "requests-up", "A shop whose requests go up %s gets more nodes, and stays available", requestsGoUp)
		add(m, framework.Drill, "drill-requests-too-large", "A service whose requests go beyond every type %s gets no node", requestsExceedEveryType, framework.AWS)
	}
	add(rollout, framework.Conformance, "requests-oscillate", "A shop whose requests go up and down %s does not have its nodes replaced each time", requestsOscillate)
	return specs
}

func requestsGoDown(ctx context.Context, s *shop) {
	const mostKept = 0.5
	f := s.f
	s.open(ctx, f.CopyPools(ctx, nodeLimit), usual)
	f.RequireRemoval(ctx, s.pools, karpv1.DisruptionReasonUnderutilized)
	before := s.measure(ctx, "Before")
	s.rightsize(ctx, low)
	f.By("waiting for Karpenter to repack it")
	f.SkipConsolidationDelay(ctx, s.pools)
	f.WaitUntil(ctx, target.BudgetRecovery, "the shop's nodes to cost half of what they did", func() bool {
		s.expectAvailable()
		now := s.fleet(ctx)
		return now.cores < before.cores && s.share(now, before) <= mostKept
	})
	f.WaitForSettled(ctx, s.deployments...)
	s.measure(ctx, "After")
	s.expectAvailable()
}

func requestsGoUp(ctx context.Context, s *shop) {
	s.open(ctx, s.f.CopyPools(ctx, nodeLimit), low)
	before := s.measure(ctx, "Before")
	if before.cores >= requestedCores(usual) {
		s.f.Inapplicable("The setup's smallest nodes have room for the larger requests already.")
	}
	s.rightsize(ctx, usual)
	s.f.Expect(s.measure(ctx, "After").cores).To(BeNumerically(">=", requestedCores(usual)), "The shop's nodes have fewer cores than it requests.")
}

// The owner's consolidateAfter stays as it is, since that is what should damp the swings.
func requestsOscillate(ctx context.Context, s *shop) {
	const swings = 2
	f := s.f
	s.open(ctx, f.CopyPools(ctx, nodeLimit), low)
	s.rightsize(ctx, usual)
	fleet, made := s.measure(ctx, "Before").nodes, f.ClaimsMade()
	for range swings {
		s.rightsize(ctx, low)
		f.Throughout(ctx, target.BudgetLull, s.expectAvailable)
		s.rightsize(ctx, usual)
	}
	churn := f.ClaimsMade() - made
	f.Measure("nodesLaunchedAgain", float64(churn))
	f.Expect(churn).To(BeNumerically("<=", fleet), "In %d swings Karpenter launched more nodes than the shop had at its first peak.", swings)
}

func requestsExceedEveryType(ctx context.Context, s *shop) {
	f := s.f
	s.open(ctx, f.CreatePool(ctx, fixtures.VMPool("shop", fixtures.WithoutLabels(), fixtures.WithInstanceTypes("m5.large", "m5.xlarge"))), low)
	grown := s.deployments[0].DeepCopy()
	f.By("giving " + grown.Name + " more memory than an m5.xlarge has")
	grown.Spec.Template.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("24Gi")
	s.resize(ctx, grown)
	var pod *corev1.Pod
	f.WaitUntil(ctx, target.BudgetController, "a pod with the new requests", func() bool {
		f.Unsettled(ctx, grown)
		pod = f.Unscheduled(ctx, grown.Name)
		return pod != nil
	})
	f.ApplyRemedy(ctx, f.ExpectStuck(ctx, framework.Stall{
		Workload: pod.Name, Budget: target.BudgetNoProgress, Cause: finding.InstanceTooSmall, Over: func() bool { return f.Unscheduled(ctx, grown.Name) == nil },
	}), finding.StepLargerPool)
	f.WaitForSettled(ctx, grown)
	s.expectAvailable()
}
