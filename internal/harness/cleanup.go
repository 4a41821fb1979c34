package harness

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/e2e-framework/pkg/envfuncs"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/disk"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/karpenter"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/session"
)

// A cleanup leaves the cluster as a spec found it, so that the next one starts from no launched nodes.
type cleanup struct {
	ctx      context.Context
	f        *framework.Framework
	restores []func()
	// spared has the nodes that are left to their foreign pods.
	spared []session.Occupied
	// machines has the instance IDs of what the spec launched.
	machines []string
}

// run goes on after a step that failed on a shared cluster, and then keeps the namespace with its undo records for a
// sweep.
func (c *cleanup) run(first ...func()) {
	f := c.f
	var failures []string
	for _, step := range append(first,
		c.undoHarm,
		// Pools go first, or Karpenter would replace the nodes.
		c.deletePools, c.deleteWorkloads, c.deleteNodes, c.deleteOverlays, c.restoreSharedState,
		c.awaitNoWorkloads, c.deleteSubnets, c.awaitNodeRemoval, c.removeStrayMachines, c.awaitNoOrphanNodes,
		c.deleteVolumes, c.deleteNodeClasses, c.restartKarpenter, c.undoFaults, c.reportSpared,
	) {
		if end := f.Try(step); f.Session.Shared == nil {
			f.End(end)
		} else if !end.Passed() {
			failures = append(failures, end.Reason)
		}
	}
	if failures != nil {
		f.Fail(strings.Join(slices.Compact(failures), " "))
	}
	for _, in := range namespaces(c.ctx, f) {
		_, err := envfuncs.DeleteNamespace(in.Namespace())(c.ctx, in.Env)
		if f.Must(client.IgnoreNotFound(err), "delete the namespace"); f.Session.Shared != nil {
			awaitNoNamespace(c.ctx, in)
		}
	}
}

// removeWorkloads leaves the spec's pools and their nodes.
func (c *cleanup) removeWorkloads() {
	framework.RequireNoForeignPods(c.ctx, c.f)
	c.undoFaults()
	c.deleteWorkloads()
	c.awaitNoWorkloads()
	c.deleteSubnets()
}

// Reset takes a spec back to its pools without nodes.
func Reset(ctx context.Context, f *framework.Framework) {
	c := cleanup{ctx: ctx, f: f}
	c.removeWorkloads()
	framework.RequireNoForeignPods(ctx, f)
	if f.Has(framework.Multus) {
		c.deleteAll("second networks", fixtures.Lab{}.AttachmentDefinition(""), client.InNamespace(f.Namespace()))
	}
	// Karpenter may still be launching for a pod that has just gone.
	f.WaitUntil(ctx, target.BudgetNodeRemoval, "Karpenter to remove the spec's nodes", func() bool {
		claims := nodepool.Claims(ctx, f)
		for _, claim := range claims {
			if claim.DeletionTimestamp == nil {
				c.delete("NodeClaim", claim)
			}
		}
		return len(nodepool.Nodes(ctx, f))+len(claims) == 0
	})
}

func (c *cleanup) delete(kind string, object client.Object, options ...client.DeleteOption) {
	c.f.Must(client.IgnoreNotFound(c.f.Client().Delete(c.ctx, object, options...)), "delete "+kind+" "+object.GetName())
}

func (c *cleanup) deleteAll(what string, kind client.Object, options ...client.DeleteAllOfOption) {
	c.f.Must(c.f.Client().DeleteAllOf(c.ctx, kind, options...), "delete the "+what)
}

// undoHarm ends the faults that need not outlast the spec's instances.
func (c *cleanup) undoHarm() {
	c.f.Must(c.f.State.UndoFaults(c.ctx, func(in *fault.Injection) bool { return !in.Undo().Network }), "undo a fault")
}

func (c *cleanup) undoFaults() {
	c.f.Must(c.f.State.UndoFaults(c.ctx, func(*fault.Injection) bool { return true }), "undo a fault")
}

func (c *cleanup) deleteWorkloads() {
	for _, in := range namespaces(c.ctx, c.f) {
		c.deleteWorkloadsIn(client.InNamespace(in.Namespace()))
	}
}

