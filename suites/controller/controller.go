// Package controller holds the specs about Karpenter itself.
package controller

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	. "github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/drill"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/karpenter"
	"github.com/shakedown/shakedown/framework/metrics"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

var f = New()

var _ = Describe("controller:", Label("controller"), Needs(Karpenter), Changes(target.KarpenterDeployment), func() {
	Context("in the cluster", Needs(OwnKarpenter), func() {
		It("Provisioning goes on after Karpenter's leader is lost [leader-lost]",
			Label("conformance"), func(ctx SpecContext) {
				if len(karpenter.Pods(ctx, f)) < 2 {
					_, other := zones(ctx)
					karpenter.AddStaticNode(ctx, f, other)
					electLeaders(ctx)
					runReplicas(ctx, 2)
				}
				leader, pools := karpenter.Leader(ctx, f), nodepool.Copy(ctx, f, 2)

				By("seeing the leader launch a node")
				startApart(ctx, pools, "before")
				first := workload.WaitReplica(ctx, f, "before", nil, target.BudgetNewNode)
				outage := f.Inject(ctx, fault.KillKarpenter(leader))

				By("starting a pod that needs another node")
				startApart(ctx, pools, "after")
				workload.WaitReplica(ctx, f, "after", nil, target.BudgetNewNode)
				metrics.Recovery(f, outage)
				Expect(karpenter.Leader(ctx, f).UID).NotTo(Equal(leader.UID), "The dead replica still leads.")
				Expect(workload.Replicas(ctx, f, "before")).
					To(HaveExactElements(HaveField("UID", first.UID)), "The change of leader disturbed a running pod.")
				nodepool.ExpectNoLeaks(ctx, f)
			})

		It("With one static node, Karpenter's second replica stays Pending [drill-one-static-node]",
			Label("drill"), Needs(StaticNodes), func(ctx SpecContext) {
				_, other := zones(ctx)
				electLeaders(ctx)
				strandSecondReplica(ctx, "1 static node")
				karpenter.AddStaticNode(ctx, f, other)
				runReplicas(ctx, 2)
			})

		// The spread over zones counts only zones that have a static node, but also those whose nodes are tainted.
		It("Two static nodes in one zone hold only one replica once another zone has a node that takes none "+
			"[drill-static-nodes-in-one-zone]", Label("drill"), Needs(StaticNodes), func(ctx SpecContext) {
			own, other := zones(ctx)
			karpenter.AddStaticNode(ctx, f, own)
			electLeaders(ctx)
			runReplicas(ctx, 2)
			expectPredicted(ctx, finding.Warning)

			runReplicas(ctx, 1)
			karpenter.AddStaticNode(ctx, f, other, corev1.Taint{Key: "dedicated", Value: "storage", Effect: "NoSchedule"})
			strandSecondReplica(ctx, other)
		})

		It("A Karpenter that cannot reach EC2 launches nothing [drill-cloud-api-unreachable]",
			Label("drill"), Needs(AWS), func(ctx SpecContext) {
				pools := nodepool.Copy(ctx, f, 1)
				f.Inject(ctx, fault.CutOffCloudAPI())
				stall := drill.Stall{Cause: finding.KarpenterCloudAPIUnreachable, FromPlainDump: finding.KarpenterNotRunning}
				expectCure(ctx, pools, stall, finding.StepUndoRollout)
			})

		It("A Karpenter that refuses one of its settings launches nothing [drill-karpenter-bad-setting]",
			Label("drill"), func(ctx SpecContext) {
				pools := nodepool.Copy(ctx, f, 1)
				f.Inject(ctx, fault.EmptyFeatureGate())
				stall := drill.Stall{Cause: finding.KarpenterNotRunning, FromPlainDump: finding.KarpenterNotRunning}
				expectCure(ctx, pools, stall, finding.StepUndoRollout)
			})

		It("A Karpenter with less memory than its live heap launches nothing [drill-karpenter-oom]",
			Label("drill"), func(ctx SpecContext) {
				const nodes, pods, shareOfHeap = 5, 40, 0.9
				// Several replicas take turns to lead and to die, and launch in between, so no pod would stay stuck.
				if len(karpenter.Pods(ctx, f)) > 1 {
					runReplicas(ctx, 1)
				}
				pools := nodepool.Copy(ctx, f, nodes+2)

				By("measuring Karpenter's live heap in a small burst")
				peaks := metrics.During(ctx, f, func() {
					for _, deployment := range fixtures.PodBurst(nodes, pods, pools.Placement, pools.Placement) {
						f.Create(ctx, deployment)
					}
					metrics.WaitCounts(ctx, f, "the pods to run", func(c metrics.Counts) bool { return c.RunningPods == pods })
				})

				f.Inject(ctx, fault.LimitKarpenter(int64(shareOfHeap*peaks.HeapMiB)))
				expectCure(ctx, pools, drill.Stall{Cause: finding.KarpenterOOM}, finding.StepRaiseMemory)
				notKilled := Or(BeNil(), HaveField("Reason", Not(Equal(kube.ReasonOOMKilled))))
				for _, pod := range karpenter.Pods(ctx, f) {
					Expect(pod.Status.ContainerStatuses).To(HaveEach(HaveField("LastTerminationState.Terminated", notKilled)),
						"Karpenter outgrew the size that the remedy gave it.")
				}
			})
	})

	It("VMs keep running and get new nodes through an upgrade of Karpenter and its rollback [karpenter-upgrade]",
		Label("conformance"), NeedsOf(fixtures.Windows), Needs(TwoKarpenters), func(ctx SpecContext) {
			pools := nodepool.Copy(ctx, f, 5)
			var running []*virtv1.VirtualMachineInstance
			// Each VM leaves its node full, so the next one needs Karpenter.
			startOnNewNode := func(guest fixtures.Guest, name string) {
				GinkgoHelper()
				By("starting VM " + name + ", which needs a new node")
				vmi := vm.Run(ctx, f, guest.New(name, fixtures.On(pools.Placement)))
				Expect(vmi).To(vm.BeOnNewNode(f))
				nodepool.Fill(ctx, f, pools, vmi.Status.NodeName)
				running = append(running, vmi)
				for _, earlier := range running {
					vm.ExpectUndisturbed(ctx, f, earlier)
				}
			}
			startOnNewNode(fixtures.Linux, "linux-before")
			startOnNewNode(fixtures.Windows, "windows-before")

			By("upgrading the CRDs and the controller")
			karpenter.Swap(ctx, f, true)
			startOnNewNode(fixtures.Windows, "windows-upgraded")

			By("rolling back")
			karpenter.Swap(ctx, f, false)
			startOnNewNode(fixtures.Windows, "windows-rolled-back")
		})
})

