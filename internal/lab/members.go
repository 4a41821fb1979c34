package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	poolv1 "kubevirt.io/api/pool/v1beta1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/kube"
)

// LabelMember ties the pods of a copy's Deployment to it.
const LabelMember = "shakedown.test/member"

// addVMs turns every way to declare a guest into VMs, which can be stopped and started one by one.
func (l *Lab) addVMs(head metav1.PartialObjectMetadata, raw []byte) (err error) {
	var spec virtv1.VirtualMachineSpec
	var replicas *int32
	switch head.Kind {
	case "VirtualMachine":
		var vm virtv1.VirtualMachine
		err = json.Unmarshal(raw, &vm)
		spec = vm.Spec
	case "VirtualMachineInstance":
		var vmi virtv1.VirtualMachineInstance
		if err = json.Unmarshal(raw, &vmi); metav1.GetControllerOf(&vmi) != nil {
			return errLeftOut
		}
		meta := metav1.ObjectMeta{Labels: vmi.Labels, Annotations: vmi.Annotations}
		spec.RunStrategy = new(virtv1.RunStrategyManual)
		spec.Template = &virtv1.VirtualMachineInstanceTemplateSpec{ObjectMeta: meta, Spec: vmi.Spec}
		l.notef("VirtualMachineInstance %v became a VM that is run by hand.", head.Name)
	case "VirtualMachineInstanceReplicaSet":
		var set virtv1.VirtualMachineInstanceReplicaSet
		err = json.Unmarshal(raw, &set)
		spec.RunStrategy, spec.Template = new(virtv1.RunStrategyAlways), set.Spec.Template
		replicas = cmp.Or(set.Spec.Replicas, new(int32(1)))
	default:
		var pool poolv1.VirtualMachinePool
		err = json.Unmarshal(raw, &pool)
		spec, replicas = lo.FromPtr(pool.Spec.VirtualMachineTemplate).Spec, cmp.Or(pool.Spec.Replicas, new(int32(1)))
	}
	if err != nil || spec.Template == nil {
		return cmp.Or(err, errors.New("it has no template"))
	}
	vm := &virtv1.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Namespace: head.Namespace, Name: head.Name}, Spec: spec}
	if replicas == nil {
		l.VMs = append(l.VMs, vm)
		return nil
	}
	l.notef("%v %v became %v VMs of their own.", head.Kind, head.Name, *replicas)
	for i := range *replicas {
		l.VMs = append(l.VMs, replica(vm, fmt.Sprint("-", i)))
	}
	return nil
}

// replica names a VM and its disks as a pool does.
func replica(of *virtv1.VirtualMachine, suffix string) *virtv1.VirtualMachine {
	vm := of.DeepCopy()
	vm.Name += suffix
	for i, disk := range of.Spec.DataVolumeTemplates {
		vm.Spec.DataVolumeTemplates[i].Name += suffix
		for _, volume := range vm.Spec.Template.Spec.Volumes {
			if name := kube.ClaimOf(volume); name != nil && *name == disk.Name {
				*name += suffix
			}
		}
	}
	return vm
}

// addPods keeps only where pods go and what room they take. Their programs might act on the original.
func (l *Lab) addPods(head metav1.PartialObjectMetadata, raw []byte) error {
	if metav1.GetControllerOf(&head) != nil {
		return errLeftOut
	}
	var declared struct {
		Spec struct {
			Replicas *int32
			Template corev1.PodTemplateSpec
			corev1.PodSpec
		}
	}
	if err := json.Unmarshal(raw, &declared); err != nil {
		return err
	}
	written := declared.Spec.Template
	if head.Kind == "Pod" {
		written = corev1.PodTemplateSpec{ObjectMeta: head.ObjectMeta, Spec: declared.Spec.PodSpec}
	}
	l.Deployments = append(l.Deployments, Idle(head.ObjectMeta, lo.FromPtrOr(declared.Spec.Replicas, 1), written))
	l.notef("%v %v became idle pods with the same requests and placement, and without its volumes.", head.Kind, head.Name)
	return nil
}

// Idle is a Deployment of pause pods that are placed as those of a template would be.
func Idle(meta metav1.ObjectMeta, replicas int32, like corev1.PodTemplateSpec) *appsv1.Deployment {
	deployment := fixtures.Deployment(meta.Name, replicas, fixtures.Placement{})
	own := map[string]string{LabelMember: meta.Name[:min(len(meta.Name), 63)]}
	deployment.Namespace, deployment.Spec.Selector.MatchLabels = meta.Namespace, own
	template := &deployment.Spec.Template
	template.Labels, template.Annotations = lo.Assign(like.Labels, own), like.Annotations
	pod, pause := &template.Spec, template.Spec.Containers[0]
	pod.NodeSelector, pod.Affinity, pod.Tolerations = like.Spec.NodeSelector, like.Spec.Affinity, like.Spec.Tolerations
	pod.TopologySpreadConstraints, pod.SecurityContext = like.Spec.TopologySpreadConstraints, like.Spec.SecurityContext
	pod.Containers = lo.Map(like.Spec.Containers, func(c corev1.Container, _ int) corev1.Container {
		return corev1.Container{Name: c.Name, Image: pause.Image, Resources: c.Resources, SecurityContext: c.SecurityContext}
	})
	return deployment
}