func (c *cleanup) deleteWorkloadsIn(inNamespace client.InNamespace) {
	if c.f.Has(framework.KubeVirt) {
		c.deleteAll("VMs", &virtv1.VirtualMachine{}, inNamespace)
	}
	if c.f.Has(framework.DataVolumes) {
		c.deleteAll("DataVolumes", &cdiv1.DataVolume{}, inNamespace)
	}
	for _, kind := range []client.Object{
		&policyv1.PodDisruptionBudget{}, &appsv1.Deployment{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{},
	} {
		c.deleteAll("workloads", kind, inNamespace, c.f.State.Own())
	}
}

func (c *cleanup) deleteOverlays() {
	if c.f.Has(framework.NodeOverlays) {
		c.deleteAll("NodeOverlays", &karpv1alpha1.NodeOverlay{}, c.f.State.Own())
	}
}

// While a VMI exists, its frequency stays on every node. A VM outlasts its VMI, and the next smoke spec wants its name.
func (c *cleanup) awaitNoWorkloads() {
	kinds := []client.ObjectList{&corev1.PodList{}, &virtv1.VirtualMachineInstanceList{}, &virtv1.VirtualMachineList{}}
	gone := func() bool {
		return !slices.ContainsFunc(kinds, func(kind client.ObjectList) bool {
			return framework.AnyLeft(c.ctx, c.f, kind)
		})
	}
	if c.f.Until(c.ctx, target.BudgetController, gone) {
		return
	}
	// A guest that ignores its shutdown keeps its pod for the whole grace period, which is an hour for Windows.
	for _, pod := range kube.Pointers(framework.Listed(c.ctx, c.f, &corev1.PodList{}).Items) {
		if kube.OfSpec(pod.Namespace, c.f.Namespace()) && pod.DeletionTimestamp != nil &&
			time.Until(pod.DeletionTimestamp.Time) > c.f.Budget(target.BudgetRecovery) {
			c.delete("pod", pod, client.GracePeriodSeconds(0))
		}
	}
	c.f.WaitUntil(c.ctx, target.BudgetRecovery, "the spec's workloads to go", gone)
}

func (c *cleanup) deleteSubnets() {
	f, own := c.f, c.f.State.Own()
	if !f.Has(framework.KubeOVN) {
		return
	}
	c.deleteAll("reserved addresses", &ovn.IP{}, own)
	isOwn := func(ip ovn.IP) bool { return kube.OfSpec(ip.Spec.Namespace, f.Namespace()) }
	f.WaitUntil(c.ctx, target.BudgetController, "kube-ovn to free the spec's addresses", func() bool {
		return !slices.ContainsFunc(framework.Listed(c.ctx, f, &ovn.IPList{}).Items, isOwn)
	})
	// A Subnet does not wait for its excluded or reserved addresses, whose IP objects could then never go.
	c.deleteAll("Subnets", &ovn.Subnet{}, own)
	f.WaitUntil(c.ctx, target.BudgetController, "the spec's Subnets to go", func() bool {
		return len(framework.Listed(c.ctx, f, &ovn.SubnetList{}, own).Items) == 0
	})
}

// deleteVolumes waits for them, since they cost money and outlast the namespace.
func (c *cleanup) deleteVolumes() {
	disk.WaitNone(c.ctx, c.f)
	c.deleteAll("storage classes", &storagev1.StorageClass{}, c.f.State.Own())
}

func (c *cleanup) deleteNodeClasses() {
	for _, name := range c.f.State.NodeClasses {
		class := kube.EC2NodeClass(name)
		c.delete("node class", class)
		c.f.WaitUntil(c.ctx, target.BudgetController, "node class "+name+" to go", func() bool {
			return apierrors.IsNotFound(c.f.Session.Watcher.Get(c.ctx, client.ObjectKeyFromObject(class), class))
		})
	}
}

// Karpenter would avoid an interrupted or sold-out offering for three minutes.
// On a cluster that others use, the next spec has to live with that.
func (c *cleanup) restartKarpenter() {
	if c.f.State.Spec.RestartsKarpenter && c.f.Session.Shared == nil {
		karpenter.Edit(c.ctx, c.f, func(template *corev1.PodTemplateSpec) {
			now := time.Now().Format(time.RFC3339Nano)
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, "kubectl.kubernetes.io/restartedAt", now)
		})
	}
}
