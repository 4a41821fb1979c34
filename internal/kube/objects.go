package kube

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	virtv1 "kubevirt.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

var insufficient = regexp.MustCompile(`(\d+) Insufficient (cpu|memory)\b`)

// Shortages has, for CPU and memory, the number of nodes on which the scheduler found too little for a waiting pod.
func Shortages(pod *corev1.Pod) map[corev1.ResourceName]int {
	said, _, _ := strings.Cut(lo.FromPtr(PodCondition(pod, corev1.PodScheduled)).Message, "preemption:")
	nodes := map[corev1.ResourceName]int{}
	for _, match := range insufficient.FindAllStringSubmatch(said, -1) {
		nodes[corev1.ResourceName(match[2])], _ = strconv.Atoi(match[1])
	}
	return nodes
}

func PodReady(pod *corev1.Pod) bool {
	ready := PodCondition(pod, corev1.PodReady)
	return pod.DeletionTimestamp == nil && ready != nil && ready.Status == corev1.ConditionTrue
}

// PodFinished reports whether the pod's containers have ended for good.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}

func NodeReady(node *corev1.Node) bool {
	ready := NodeCondition(node, corev1.NodeReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// InstanceID is the last part of a node's or NodeClaim's provider id, or empty.
func InstanceID(providerID string) string {
	return providerID[strings.LastIndexByte(providerID, '/')+1:]
}

// RolledOut reports whether a Deployment has only pods of its present template, and all are ready.
func RolledOut(d *appsv1.Deployment) bool {
	status, wanted := d.Status, ptr.Deref(d.Spec.Replicas, 1)
	return status.ObservedGeneration >= d.Generation && status.UpdatedReplicas == wanted && status.Replicas == wanted &&
		status.ReadyReplicas == wanted
}

func VMIHas(vmi *virtv1.VirtualMachineInstance, kind virtv1.VirtualMachineInstanceConditionType) bool {
	return slices.ContainsFunc(vmi.Status.Conditions, func(c virtv1.VirtualMachineInstanceCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

// LaunchedVMI is the name of the VMI that a launcher pod runs; it is empty for other pods.
func LaunchedVMI(pod *corev1.Pod) string {
	if pod.Labels[virtv1.AppLabel] != "virt-launcher" {
		return ""
	}
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "VirtualMachineInstance" {
		return owner.Name
	}
	return pod.Annotations[virtv1.DomainAnnotation]
}

// IsKarpenter reports whether labels are those of Karpenter's Deployment or pods.
func IsKarpenter(labels map[string]string) bool {
	return labels["app.kubernetes.io/name"] == "karpenter"
}

// IsVirtHandler reports whether labels are those of virt-handler's DaemonSet or pods.
func IsVirtHandler(labels map[string]string) bool {
	return labels[virtv1.AppLabel] == "virt-handler"
}

// Requests is what the scheduler reserves for the pod.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{})
}

// IsExtendedResource reports whether a device plugin, not the kubelet, has to advertise the resource.
func IsExtendedResource(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), "kubernetes.io/")
}

// FreeOn is what remains allocatable on a node beside those of the pods that are bound to it.
func FreeOn(node *corev1.Node, pods []*corev1.Pod) corev1.ResourceList {
	free := corev1.ResourceList{}
	maps.Copy(free, node.Status.Allocatable.DeepCopy())
	for _, pod := range pods {
		if pod.Spec.NodeName != node.Name || PodFinished(pod) {
			continue
		}
		requests := Requests(pod)
		requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		for name, quantity := range requests {
			left := free[name]
			left.Sub(quantity)
			free[name] = left
		}
	}
	return free
}

// Lacking lists, in order, the requested resources of which too little is available.
func Lacking(requests, available corev1.ResourceList) (names []corev1.ResourceName) {
	for name, quantity := range requests {
		if !quantity.IsZero() && quantity.Cmp(available[name]) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// NeedsTSCFrequency reports whether KubeVirt ties a VMI with this specification to a frequency.
func NeedsTSCFrequency(spec *virtv1.VirtualMachineInstanceSpec) bool {
	return (spec.Architecture == "" || spec.Architecture == "amd64") &&
		(HasReenlightenment(spec) || RequiresInvariantTSC(spec))
}

func HasReenlightenment(spec *virtv1.VirtualMachineInstanceSpec) bool {
	features := spec.Domain.Features
	if features == nil || features.Hyperv == nil || features.Hyperv.Reenlightenment == nil {
		return false
	}
	return ptr.Deref(features.Hyperv.Reenlightenment.Enabled, true)
}

func RequiresInvariantTSC(spec *virtv1.VirtualMachineInstanceSpec) bool {
	return spec.Domain.CPU != nil && slices.ContainsFunc(spec.Domain.CPU.Features, func(f virtv1.CPUFeature) bool {
		return f.Name == "invtsc" && (f.Policy == "require" || f.Policy == "force")
	})
}

// BridgesPodNetwork reports whether a VMI's binding to the pod network keeps it from migrating. Bridge is the default.
func BridgesPodNetwork(spec *virtv1.VirtualMachineInstanceSpec, annotations map[string]string) bool {
	_, allowed := annotations[virtv1.AllowPodBridgeNetworkLiveMigrationAnnotation]
	return !allowed && slices.ContainsFunc(spec.Domain.Devices.Interfaces, func(nic virtv1.Interface) bool {
		bridge := nic.Bridge != nil || (nic.InterfaceBindingMethod == virtv1.InterfaceBindingMethod{} && nic.Binding == nil)
		return bridge && slices.ContainsFunc(spec.Networks, func(network virtv1.Network) bool {
			return network.Name == nic.Name && network.Pod != nil
		})
	})
}

// BudgetForbids reports whether a disruption budget, while it is active, allows no node for a reason.
func BudgetForbids(budget karpv1.Budget, reason karpv1.DisruptionReason) bool {
	return strings.TrimSuffix(budget.Nodes, "%") == "0" &&
		(len(budget.Reasons) == 0 || slices.Contains(budget.Reasons, reason))
}

func Pointers[T any](items []T) []*T { return lo.ToSlicePtr(items) }

// EC2NodeClass is an empty one with a name. The provider's own types would bring its whole module along.
func EC2NodeClass(name string) *unstructured.Unstructured {
	class := &unstructured.Unstructured{}
	class.SetAPIVersion("karpenter.k8s.aws/v1")
	class.SetKind("EC2NodeClass")
	class.SetName(name)
	return class
}

// Variable finds one in the environment of some containers. Of several of one name, the last counts.
func Variable(name string, containers ...corev1.Container) (variable corev1.EnvVar) {
	for _, container := range containers {
		if last, _, found := lo.FindLastIndexOf(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); found {
			return last
		}
	}
	return variable
}
