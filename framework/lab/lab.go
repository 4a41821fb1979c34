// Package lab runs copies of the owner's labs, each in a namespace and on subnets of its own.
package lab

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	instancetypev1 "kubevirt.io/api/instancetype/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/disk"
	"github.com/shakedown/shakedown/framework/ovn"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/lab"
)

// Copy is a lab on the cluster.
type Copy struct {
	*lab.Lab
	// F is the handle for its namespace.
	F       *framework.Framework
	Number  int
	Members []*Member
}

// Order says how a lab is deployed.
type Order struct {
	// Number must be one that none of the spec's other copies has now.
	Number    int
	Placement fixtures.Placement
	// Pools has the spec's pools by the names of the owner's.
	Pools map[string]string
	// Stopped names the members that are not started.
	Stopped         []string
	PlacesImporters bool
	lab.Settings
}

// Deploy makes a copy. It does not wait for its members.
func Deploy(ctx context.Context, f *framework.Framework, original *lab.Lab, order Order) *Copy {
	f.State.Copies++
	in, limits := f.In(fmt.Sprint(f.Namespace(), "-", f.State.Copies, "-", original.Name)), f.Session.Limits
	f.State.LookAt = in.Namespace()
	var sizes instancetypev1.VirtualMachineClusterInstancetypeList
	var preferences instancetypev1.VirtualMachineClusterPreferenceList
	f.Must(cmp.Or(f.Client().List(ctx, &sizes), f.Client().List(ctx, &preferences)), "list instancetypes and preferences")
	adapted, err := original.CopyTo(lab.Site{
		Namespace: in.Namespace(), Number: order.Number, Placement: order.Placement, Pools: order.Pools,
		Zones: f.Parameters().Zones, KubeVirt: kube.VirtRelease(f.Session.Target.Describe().Versions["kubevirt"]),
		Instancetypes: kube.Pointers(sizes.Items), Preferences: kube.Pointers(preferences.Items), Class: classes(ctx, in),
		Image: cmp.Or(limits.Disks.Source, limits.Images.Linux), Size: limits.Disks.Size,
		PlacesImporters: order.PlacesImporters, Settings: order.Settings,
	})
	if err != nil {
		f.Refuse(fmt.Errorf("lab %s cannot be copied: %w", original.Name, err))
	}
	for _, note := range adapted.Adapted {
		f.State.Result.Adapted = lo.Union(f.State.Result.Adapted, []string{original.Name + ": " + note})
	}
	c := &Copy{Lab: adapted, F: in, Number: order.Number}
	for _, subnet := range c.Subnets {
		ovn.CreateSubnet(ctx, f, subnet)
	}
	framework.Open(ctx, in, c.PodSecurity)
	for _, object := range c.Supplies() {
		in.Create(ctx, object)
	}
	for _, machine := range c.VMs {
		if c.BuiltIn {
			vm.UseOwnersImage(f, machine)
		}
		c.Members = append(c.Members, &Member{Name: machine.Name, Copy: c, vm: machine})
	}
	for _, deployment := range c.Deployments {
		c.Members = append(c.Members, &Member{Name: deployment.Name, Copy: c, deployment: deployment})
	}
	for _, member := range c.Members {
		member.create(ctx, !slices.Contains(order.Stopped, member.Name))
	}
	return c
}

// Delete removes the members and their disks at once, as an uninstall does. It does not wait.
func (c *Copy) Delete(ctx context.Context) {
	for _, member := range c.Members {
		member.Delete(ctx)
	}
	for _, object := range c.Storage() {
		c.F.Must(client.IgnoreNotFound(c.F.Client().Delete(ctx, object)), "delete "+object.GetName())
	}
}

// ExpectGone fails unless a copy whose members have gone frees its addresses and volumes. It then removes the rest.
func (c *Copy) ExpectGone(ctx context.Context) {
	for _, subnet := range c.Subnets {
		ovn.RemoveSubnet(ctx, c.F, subnet)
	}
	disk.WaitNone(ctx, c.F)
	c.F.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.F.Namespace()}})
	if c.F.Session.Shared != nil {
		c.F.WaitUntil(ctx, target.BudgetNodeRemoval, "namespace "+c.F.Namespace()+" to go", func() bool {
			return framework.Cached[corev1.Namespace](ctx, c.F, "", c.F.Namespace()) == nil
		})
	}
}
