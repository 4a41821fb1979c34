package interruption

import (
	"context"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
)

// A workload is started on a placement. It returns its node, and a wait for it to run again that returns its new one.
type workload struct {
	id, title string
	start     func(ctx context.Context, f *framework.Framework, placement fixtures.Placement) (node *corev1.Node, again func() string)
	needs     []framework.Feature
}

var (
	plainPod = workload{"pod", "A plain pod", func(ctx context.Context, f *framework.Framework, placement fixtures.Placement) (*corev1.Node, func() string) {
		f.By("starting a Deployment")
		f.Create(ctx, fixtures.Deployment("web", 1, placement))
		pod := f.WaitForReplica(ctx, "web", nil, target.BudgetNewNode)
		return f.Node(ctx, pod.Spec.NodeName), func() string { return f.WaitForReplica(ctx, "web", pod, target.BudgetRecovery).Spec.NodeName }
	}, nil}
	linuxVM   = vmWorkload(fixtures.Linux, "")
	windowsVM = vmWorkload(fixtures.Windows, "")
	// On a stopped instance a VM waits out its grace period, which for Windows is an hour. A drill shows that.
	hastyLinuxVM   = vmWorkload(fixtures.Linux, " with a short grace period", fixtures.WithGracePeriod(5))
	hastyWindowsVM = vmWorkload(fixtures.Windows, " with a short grace period", fixtures.WithGracePeriod(5))
)

func vmWorkload(guest fixtures.Guest, remark string, options ...fixtures.VMOption) workload {
	return workload{guest.ID, guest.Title + remark, func(ctx context.Context, f *framework.Framework, placement fixtures.Placement) (*corev1.Node, func() string) {
		vmi, node := boot(ctx, f, guest.New(guest.ID+"-0", append(slices.Clone(options), fixtures.On(placement), fixtures.WithEvictionStrategy(virtv1.EvictionStrategyNone))...))
		return node, func() string { return f.WaitForReplacement(ctx, vmi, target.BudgetRecovery).Status.NodeName }
	}, framework.NeedsOf(guest)}
}

// A loss is a way in which a node goes.
type loss struct {
	id, title string
	fault     func(*corev1.Node) fault.Fault
	// capacityType is empty if any will do.
	capacityType string
	// stays is set when the node is only emptied.
	stays  bool
	traits []trait
}

func through(route fault.Route, powerOff func(fault.Route, ...*corev1.Node) fault.Fault) func(*corev1.Node) fault.Fault {
	return func(node *corev1.Node) fault.Fault { return powerOff(route, node) }
}

func one(of func(...*corev1.Node) fault.Fault) func(*corev1.Node) fault.Fault {
	return func(node *corev1.Node) fault.Fault { return of(node) }
}

var (
	spot         = loss{"spot", "a spot interruption", one(fault.SpotInterruption), karpv1.CapacityTypeSpot, false, []trait{needs(framework.SpotNotice), shuns}}
	fisStop      = loss{"fis-stop", "FIS stops its instance", through(fault.ThroughFIS, fault.Stop), karpv1.CapacityTypeOnDemand, false, []trait{usesFIS, waits(220)}}
	ec2Stop      = loss{"ec2-stop", "its instance is stopped", through(fault.ThroughEC2, fault.Stop), karpv1.CapacityTypeOnDemand, false, []trait{usesEC2, waits(220)}}
	fisTerminate = loss{id: "fis-terminate", title: "FIS terminates its instance", fault: through(fault.ThroughFIS, fault.Terminate), traits: []trait{usesFIS, waits(100)}}
	ec2Terminate = loss{id: "ec2-terminate", title: "its instance is terminated", fault: through(fault.ThroughEC2, fault.Terminate), traits: []trait{usesEC2, waits(100)}}
	hostFailure  = loss{id: "no-notice", title: "its instance dies without notice", fault: one(fault.TerminateWithoutNotice), traits: []trait{usesEC2, waits(100)}}
	deleteNode   = loss{id: "delete-node", title: "its Node is deleted", fault: one(fault.DeleteNode)}
	deleteClaim  = loss{id: "delete-nodeclaim", title: "its NodeClaim is deleted", fault: one(fault.DeleteNodeClaim)}
	drain        = loss{id: "drain", title: "a drain", fault: fault.Drain, stays: true}
)

const (
	withRoom    = true
	withoutRoom = false
)

// Every workload meets the spot interruption both ways. The other losses are spread over them, as each dead node costs minutes.
func lossSpecs() (specs []framework.Spec) {
	for _, w := range []workload{plainPod, linuxVM, windowsVM} {
		specs = append(specs, survives(w, spot, withRoom), survives(w, spot, withoutRoom))
	}
	return append(specs,
		survives(hastyLinuxVM, fisStop, withoutRoom), survives(hastyWindowsVM, ec2Stop, withRoom),
		survives(linuxVM, fisTerminate, withRoom), survives(plainPod, ec2Terminate, withoutRoom), survives(windowsVM, hostFailure, withoutRoom),
		survives(plainPod, deleteNode, withRoom), survives(windowsVM, deleteNode, withoutRoom), survives(linuxVM, deleteClaim, withoutRoom),
		survives(windowsVM, drain, withRoom),
	)
}

func (l loss) placement(f *framework.Framework, pools framework.Pools) fixtures.Placement {
	if l.capacityType != "" {
		requireCapacity(f, pools, l.capacityType)
	}
	// Karpenter prefers spot, and should be free to fall back from it.
	if l.capacityType == karpv1.CapacityTypeOnDemand {
		return onDemand(pools)
	}
	return pools.Placement
}

func (l loss) expectNoLeaks(ctx context.Context, f *framework.Framework, node *corev1.Node) {
	if l.stays {
		f.ExpectNoLeaks(ctx)
	} else {
		f.ExpectNoLeaks(ctx, node)
	}
}

func survives(w workload, l loss, room bool) framework.Spec {
	id, title := w.id+"-"+l.id+"-only-node", w.title+" runs again on a new node after "+l.title
	if room {
		id, title = w.id+"-"+l.id+"-with-room", w.title+" runs again on a node with room after "+l.title
	}
	spec := conformance(id, title, func(ctx context.Context, f *framework.Framework) {
		pools := f.CopyPools(ctx, 3)
		victim, again := w.start(ctx, f, l.placement(f, pools))
		var spare *corev1.Node
		if room {
			f.By("making room elsewhere")
			spare = f.LaunchSpare(ctx, pools, victim, false)
		} else {
			f.Premise(len(f.Nodes(ctx)) == 1, "the workload's node is the only one")
		}
		outage := f.Inject(ctx, l.fault(victim))
		f.By("waiting for the workload to run again")
		node := again()
		f.MeasureRecovery(outage)
		if f.Expect(node).NotTo(Equal(victim.Name), "The workload is still on the node that was hit."); room {
			f.Expect(node).To(Equal(spare.Name), "The workload waited for a new node, though one had room.")
		}
		l.expectNoLeaks(ctx, f, victim)
	}, l.traits...)
	if w.needs == nil {
		spec.Needs = slices.DeleteFunc(spec.Needs, func(need framework.Feature) bool { return need == framework.KubeVirt })
	}
	for _, need := range w.needs {
		if !slices.Contains(spec.Needs, need) {
			spec.Needs = append(spec.Needs, need)
		}
	}
	return spec
}
