package kube

import (
	corev1 "k8s.io/api/core/v1"
	virtv1 "kubevirt.io/api/core/v1"
)

// AnnotationSelectedNode is set on a claim by the scheduler, once its first pod has a node.
const AnnotationSelectedNode = "volume.kubernetes.io/selected-node"

// Annotations of a DataVolume that say when and how CDI fills it.
const (
	AnnotationBindAtOnce   = "cdi.kubevirt.io/storage.bind.immediate.requested"
	AnnotationUsePopulator = "cdi.kubevirt.io/storage.usePopulator"
)

// ClaimOf points to the name of the claim behind a VM's volume, or is nil.
func ClaimOf(volume virtv1.Volume) *string {
	switch {
	case volume.DataVolume != nil:
		return &volume.DataVolume.Name
	case volume.PersistentVolumeClaim != nil:
		return &volume.PersistentVolumeClaim.ClaimName
	case volume.MemoryDump != nil:
		return &volume.MemoryDump.ClaimName
	case volume.Ephemeral != nil && volume.Ephemeral.PersistentVolumeClaim != nil:
		return &volume.Ephemeral.PersistentVolumeClaim.ClaimName
	}
	return nil
}

// ClaimsOfPod names the claims among a pod's volumes.
func ClaimsOfPod(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}
