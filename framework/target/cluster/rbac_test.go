package cluster

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
)

func TestRightsFollowTheControllersToTheirNamespaces(t *testing.T) {
	g := NewWithT(t)
	layout := Layout{Karpenter: "scaling", KarpenterName: "blue-karpenter", KubeOVN: "net", KubeVirt: "virt"}
	objects, err := layout.RBAC(t.Context(),
		RunManifests([]target.Consent{target.ConsentControllers, target.ConsentSettings})...)
	g.Expect(err).NotTo(HaveOccurred())
	needed, optional := rightsIn(objects)
	g.Expect(needed).To(ContainElements(
		right{Verb: "create", Group: "karpenter.sh", Resource: "nodepools"},
		right{Verb: "list", Group: "cdi.kubevirt.io", Resource: "cdis"},
		right{Verb: "patch", Group: "kubevirt.io", Resource: "kubevirts"},
		right{Namespace: "kube-system", Verb: "create", Group: "coordination.k8s.io", Resource: "leases"},
		right{Namespace: "scaling", Verb: "patch", Group: "apps", Resource: "deployments", Name: "blue-karpenter"},
		right{Namespace: "net", Verb: "patch", Group: "apps", Resource: "daemonsets", Name: "kube-ovn-cni"},
	))
	g.Expect(optional).To(ContainElements(
		right{Namespace: "scaling", Verb: "get", Group: "coordination.k8s.io", Resource: "leases",
			Name: "karpenter-leader-election"},
		right{Namespace: "virt", Verb: "delete", Resource: "pods"},
		right{Namespace: "net", Verb: "get", Resource: "pods", Subresource: "log"},
		right{Namespace: "scaling", Verb: "get", Resource: "pods", Subresource: "log"},
	))
	g.Expect(append(needed, optional...)).
		NotTo(ContainElement(And(HaveField("Namespace", "kube-system"), Not(HaveField("Resource", "leases")))))

	var roles, bound []client.ObjectKey
	for _, object := range objects {
		switch object := object.(type) {
		case *rbacv1.Role:
			roles = append(roles, client.ObjectKeyFromObject(object))
		case *rbacv1.RoleBinding:
			bound = append(bound, client.ObjectKey{Namespace: object.Namespace, Name: object.RoleRef.Name})
		}
	}
	g.Expect(bound).To(ConsistOf(roles))
}

func TestAnAbsentControllerGetsNoRole(t *testing.T) {
	NewWithT(t).Expect(Layout{}.RBAC(t.Context(), "run.yaml")).
		To(HaveEach(WithTransform(client.Object.GetNamespace, BeElementOf("", "kube-system", "shakedown"))))
}

func TestARunMayListAllThatADiagnosisDoes(t *testing.T) {
	ofReader, _ := rightsIn(lo.Must(Layout{}.RBAC(t.Context(), "read.yaml")))
	ofRun, _ := rightsIn(lo.Must(Layout{}.RBAC(t.Context(), "run.yaml")))
	lists := lo.Filter(ofReader, func(r right, _ int) bool {
		// A rule with several groups is spelt out in its first.
		return r.Verb == "list" && r.Resource != "aksnodeclasses"
	})
	NewWithT(t).Expect(lists).NotTo(BeEmpty())
	NewWithT(t).Expect(lo.Without(lists, ofRun...)).To(BeEmpty())
}
