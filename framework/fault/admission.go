package fault

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube/images"
)

// These faults have the API server refuse the pods of the spec's namespace, and go with that.

func memory(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
}

// refuses holds once a dry run of a pod is refused with some words.
func refuses(words string) proof {
	return func(ctx context.Context, in *Injection) (bool, error) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: "probe", Labels: in.Labels}}
		pod.Spec.Containers = []corev1.Container{{Name: "probe", Image: in.Images.For(images.Pause)}}
		pod.Spec.Containers[0].Resources.Requests = memory("2Gi")
		err := in.Kube.Create(ctx, pod, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), words), nil
	}
}

// TightQuota gives the namespace less memory than one VM takes.
func TightQuota() Fault {
	return Fault{
		Name: "a quota of 1Gi", landed: refuses("exceeded quota"),
		inject: func(ctx context.Context, in *Injection) error {
			return in.Kube.Create(ctx, &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: "team", Labels: in.Labels},
				Spec:       corev1.ResourceQuotaSpec{Hard: memory("1Gi")},
			})
		},
	}
}

// RestrictPods has the namespace enforce Pod Security's highest level.
func RestrictPods() Fault {
	const patch = `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`
	return Fault{
		Name: "the Pod Security level restricted", landed: refuses("violates PodSecurity"),
		inject: func(ctx context.Context, in *Injection) error {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.Namespace}}
			return in.Kube.Patch(ctx, namespace, client.RawPatch(types.MergePatchType, []byte(patch)))
		},
	}
}

// AbandonWebhook leaves a webhook for the namespace's new pods whose service is gone, as a careless uninstall does.
func AbandonWebhook() Fault {
	return Fault{
		Name: "a webhook without its service", Changes: target.AdmissionWebhooks, landed: refuses("failed calling webhook"),
		inject: func(ctx context.Context, in *Injection) error {
			namespace := &corev1.Namespace{}
			if err := in.Kube.Get(ctx, client.ObjectKey{Name: in.Namespace}, namespace); err != nil {
				return err
			}
			owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
			service := &admissionv1.ServiceReference{Namespace: in.Namespace, Name: "policy-engine"}
			return in.Kube.Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{
					Name: in.Namespace, Labels: in.Labels, OwnerReferences: []metav1.OwnerReference{owner},
				},
				Webhooks: []admissionv1.ValidatingWebhook{{
					Name: in.Namespace + ".shakedown.test", ClientConfig: admissionv1.WebhookClientConfig{Service: service},
					AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
					NamespaceSelector: metav1.SetAsLabelSelector(map[string]string{corev1.LabelMetadataName: in.Namespace}),
					Rules: []admissionv1.RuleWithOperations{{
						Operations: []admissionv1.OperationType{admissionv1.Create},
						Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
					}},
				}},
			})
		},
	}
}
