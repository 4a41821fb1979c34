package kubelet

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
	"github.com/shakedown/shakedown/internal/kube"
)

// A node's kubelet lives while the node has this label.
const (
	labelKubelet  = "shakedown.test/kubelet"
	AliveSelector = labelKubelet + "=alive"
)

// Loopback is the address of every node, and of each pod that upstream dials.
const Loopback = "127.0.0.1"

// Machine is a computer on which a kubelet starts.
type Machine struct {
	Name, ProviderID, Region, Zone, KubeletVersion string

	Type   ec2type.Type
	Boot   kube.Boot
	Taints []corev1.Taint
	// CannotPull keeps every pod from starting, and with that the CNI, so that the node never gets ready.
	CannotPull bool
	// HasOwnNetwork makes the node ready at once, without a CNI's daemon.
	HasOwnNetwork bool
}

type machineState struct {
	Machine
	registered, hasNetwork, off, terminated bool
	// silences counts the reasons for which the kubelet is not heard.
	silences int
	joined   time.Time
}

// networkDelay is how long a new node's CNI still needs. A real one takes seconds, in which Karpenter lifts its taint.
// If that came last, a pod could be bound while the controller-manager still saw the taint, and be evicted for it.
func (m machineState) networkDelay(node *corev1.Node) time.Duration {
	const longest = 5 * time.Second
	if !kube.HasTaint(node, karpv1.UnregisteredTaintKey) {
		return 0
	}
	return max(0, longest-time.Since(m.joined))
}

// Nested reports whether a node's machine was launched with nested virtualization.
func (k *Kubelet) Nested(node string) bool {
	machine, _ := k.machine(node)
	return machine.Type.Nested
}

// PinsCPUs reports whether a node's kubelet has the static CPU manager policy.
func (k *Kubelet) PinsCPUs(node string) bool {
	machine, _ := k.machine(node)
	return machine.Boot.StaticCPUs
}

// Join starts a machine's kubelet, which registers a Node.
func (k *Kubelet) Join(machine Machine) {
	k.mu.Lock()
	k.machines[machine.Name] = &machineState{Machine: machine, joined: time.Now()}
	k.mu.Unlock()
	k.nodeWakes.wake(types.NamespacedName{Name: machine.Name})
}

// Silence keeps a node's kubelet from being heard: its lease runs out, and its pods stay as they were last reported.
func (k *Kubelet) Silence(name string) { k.change(name, func(m *machineState) { m.silences++ }) }

// Revive undoes one Silence.
func (k *Kubelet) Revive(name string) { k.change(name, func(m *machineState) { m.silences-- }) }

// PowerOff ends a node's kubelet for good.
func (k *Kubelet) PowerOff(name string, terminated bool) {
	k.change(name, func(m *machineState) { m.off, m.terminated = true, terminated })
}

// InstallNetwork is a CNI's daemon coming up on a node. Until the first has, the node is not ready.
func (k *Kubelet) InstallNetwork(ctx context.Context, name string) {
	k.change(name, func(m *machineState) { m.hasNetwork = true })
	for _, pod := range PodsOn(ctx, k.client, name) {
		k.Wake(client.ObjectKeyFromObject(pod))
	}
}

func (k *Kubelet) change(name string, edit func(*machineState)) {
	k.mu.Lock()
	if machine := k.machines[name]; machine != nil {
		edit(machine)
	}
	k.mu.Unlock()
	k.nodeWakes.wake(types.NamespacedName{Name: name})
}

func (k *Kubelet) machine(name string) (state machineState, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if machine := k.machines[name]; machine != nil {
		return *machine, true
	}
	return state, false
}

// Alive reports whether anything still runs on the node.
func Alive(node *corev1.Node) bool { return node.Labels[labelKubelet] == "alive" }

func (k *Kubelet) syncNode(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	machine, known := k.machine(request.Name)
	heard, node := !machine.off && machine.silences == 0, &corev1.Node{}
	err := k.client.Get(ctx, request.NamespacedName, node)
	delay := machine.networkDelay(node)
	machine.hasNetwork = machine.hasNetwork && delay == 0
	switch {
	case !known:
		err = nil
	case !machine.registered && heard:
		// Like a real kubelet, it registers once: a deleted Node does not come back.
		if err = client.IgnoreAlreadyExists(k.client.Create(ctx, k.newNode(machine))); err == nil {
			k.change(request.Name, func(m *machineState) { m.registered = true })
		}
	case err != nil:
		err = client.IgnoreNotFound(err)
	case heard != Alive(node):
		before := node.DeepCopy()
		if delete(node.Labels, labelKubelet); heard {
			node.Labels[labelKubelet] = "alive"
		}
		err = client.IgnoreNotFound(k.client.Patch(ctx, node, client.MergeFrom(before)))
	case heard && report(node, machine):
		err = kube.IgnoreOutdated(k.client.Status().Update(ctx, node))
	default:
		err = kube.IgnoreOutdated(k.reap(ctx, node, machine))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: delay}, nil
}

// reap does what the cloud's controller-manager does about a node that is not ready.
func (k *Kubelet) reap(ctx context.Context, node *corev1.Node, machine machineState) error {
	switch {
	case !machine.off || kube.NodeReady(node):
	case machine.terminated && node.DeletionTimestamp == nil:
		return k.client.Delete(ctx, node)
	case !machine.terminated && !kube.HasTaint(node, kube.TaintShutDown):
		node.Spec.Taints = append(node.Spec.Taints,
			corev1.Taint{Key: kube.TaintShutDown, Effect: corev1.TaintEffectNoSchedule})
		return k.client.Update(ctx, node)
	}
	return nil
}

func (k *Kubelet) newNode(machine machineState) *corev1.Node {
	capacity := machine.Type.Capacity()
	// Firmware and kernel take less than Karpenter allows for.
	capacity[corev1.ResourceMemory] = *resource.NewQuantity((machine.Type.MemoryMiB*96/100)<<20, resource.BinarySI)
	maps.Copy(capacity, machine.Type.Devices()) // As their plugins would, a little later.
	maps.Copy(capacity, machine.Boot.HugePages)
	allocatable := ec2type.Allocatable(capacity)
	allocatable[corev1.ResourceMemory] = *resource.NewQuantity(
		max(0, allocatable.Memory().Value()-kube.HugePageBytes(capacity)), resource.BinarySI)
	capacity[corev1.ResourceEphemeralStorage] = resource.MustParse("20Gi")
	allocatable[corev1.ResourceEphemeralStorage] = resource.MustParse("17Gi")

	labels := map[string]string{
		labelKubelet: "alive", corev1.LabelHostname: machine.Name, corev1.LabelInstanceTypeStable: machine.Type.Name,
		corev1.LabelTopologyRegion: machine.Region, corev1.LabelTopologyZone: machine.Zone,
	}
	for _, prefix := range []string{"", "beta."} {
		labels[prefix+corev1.LabelOSStable], labels[prefix+corev1.LabelArchStable] = "linux", machine.Type.Arch()
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: machine.Name, Labels: labels,
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: machine.ProviderID, Taints: machine.Taints},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: allocatable,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: Loopback}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(k.port)}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: machine.Type.Arch(),
				KubeletVersion: machine.KubeletVersion, OSImage: "shakedown stand-in",
			},
		},
	}
	report(node, machine)
	return node
}