// zones returns that of the only static node, and another.
func zones(ctx context.Context) (own, other string) {
	GinkgoHelper()
	static := slices.DeleteFunc(Listed(ctx, f, &corev1.NodeList{}).Items, func(node corev1.Node) bool {
		return node.Labels[karpv1.NodePoolLabelKey] != ""
	})
	f.Premise(len(static) == 1, "the cluster has one static node")
	own = static[0].Labels[corev1.LabelTopologyZone]
	return own, own[:len(own)-1] + string(own[len(own)-1]+1)
}

// electLeaders has the replicas take turns, which a single one need not.
func electLeaders(ctx context.Context) {
	GinkgoHelper()
	karpenter.SetEnv(ctx, f, "DISABLE_LEADER_ELECTION", "false")
}

func runReplicas(ctx context.Context, count int32) {
	GinkgoHelper()
	By("running Karpenter with " + text.Count(int(count), "replica"))
	karpenter.Scale(ctx, f, count)
	karpenter.WaitReady(ctx, f)
}

// startApart starts a pod that needs a node without any other pod of the spec's.
func startApart(ctx context.Context, pools nodepool.Pools, name string) {
	GinkgoHelper()
	deployment := fixtures.Deployment(name, 1, pools.Placement)
	deployment.Spec.Template.Spec.Affinity = fixtures.ApartFrom(&metav1.LabelSelector{}, corev1.LabelHostname)
	f.Create(ctx, deployment)
}

// waitRefused completes a stall with the one of some pods for which the scheduler finds no node.
func waitRefused(ctx context.Context, stall drill.Stall, pods func() []*corev1.Pod) drill.Stall {
	GinkgoHelper()
	f.WaitUntil(ctx, target.BudgetController, "the scheduler to find no node for a pod", func() bool {
		for _, pod := range pods() {
			if c := kube.PodCondition(pod, corev1.PodScheduled); c != nil && c.Reason == corev1.PodReasonUnschedulable {
				stall.Workload = pod.Name
			}
		}
		return stall.Workload != ""
	})
	stall.Over = func() bool {
		return !slices.ContainsFunc(pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	}
	return stall
}

func expectPredicted(ctx context.Context, severity finding.Severity) {
	GinkgoHelper()
	Expect(drill.ExpectPredicted(ctx, f, finding.KarpenterSelfScheduling)).
		To(ContainElement(HaveField("Severity", severity)), "Preflight gives no %s about the replicas.", severity)
}

// strandSecondReplica sees a second replica stay Pending, be predicted and be named, and applies the remedy.
func strandSecondReplica(ctx context.Context, summary string) {
	GinkgoHelper()
	By("asking for a second replica")
	karpenter.Focus(f)
	karpenter.Scale(ctx, f, 2)
	stall := waitRefused(ctx, drill.Stall{Cause: finding.KarpenterSelfScheduling}, func() []*corev1.Pod {
		return karpenter.Pods(ctx, f)
	})
	expectPredicted(ctx, finding.Error)
	found := drill.ExpectStall(ctx, f, stall)
	Expect(found.Summary).To(ContainSubstring(summary), "The finding does not say which rule keeps the replica out.")
	drill.Remedy(ctx, f, found, finding.StepFewerReplicas)
	karpenter.WaitReady(ctx, f)
}

// expectCure sees a pod wait for a Karpenter that is down, and get its node after the remedy.
func expectCure(ctx context.Context, pools nodepool.Pools, stall drill.Stall, step string) {
	GinkgoHelper()
	startApart(ctx, pools, "waiting")
	stall = waitRefused(ctx, stall, func() []*corev1.Pod { return workload.Replicas(ctx, f, "waiting") })
	drill.Remedy(ctx, f, drill.ExpectStall(ctx, f, stall), step)
	karpenter.WaitReady(ctx, f)
	workload.WaitReplica(ctx, f, "waiting", nil, target.BudgetNewNode)
}
