package cause

import (
	"fmt"
	"sort"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/analysis/plan"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

var _ = register(Cause{
	ID: "karpenter-oom", Rank: 100, Component: finding.Karpenter,
	Drill:   "drill-karpenter-oom",
	Meaning: "Karpenter's container is killed for using more memory than its limit.",
	Signs:   "Its pod shows `OOMKilled` and restarts, often during a burst, while NodeClaims stay `Unknown`.",
	Now: steps{{
		Text: "Raise the container's memory limit; twice the present one is a fair first step.",
		Commands: []string{
			"kubectl -n kube-system set resources deployment/karpenter --requests=memory=SIZE --limits=memory=SIZE",
		},
		SideEffects: "Karpenter restarts, and needs a static node with that much room.",
	}},
	ForGood: steps{{
		Text: "Set `controller.resources` in the chart from the peak of your largest burst, and cap bursts " +
			"with NodePool limits.",
		SideEffects: "Pods beyond a limit wait.",
	}},

	StopsLaunches: true, Reads: kinds{message.KindPod}, Inspect: onKarpenter(proveOOM),
	Phrases: says("OOMKilled", "Memory cgroup out of memory", "oom-kill:", "fatal error: runtime: out of memory"),
	Parse:   func(t *message.Text) { t.State(message.OutOfMemory{Karpenter: t.Has(karpenterItself)}) },
	Match:   func(fact message.Fact, _ *Match) bool { return fact == message.OutOfMemory{Karpenter: true} },
	Predict: checkMemory,
})

// Other pods mention Karpenter's labels, so its name alone is not enough.
var karpenterItself = says("karpenter/controller", "app.kubernetes.io/name=karpenter",
	"app.kubernetes.io/name: karpenter", "KARPENTER_SERVICE", "pod/karpenter-", "Name: karpenter-", "(karpenter)",
	"task=karpenter", "deployment/karpenter")

func proveOOM(c *Cluster, pod *corev1.Pod) func(Draft) {
	kills := lo.Filter(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus, _ int) bool {
		// A kill that it has outlived by an hour is over.
		ended := health.LastEnd(container)
		return ended != nil && ended.Reason == kube.ReasonOOMKilled &&
			(container.State.Running == nil || c.Now.IsZero() || c.Young(ended.FinishedAt, time.Hour))
	})
	if len(kills) == 0 {
		return nil
	}
	return func(d Draft) {
		for _, container := range kills {
			explainOOM(d, pod, container)
		}
		d.Remedy.Now[0].Owner = c.controllerOwner()
	}
}

func explainOOM(d Draft, pod *corev1.Pod, container corev1.ContainerStatus) {
	limit := d.Planner.Controller.Container.Resources.Limits.Memory()
	d.cite(pod, "status.containerStatuses",
		fmt.Sprintf("OOMKilled, with %d restarts and a memory limit of %s", container.RestartCount, limit))
	if limit.IsZero() {
		return
	}
	// It may have died before it made any claim, so the nodes to come are told from the pods that wait.
	waiting := d.PodsOn[""]
	apart := lo.CountBy(waiting, func(other *corev1.Pod) bool { return plan.WantsOwnNode(&other.Spec) })
	nodes := max(len(d.NodeClaims), len(d.Nodes)+max(apart, len(waiting)/plan.PodsPerNode))
	vms := lo.CountBy(d.Pods, func(other *corev1.Pod) bool { return kube.LaunchedVMI(other) != "" })
	resizeKarpenter(d, plan.Burst{Nodes: nodes, Pods: len(d.Pods) - vms, VMs: vms}, 2*limit.Value()>>20)
}

// resizeKarpenter makes a finding's first step set the memory for a burst, and at least some number of MiB.
func resizeKarpenter(d Draft, burst plan.Burst, leastMiB int64) {
	deployment, fitted := deploymentOf(d.Cluster), burst.MemoryMiB()
	if deployment == nil {
		return
	}
	size := resource.NewQuantity(max(fitted, leastMiB)<<20, resource.BinarySI).String()
	step := &d.Remedy.Now[0]
	step.Text = fmt.Sprintf("Give Karpenter %s. That is what measured bursts of %s need, with half as "+
		"much to spare.", size, burst)
	if leastMiB > fitted {
		step.Text = fmt.Sprintf("Give Karpenter %s, twice what it has. "+
			"Measured bursts of %s fit into %dMi, so also look for a leak in its heap profile.", size, burst, fitted)
	}
	step.ID, step.Owner = finding.StepRaiseMemory, Owner(deployment)
	step.Commands = []string{Kubectl("set resources", deployment, "--containers="+d.Planner.Controller.Container.Name,
		"--requests=memory="+size, "--limits=memory="+size)}
}

// checkMemory holds Karpenter's memory limit against the largest burst that the pools' limits allow.
func checkMemory(c *Forecast) {
	limit := c.Planner.Controller.Container.Resources.Limits.Memory()
	if limit.IsZero() {
		return
	}
	total, unlimited := 0, []string(nil)
	for _, pool := range c.Planner.Pools {
		nodes, limited := pool.MostNodes()
		if total += nodes; !limited {
			unlimited = append(unlimited, pool.Name)
		}
	}
	// A VM that is stopped counts, since a burst is the start of many.
	vms := lo.SumBy(c.guests, func(g Guest) int { return lo.Ternary(g.Example, 0, evidence.Copies(g.Top())) })
	burstTo := func(nodes int) plan.Burst { return plan.Burst{Nodes: nodes, Pods: plan.PodsPerNode * nodes, VMs: vms} }
	needs := func(nodes int) int64 { return burstTo(nodes).MemoryMiB() << 20 }
	if unlimited == nil && needs(total) <= limit.Value() {
		return
	}
	const largestCluster = 5000
	enough := max(sort.Search(largestCluster, func(nodes int) bool { return needs(nodes) > limit.Value() })-1, 0)
	d := c.noteKarpenter(finding.Warning, "resources.limits.memory", limit.String())
	d.Confidence, d.Summary = finding.Medium,
		fmt.Sprintf("Karpenter's %s is safe for a burst to about %s, ", limit, text.Count(enough, "node"))
	if unlimited != nil {
		d.Summary += "and nothing limits NodePool " + text.List(unlimited) + "."
		d.Remedy.Now = d.Remedy.ForGood
		return
	}
	d.Summary += fmt.Sprintf("and the pools' limits allow %d of their smallest types.", total)
	resizeKarpenter(d, burstTo(total), 0)
}
