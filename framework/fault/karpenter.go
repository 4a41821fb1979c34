package fault

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
)

var ofKarpenter = client.MatchingLabels{"app.kubernetes.io/name": "karpenter"}

func karpenterWorkload(ctx context.Context, in *Injection) (client.ObjectKey, error) {
	var all appsv1.DeploymentList
	if err := in.Kube.List(ctx, &all, ofKarpenter); err != nil || len(all.Items) != 1 {
		return client.ObjectKey{}, cmp.Or(err, errors.New("it needs one Deployment of Karpenter"))
	}
	return client.ObjectKeyFromObject(&all.Items[0]), nil
}

// crashKarpenter edits Karpenter's container. It has landed when that has ended twice, and the last time for a reason.
func crashKarpenter(name, reason string, edit func(*corev1.Container)) Fault {
	fault := editWorkload(name, "Deployment", target.KarpenterDeployment, karpenterWorkload,
		func(d *appsv1.Deployment) { edit(&d.Spec.Template.Spec.Containers[0]) }, nil)
	fault.landed = func(ctx context.Context, in *Injection) (bool, error) {
		var pods corev1.PodList
		err := in.Kube.List(ctx, &pods, ofKarpenter)
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
				last := c.LastTerminationState.Terminated
				// Two ends make a loop. The pause after the second is short enough to miss.
				twice := c.RestartCount > 1 || (c.RestartCount == 1 && c.State.Waiting != nil)
				return twice && last != nil && last.Reason == reason
			})
		}), err
	}
	return fault
}

// LimitKarpenter gives Karpenter's container too little memory.
func LimitKarpenter(mebibytes int64) Fault {
	limit := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(mebibytes<<20, resource.BinarySI)}
	name := "a memory limit of " + limit.Memory().String() + " for Karpenter"
	return crashKarpenter(name, kube.ReasonOOMKilled, func(container *corev1.Container) {
		container.Resources = corev1.ResourceRequirements{Requests: limit, Limits: limit}
	})
}

// CutOffCloudAPI sends Karpenter's calls for EC2 to a port of its own pod on which nothing listens.
func CutOffCloudAPI() Fault {
	return crashKarpenter("an EC2 endpoint that does not answer", "Error", func(container *corev1.Container) {
		container.Env = append(container.Env, corev1.EnvVar{Name: "AWS_ENDPOINT_URL_EC2", Value: "http://127.0.0.1:1"})
	})
}

// EmptyFeatureGate leaves a gate without a value, as an upgrade that reuses the old chart's values does.
func EmptyFeatureGate() Fault {
	return crashKarpenter("a feature gate without a value", "Error", func(container *corev1.Container) {
		gates := corev1.EnvVar{Name: "FEATURE_GATES", Value: "NodeRepair="}
		others := slices.DeleteFunc(container.Env, func(other corev1.EnvVar) bool { return other.Name == gates.Name })
		container.Env = slices.Concat(others, []corev1.EnvVar{gates})
	})
}

// KillKarpenter ends a replica without warning, so that it neither finishes a launch nor hands its lease over.
func KillKarpenter(pod *corev1.Pod) Fault {
	fault := KillPod(pod)
	fault.Name, fault.Changes = "the death of Karpenter's pod "+pod.Name, target.KarpenterDeployment
	return fault
}
