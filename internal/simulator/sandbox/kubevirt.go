package sandbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/internal/process"
)

// createKubeVirt makes the object that holds KubeVirt's settings, and marks it as virt-operator would.
func (s installer) createKubeVirt(ctx context.Context) error {
	if !s.Burst.HasVMStack() {
		return nil
	}
	settings := &virtv1.KubeVirt{}
	for _, object := range s.setup.ofKind("KubeVirt") {
		if err := convert(object.Object, settings); err != nil {
			return fmt.Errorf("the setup's KubeVirt object: %w", err)
		}
	}
	settings.ObjectMeta = metav1.ObjectMeta{Name: "kubevirt", Namespace: "kubevirt"}
	// virt-api reads a VM's preference at each write, and by default makes only five calls a second.
	if api := &settings.Spec.Configuration.APIConfiguration; *api == nil {
		limiter := &virtv1.RateLimiter{TokenBucketRateLimiter: &virtv1.TokenBucketRateLimiter{QPS: 200, Burst: 400}}
		*api = &virtv1.ReloadableComponentConfiguration{RestClient: &virtv1.RESTClientConfiguration{RateLimiter: limiter}}
	}
	if err := s.client.Create(ctx, settings); err != nil {
		return err
	}
	if err := s.placeHandler(ctx, settings.Spec.Workloads); err != nil {
		return err
	}
	settings.Status = virtv1.KubeVirtStatus{Phase: virtv1.KubeVirtPhaseDeployed, DefaultArchitecture: "amd64"}
	settings.Status.ObservedKubeVirtVersion = string(s.firstRelease().KubeVirt)
	return s.client.Status().Update(ctx, settings)
}

// placeHandler carries the owner's placement over to virt-handler's DaemonSet, as virt-operator would.
func (s installer) placeHandler(ctx context.Context, workloads *virtv1.ComponentConfig) error {
	if workloads == nil || workloads.NodePlacement == nil {
		return nil
	}
	daemon := &appsv1.DaemonSet{}
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: "kubevirt", Name: "virt-handler"}, daemon); err != nil {
		return err
	}
	before, pod, placement := daemon.DeepCopy(), &daemon.Spec.Template.Spec, workloads.NodePlacement
	maps.Copy(pod.NodeSelector, placement.NodeSelector)
	pod.Affinity, pod.Tolerations = placement.Affinity, append(pod.Tolerations, placement.Tolerations...)
	return s.client.Patch(ctx, daemon, client.MergeFrom(before))
}

var virtAPIKinds = []string{"APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}

// registerVirtAPI points KubeVirt's webhooks and APIServices at the local virt-api.
func (s installer) registerVirtAPI(ctx context.Context) error {
	for _, object := range s.kubeVirtAPI {
		if err := s.redirect(object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	if err := s.apply(ctx, s.kubeVirtAPI); err != nil {
		return err
	}
	if err := s.await(ctx, s.kubeVirtAPI.ofKind("APIService"), "Available"); err != nil {
		return err
	}
	// The API server takes up new webhooks a moment after it has stored them.
	return probe(ctx, func(ctx context.Context) error {
		vm := fixtures.LinuxVM("probe")
		vm.Namespace = metav1.NamespaceDefault
		if err := s.client.Create(ctx, vm, client.DryRunAll); err != nil {
			return err
		}
		if vm.Spec.Template.Spec.Architecture == "" {
			return errors.New("virt-api's webhooks are not in effect")
		}
		return nil
	})
}

func (s installer) redirect(object *unstructured.Unstructured) error {
	authority := base64.StdEncoding.EncodeToString(s.authority.CertPEM)
	if object.GetKind() == "APIService" {
		return errors.Join(
			unstructured.SetNestedField(object.Object, authority, "spec", "caBundle"),
			unstructured.SetNestedField(object.Object, int64(s.ports.virtAPI), "spec", "service", "port"),
		)
	}
	// A mutating configuration has every field of a validating one.
	var configuration admissionv1.MutatingWebhookConfiguration
	err := convert(object.Object, &configuration)
	if err != nil {
		return err
	}
	for i, webhook := range configuration.Webhooks {
		url := "https://" + process.Loopback(s.ports.virtAPI) + ptr.Deref(webhook.ClientConfig.Service.Path, "")
		configuration.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{URL: &url, CABundle: s.authority.CertPEM}
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration)
	return err
}
