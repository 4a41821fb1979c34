package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/e2e-framework/klient/decoder"

	"github.com/shakedown/shakedown/deploy"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube/ovn"
)

// Layout says where a cluster has its controllers. A namespace is empty for one that does not run there.
type Layout struct {
	Karpenter, KubeOVN, KubeVirt string
	// KarpenterName is that of its Deployment, which Helm takes from the release.
	KarpenterName string
}

// The names in the shipped manifests.
const (
	specRole, handlerRole, controllersRole = "shakedown-spec", "shakedown-handler", "shakedown-controllers"
	usualKarpenter                         = "karpenter"
	runsGroup                              = "shakedown-runs"
)

// RunManifests names the files of deploy that a run with some consents needs.
func RunManifests(consents []target.Consent) []string {
	files := []string{"run.yaml"}
	if slices.Contains(consents, target.ConsentControllers) {
		files = append(files, "run-controllers.yaml")
	}
	if slices.Contains(consents, target.ConsentSettings) {
		files = append(files, "run-config.yaml")
	}
	return files
}

// RBAC reads shipped manifests, and moves each rule of a Role to the namespace of the controller that it is about.
func (l Layout) RBAC(ctx context.Context, files ...string) (fitted []client.Object, err error) {
	for _, file := range files {
		objects, err := decoder.DecodeAllFiles(ctx, deploy.Files, file)
		if err != nil {
			return nil, err
		}
		homes := map[string][]string{}
		for _, object := range objects {
			switch object := object.(type) {
			case *rbacv1.Role:
				for _, role := range l.spread(object) {
					fitted, homes[role.Name] = append(fitted, role), append(homes[role.Name], role.Namespace)
				}
			case *rbacv1.RoleBinding:
				for _, namespace := range homes[object.RoleRef.Name] {
					moved := object.DeepCopy()
					moved.Namespace = namespace
					fitted = append(fitted, moved)
				}
			default:
				fitted = append(fitted, object)
			}
		}
	}
	return fitted, nil
}

func (l Layout) spread(shipped *rbacv1.Role) (roles []*rbacv1.Role) {
	for _, rule := range shipped.Rules {
		for _, namespace := range lo.Uniq(lo.Compact(l.homesOf(shipped.Name, rule))) {
			at := slices.IndexFunc(roles, func(role *rbacv1.Role) bool { return role.Namespace == namespace })
			if at < 0 {
				at, roles = len(roles), append(roles, &rbacv1.Role{
					TypeMeta: shipped.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: shipped.Name, Namespace: namespace},
				})
			}
			fitted := *rule.DeepCopy()
			if i := slices.Index(fitted.ResourceNames, usualKarpenter); i >= 0 {
				fitted.ResourceNames[i] = cmp.Or(l.KarpenterName, usualKarpenter)
			}
			roles[at].Rules = append(roles[at].Rules, fitted)
		}
	}
	return roles
}

func (l Layout) homesOf(role string, rule rbacv1.PolicyRule) []string {
	switch {
	case role == handlerRole:
		return []string{l.KubeVirt}
	case isRunsLease(rule):
		return []string{metav1.NamespaceSystem}
	case slices.Contains(rule.ResourceNames, ovn.Controller), slices.Contains(rule.ResourceNames, ovn.Daemon):
		return []string{l.KubeOVN}
	case len(rule.ResourceNames) > 0, lo.Some(rule.Resources, []string{"pods/proxy", "pods/portforward"}):
		return []string{l.Karpenter}
	}
	return []string{l.Karpenter, l.KubeOVN}
}

func isRunsLease(rule rbacv1.PolicyRule) bool {
	return slices.Contains(rule.Resources, "leases") &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, leaseName))
}
