package cluster

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type right = authorizationv1.ResourceAttributes

// rightsIn spells out the rules of roles. Without the optional ones, only a spec or some evidence is lost.
func rightsIn(objects []client.Object) (needed, optional []right) {
	for _, object := range objects {
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			for _, rule := range role.Rules {
				if role.Name != specRole {
					needed = append(needed, spell("", rule)...)
				}
			}
		case *rbacv1.Role:
			for _, rule := range role.Rules {
				if role.Name == controllersRole || isRunsLease(rule) {
					needed = append(needed, spell(role.Namespace, rule)...)
				} else {
					optional = append(optional, spell(role.Namespace, rule)...)
				}
			}
		}
	}
	return needed, optional
}

func spell(namespace string, rule rbacv1.PolicyRule) (rights []right) {
	names := rule.ResourceNames
	if names == nil {
		names = []string{""}
	}
	for _, path := range rule.Resources {
		resource, subresource, _ := strings.Cut(path, "/")
		for _, name := range names {
			for _, verb := range rule.Verbs {
				rights = append(rights, right{
					Namespace: namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
					Name: name,
				})
			}
		}
	}
	return rights
}

func (c *Cluster) may(ctx context.Context, wanted right) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &wanted},
	}
	err := c.client.Create(ctx, review)
	return review.Status.Allowed, err
}

// missing has a line for each resource.
func (c *Cluster) missing(ctx context.Context, rights []right) (lines []string, err error) {
	last := ""
	for _, wanted := range rights {
		what := strings.TrimSuffix(strings.TrimSuffix(wanted.Resource+"."+wanted.Group, ".")+"/"+wanted.Subresource, "/")
		if what = strings.TrimSpace(what + " " + wanted.Name); wanted.Namespace != "" {
			what += " in " + wanted.Namespace
		}
		switch allowed, err := c.may(ctx, wanted); {
		case err != nil:
			return nil, fmt.Errorf("asking for this user's rights: %w", err)
		case allowed:
			continue
		case what == last:
			lines[len(lines)-1] += ", " + wanted.Verb
		default:
			lines, last = append(lines, what+": "+wanted.Verb), what
		}
		c.blind = c.blind || (wanted.Namespace == "" && slices.Contains([]string{"get", "list", "watch"}, wanted.Verb))
	}
	return lines, nil
}

// checkRBAC lists all that is missing, so that nobody finds it out one failure at a time.
func (c *Cluster) checkRBAC(ctx context.Context) error {
	files := RunManifests(c.options.Consents)
	objects, err := c.layout.RBAC(ctx, files...)
	if err != nil {
		return err
	}
	needed, optional := rightsIn(objects)
	lacking, err := c.missing(ctx, needed)
	if err != nil {
		return err
	}
	lost, err := c.missing(ctx, optional)
	if lacking != nil {
		return fmt.Errorf("this user lacks rights that `shakedown init` writes, from deploy/%s, for the group %s:\n  %s",
			strings.Join(files, " and deploy/"), runsGroup, strings.Join(append(lacking, lost...), "\n  "))
	} else if lost != nil {
		c.Notes = append(c.Notes, "Some specs and evidence need rights that this user lacks, and that `shakedown init` "+
			"writes: "+strings.Join(lost, "; ")+".")
	}
	return err
}

// Admit implements target.Shared. It does nothing for a user who has the rights already.
func (c *Cluster) Admit(ctx context.Context, namespace string) error {
	admitted := func(ctx context.Context) (bool, error) {
		return c.may(ctx, right{Namespace: namespace, Verb: "deletecollection", Resource: "persistentvolumeclaims"})
	}
	if already, err := admitted(ctx); already || err != nil {
		return err
	}
	var self authenticationv1.SelfSubjectReview
	if err := c.client.Create(ctx, &self); err != nil {
		return err
	}
	// On EKS the name of a role's user ends in that of its session, which changes when the credentials are renewed.
	subject := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: runsGroup}
	if user := self.Status.UserInfo; !slices.Contains(user.Groups, runsGroup) {
		subject.Kind, subject.Name = rbacv1.UserKind, user.Username
	}
	if err := client.IgnoreAlreadyExists(c.client.Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprintf("%s-%08x", specRole, crc32.ChecksumIEEE([]byte(subject.Name))),
		},
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: specRole},
		Subjects: []rbacv1.Subject{subject},
	})); err != nil {
		return err
	}
	// The authorizer learns of a binding a moment after it is stored, and cannot be watched.
	if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, callTimeout, true, admitted); err != nil {
		return fmt.Errorf("the ClusterRole %s of deploy/run.yaml did not take effect: %w", specRole, err)
	}
	return nil
}
