package sandbox

import (
	"context"
	"crypto/tls"
	"errors"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/shakedown/shakedown/internal/process"
)

// untracked lists the busy kinds whose field managers nobody asks for. In a burst that leaves out all that
// Karpenter holds, since its memory is measured. A sandbox that is handed to a user tracks everything.
func (c *Config) untracked() []string {
	if c.Audited || c.Kind != nil || !c.Burst.HasVMStack() {
		return nil
	}
	resources := []string{"virtualmachines", "virtualmachineinstances", "virtualmachineinstancemigrations"}
	if !c.Burst.tuned() {
		resources = append(resources, "pods", "nodes", "nodeclaims", "nodepools")
	}
	return resources
}

// stopTracking drops the managedFields of new objects. The API server then keeps none for them,
// which spares it comparing each write with the object's schema.
func (s standIns) stopTracking(ctx context.Context) error {
	resources := s.untracked()
	if resources == nil {
		return nil
	}
	port, err := s.reserved.Reserve()
	if err != nil {
		return err
	}
	drop := admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/managedFields", []string{}))
	})
	secure, all := s.serving.ServerConfig(s.authority), []string{"*"}
	secure.ClientAuth = tls.NoClientCert
	return errors.Join(s.serve(port, secure, &admission.Webhook{Handler: drop}),
		s.client.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "untracked"},
			Webhooks: []admissionv1.MutatingWebhook{{
				Name: "untracked.shakedown.test", AdmissionReviewVersions: []string{"v1"},
				SideEffects: new(admissionv1.SideEffectClassNone), FailurePolicy: new(admissionv1.Ignore),
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: new("https://" + process.Loopback(port)), CABundle: s.authority.CertPEM,
				},
				Rules: []admissionv1.RuleWithOperations{{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: all, APIVersions: all, Resources: resources},
				}},
			}},
		}))
}
