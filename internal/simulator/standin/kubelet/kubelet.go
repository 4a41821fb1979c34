// Package kubelet stands in for the kubelets of simulated nodes.
package kubelet

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/shakedown/shakedown/internal/kube"
)

// Runtime runs the containers of the pods that it claims. Other pods behave like the pause image.
type Runtime interface {
	Claims(pod *corev1.Pod) bool
	// Sync starts the pod's containers if they never ran, and sends SIGTERM if the pod is being
	// deleted. After a later change of their state the runtime calls Kubelet.Wake.
	Sync(pod *corev1.Pod) (Containers, error)
	// Remove kills what is left of the pod, and forgets it.
	Remove(pod types.UID)
}

type Containers struct {
	Ready    bool
	Exited   bool
	ExitCode int32
	// Loopback is set for a pod that something really dials.
	Loopback bool
	LogPath  string
	// Ports maps those of the pod to where its program listens on loopback.
	Ports map[string]int
	// Restarts counts the starts after the first, and LastEnd is how the latest run that is over ended.
	Restarts int32
	LastEnd  *corev1.ContainerStateTerminated
	// BackOff is set while the containers wait to be started again.
	BackOff bool
}

// Gate can hold a pod back after it was bound, as a CNI plugin does. Call Kubelet.Wake when that ends.
type Gate func(pod *corev1.Pod) (held bool)

// NodeIndex is the cache index of pods by node.
const NodeIndex = "spec.nodeName"

// Kubelet acts for all simulated nodes.
type Kubelet struct {
	client   client.Client
	events   record.EventBroadcaster
	port     int
	lease    time.Duration
	runtimes []Runtime
	gates    []Gate

	podWakes, nodeWakes waker

	mu       sync.Mutex
	machines map[string]*machineState
	pods     map[types.NamespacedName]*podState
}

// New adds a kubelet to a manager. The context must last as long as that does.
// The API server will look for pod logs on the port.
func New(ctx context.Context, mgr manager.Manager, port int, lease time.Duration) (*Kubelet, error) {
	k := &Kubelet{
		client: mgr.GetClient(), events: record.NewBroadcaster(record.WithContext(ctx)), port: port, lease: lease,
		machines: map[string]*machineState{}, pods: map[types.NamespacedName]*podState{},
	}
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	k.events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	nodeOf := func(object client.Object) []string { return []string{object.(*corev1.Pod).Spec.NodeName} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, NodeIndex, nodeOf); err != nil {
		return nil, err
	}
	k.AddGate(func(pod *corev1.Pod) bool {
		machine, _ := k.machine(pod.Spec.NodeName)
		return machine.CannotPull
	})
	k.AddRuntime(&hostCommands{kubelet: k})
	options := controller.Options{MaxConcurrentReconciles: 4}
	if err := builder.ControllerManagedBy(mgr).Named("kubelet-nodes").WithOptions(options).
		For(&corev1.Node{}).WatchesRawSource(source.Func(k.nodeWakes.attach)).
		Complete(reconcile.Func(k.syncNode)); err != nil {
		return nil, err
	}
	if err := builder.ControllerManagedBy(mgr).Named("kubelet-leases").WithOptions(options).
		For(&corev1.Node{}, LivenessChanged()).Complete(reconcile.Func(k.renewLease)); err != nil {
		return nil, err
	}
	bound := predicate.NewPredicateFuncs(func(object client.Object) bool { return nodeOf(object)[0] != "" })
	return k, builder.ControllerManagedBy(mgr).Named("kubelet-pods").WithOptions(options).
		For(&corev1.Pod{}, builder.WithPredicates(bound)).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(k.podsOn), LivenessChanged()).
		WatchesRawSource(source.Func(k.podWakes.attach)).
		Complete(reconcile.Func(k.syncPod))
}

// AddRuntime must be called before the manager starts.
func (k *Kubelet) AddRuntime(runtime Runtime) { k.runtimes = append(k.runtimes, runtime) }

// AddGate must be called before the manager starts.
func (k *Kubelet) AddGate(gate Gate) { k.gates = append(k.gates, gate) }

// Recorder writes core events, as a kubelet and the daemons do. A manager's own writes those of events.k8s.io.
func (k *Kubelet) Recorder(component string) record.EventRecorder {
	return k.events.NewRecorder(kube.Scheme(), corev1.EventSource{Component: component})
}

// Wake makes the kubelet look at a pod again.
func (k *Kubelet) Wake(pod types.NamespacedName) { k.podWakes.wake(pod) }

// PodsOn lists a node's pods from a manager's cache, which cannot fail. They must not be modified.
func PodsOn(ctx context.Context, cache client.Reader, node string) []*corev1.Pod {
	var pods corev1.PodList
	_ = cache.List(ctx, &pods, client.MatchingFields{NodeIndex: node}, client.UnsafeDisableDeepCopy)
	return kube.Pointers(pods.Items)
}

func (k *Kubelet) podsOn(ctx context.Context, node client.Object) (requests []reconcile.Request) {
	for _, pod := range PodsOn(ctx, k.client, node.GetName()) {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(pod)})
	}
	return requests
}

// A waker feeds a controller's queue, and keeps what comes before the controller has started.
type waker struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	early []reconcile.Request
}

func (w *waker) attach(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	for _, request := range w.early {
		queue.Add(request)
	}
	return nil
}

func (w *waker) wake(name types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if request := (reconcile.Request{NamespacedName: name}); w.queue == nil {
		w.early = append(w.early, request)
	} else {
		w.queue.Add(request)
	}
}

// LivenessChanged passes the changes of a node after which Alive says otherwise.
func LivenessChanged() builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(change event.UpdateEvent) bool {
		return change.ObjectOld.GetLabels()[labelKubelet] != change.ObjectNew.GetLabels()[labelKubelet]
	}})
}
