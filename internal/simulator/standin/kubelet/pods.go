package kubelet

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/shakedown/shakedown/internal/kube"
)

const exitKilled = 137

type podState struct {
	uid     types.UID
	runtime Runtime // nil for a pod that behaves like the pause image
	started bool
	// sigterm is when the deletion was seen. The grace period counts from there, as in a kubelet.
	sigterm time.Time
	logPath string
	ports   map[string]int
	allocation
}

func (k *Kubelet) syncPod(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, node := &corev1.Pod{}, &corev1.Node{}
	if err := k.client.Get(ctx, request.NamespacedName, pod); err != nil {
		k.forget(request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	err := k.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node, client.UnsafeDisableDeepCopy)
	if err != nil || !Alive(node) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	state := k.track(pod)
	containers, recheck, err := k.run(pod, state)
	if err != nil {
		return reconcile.Result{}, err
	}
	if k.allocate(pod, node, state); state.pending == corev1.PodReasonDeferred && recheck == 0 {
		recheck = resizeRetry
	}
	status := podStatus(pod, state, containers)
	if !kube.PodFinished(pod) && !equality.Semantic.DeepEqual(status, pod.Status) {
		pod.Status = status
		if err := k.client.Status().Update(ctx, pod); err != nil {
			return reconcile.Result{}, kube.IgnoreOutdated(err)
		}
	}
	if pod.DeletionTimestamp != nil && containers.Exited {
		err := k.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		return reconcile.Result{}, kube.IgnoreOutdated(err)
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// run moves the pod's containers on, and says when time alone will change them.
func (k *Kubelet) run(pod *corev1.Pod, state *podState) (containers Containers, recheck time.Duration, err error) {
	deleting := pod.DeletionTimestamp != nil
	switch {
	case kube.PodFinished(pod), deleting && !state.started:
		return Containers{Exited: true, ExitCode: exitKilled}, 0, nil
	case !state.started && slices.ContainsFunc(k.gates, func(holds Gate) bool { return holds(pod) }):
		return Containers{}, 0, nil
	}
	state.started = true
	containers.Ready = true
	if state.runtime != nil {
		if containers, err = state.runtime.Sync(pod); err != nil {
			return containers, 0, err
		}
		k.mu.Lock()
		state.logPath, state.ports = containers.LogPath, containers.Ports
		k.mu.Unlock()
	}
	if !deleting || containers.Exited {
		return containers, 0, nil
	}

	if state.sigterm.IsZero() {
		state.sigterm = time.Now()
	}
	lifetime, exitCode := time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second, int32(exitKilled)
	if delay := preStopDelay(pod); state.runtime == nil && delay <= lifetime {
		lifetime, exitCode = delay, 0
	}
	if left := lifetime - time.Since(state.sigterm); left > 0 {
		return containers, left, nil
	}
	if state.runtime != nil {
		state.runtime.Remove(pod.UID)
	}
	return Containers{Exited: true, ExitCode: exitCode, Loopback: containers.Loopback}, 0, nil
}

func preStopDelay(pod *corev1.Pod) time.Duration {
	var seconds int64
	for _, container := range pod.Spec.Containers {
		if hooks := container.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
			seconds = max(seconds, hooks.PreStop.Sleep.Seconds)
		}
	}
	return time.Duration(seconds) * time.Second
}

func (k *Kubelet) track(pod *corev1.Pod) *podState {
	key := client.ObjectKeyFromObject(pod)
	k.mu.Lock()
	state := k.pods[key]
	k.mu.Unlock()
	if state != nil && state.uid == pod.UID {
		return state
	}
	k.forget(key)

	state = &podState{uid: pod.UID}
	state.runtime, _ = lo.Find(k.runtimes, func(r Runtime) bool { return r.Claims(pod) })
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods[key] = state
	return state
}

func (k *Kubelet) forget(key types.NamespacedName) {
	k.mu.Lock()
	state := k.pods[key]
	delete(k.pods, key)
	k.mu.Unlock()
	if state != nil && state.runtime != nil {
		state.runtime.Remove(state.uid)
	}
}
