package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
)

func (c *Cluster) serves(group, kind string) bool {
	_, err := c.client.RESTMapper().RESTMapping(schema.GroupKind{Group: group, Kind: kind})
	return err == nil
}

func tagOf(deployment *appsv1.Deployment) string {
	image, _, _ := strings.Cut(deployment.Spec.Template.Spec.Containers[0].Image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	if tag != "" && tag[0] >= '0' && tag[0] <= '9' {
		return "v" + tag
	}
	return cmp.Or(tag, "unknown")
}

// discover reads the versions, the layout, and what a sandbox says of itself.
func (c *Cluster) discover(ctx context.Context) error {
	versions := c.description.Versions
	if c.serves("karpenter.sh", "NodePool") {
		versions["karpenter"] = "managed"
	}
	var deployments appsv1.DeploymentList
	if err := c.client.List(ctx, &deployments); err != nil {
		return fmt.Errorf("listing Deployments: %w", err)
	}
	for _, deployment := range kube.Pointers(deployments.Items) {
		switch {
		case kube.IsKarpenter(deployment.Labels):
			versions["karpenter"] = tagOf(deployment)
			c.name = kube.Variable("CLUSTER_NAME", deployment.Spec.Template.Spec.Containers...).Value
			c.layout.Karpenter, c.layout.KarpenterName = deployment.Namespace, deployment.Name
		case deployment.Name == ovn.Controller:
			versions["kube-ovn"], c.layout.KubeOVN = tagOf(deployment), deployment.Namespace
		case deployment.Labels[virtv1.AppLabel] == "virt-controller":
			versions["kubevirt"], c.layout.KubeVirt = tagOf(deployment), deployment.Namespace
		}
	}
	// An image that is pinned by its digest has no tag.
	var installed virtv1.KubeVirtList
	if err := c.client.List(ctx, &installed); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("reading KubeVirt's settings: %w", err)
	}
	for _, settings := range installed.Items {
		versions["kubevirt"] = cmp.Or(settings.Status.ObservedKubeVirtVersion, versions["kubevirt"], "unknown")
	}
	var standIns corev1.ConfigMap
	if c.client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespacePublic, Name: kube.StandInsMap}, &standIns) == nil {
		c.description.StandIns = strings.Split(standIns.Data[kube.StandInsKey], "\n")
		c.SandboxSetup = standIns.Data[kube.SetupKey]
	}
	return nil
}
