package controller

import (
	"context"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

// stallAndMend sees a pod wait for a Karpenter that is down, and get its node after the remedy.
func stallAndMend(ctx context.Context, f *framework.Framework, pools framework.Pools, stall framework.Stall, step string) {
	const name = "waiting"
	startApart(ctx, f, pools, name)
	stall.Workload, stall.Budget = waitForRefusal(ctx, f, func() []*corev1.Pod { return f.Replicas(ctx, name) }).Name, target.BudgetNoProgress
	stall.Over = func() bool { return f.Unscheduled(ctx, name) == nil }
	f.ApplyRemedy(ctx, f.ExpectStuck(ctx, stall), step)
	f.WaitForKarpenter(ctx)
	f.WaitForReplica(ctx, name, nil, target.BudgetNewNode)
}

func cloudUnreachable(ctx context.Context, f *framework.Framework) {
	pools := f.CopyPools(ctx, 1)
	f.Inject(ctx, fault.CutOffCloudAPI())
	stallAndMend(ctx, f, pools, framework.Stall{Cause: finding.KarpenterCloudAPIUnreachable, FromPlainDump: finding.Unknown}, finding.StepUndoRollout)
}

func outOfMemory(ctx context.Context, f *framework.Framework) {
	const nodes, pods, shareOfHeap = 5, 40, 0.9
	pools := f.CopyPools(ctx, nodes+2)
	f.By("measuring Karpenter's live heap in a small burst")
	peaks := f.Metered(ctx, func() {
		for _, deployment := range fixtures.PodBurst(nodes, pods, pools.Placement, pools.Placement) {
			f.Create(ctx, deployment)
		}
		f.WaitForCensus(ctx, "the pods to run", func(c framework.Census) bool { return c.RunningPods == pods })
	})
	f.Inject(ctx, fault.LimitKarpenter(int64(shareOfHeap*peaks.HeapMiB)))
	stallAndMend(ctx, f, pools, framework.Stall{Cause: finding.KarpenterOOM}, finding.StepRaiseMemory)
	for _, pod := range f.KarpenterPods(ctx) {
		f.Expect(pod.Status.ContainerStatuses).To(HaveEach(HaveField("LastTerminationState.Terminated", Or(BeNil(), HaveField("Reason", Not(Equal(kube.ReasonOOMKilled)))))),
			"Karpenter outgrew the size that the remedy gave it.")
	}
}
