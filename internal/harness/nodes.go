package harness

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/guard"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/session"
)

// This file has the steps of a clean-up that remove pools, nodes and machines.

// cordon finds the nodes that must stay. One that an earlier step has spared stays so, or its pool would be left
// behind unnoticed.
func (c *cleanup) cordon() {
	occupied, err := c.f.State.FindOccupied(c.ctx, true)
	c.f.Must(err, "cordon the spec's nodes")
	for _, held := range occupied {
		if !c.spares(held.Node.Spec.ProviderID) {
			c.spared = append(c.spared, held)
		}
	}
}

func (c *cleanup) spares(providerID string) bool {
	return slices.ContainsFunc(c.spared, func(held session.Occupied) bool {
		return kube.InstanceID(held.Node.Spec.ProviderID) == kube.InstanceID(providerID)
	})
}

func (c *cleanup) reportSpared() {
	c.cordon()
	var left []string
	for _, held := range c.spared {
		kind := held.Node.Labels[corev1.LabelInstanceTypeStable]
		left = append(left, fmt.Sprintf("%s, and is left cordoned at up to $%.2f an hour (%s)",
			held, guard.Price(kind), kind))
	}
	if left != nil {
		c.f.Fail("Nothing was evicted: " + strings.Join(left, "; ") + ". Move what is foreign, and then sweep.")
	}
}

// deletePools goes by the template's label, which the pools that a remedy added have too.
// It only closes one that has a node with a foreign pod, since a pool takes its nodes along.
func (c *cleanup) deletePools() {
	f := c.f
	var all karpv1.NodePoolList
	if f.Has(framework.Karpenter) {
		f.Must(f.Client().List(c.ctx, &all), "list NodePools")
	}
	pools := slices.DeleteFunc(kube.Pointers(all.Items), func(pool *karpv1.NodePool) bool {
		return pool.Spec.Template.Labels[kube.LabelSpec] != f.Namespace()
	})
	for _, pool := range pools {
		if before := pool.DeepCopy(); f.Session.Shared != nil {
			session.Close(pool)
			f.Must(client.IgnoreNotFound(f.Client().Patch(c.ctx, pool, client.MergeFrom(before))), "close NodePool "+pool.Name)
		}
	}
	c.cordon()
	for _, pool := range pools {
		inPool := func(held session.Occupied) bool { return held.Node.Labels[karpv1.NodePoolLabelKey] == pool.Name }
		if !slices.ContainsFunc(c.spared, inPool) {
			c.delete("NodePool", pool)
		}
	}
}

func (c *cleanup) deleteNodes() {
	f := c.f
	if !f.Has(framework.Karpenter) {
		return
	}
	c.noteMachines()
	if c.cordon(); c.spared == nil {
		c.deleteAll("NodeClaims", &karpv1.NodeClaim{}, f.State.Own())
	} else {
		var claims karpv1.NodeClaimList
		f.Must(f.Client().List(c.ctx, &claims, f.State.Own()), "list the NodeClaims")
		for _, claim := range kube.Pointers(claims.Items) {
			if !c.spares(claim.Status.ProviderID) {
				c.delete("NodeClaim", claim)
			}
		}
	}
	// This spares Karpenter the wait for pods whose end no kubelet will report.
	for _, node := range nodepool.Nodes(c.ctx, f) {
		if !kube.HasTaint(node, kube.TaintShutDown) {
			continue
		}
		// Nor will it unmount their volumes, for which Kubernetes would wait six minutes.
		if len(node.Status.VolumesInUse) > 0 && !c.spares(node.Spec.ProviderID) &&
			!kube.HasTaint(node, corev1.TaintNodeOutOfService) {
			before := node.DeepCopy()
			node.Spec.Taints = append(node.Spec.Taints,
				corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute})
			f.Must(client.IgnoreNotFound(f.Client().Patch(c.ctx, node, client.MergeFrom(before))), "give up node "+node.Name)
		}
		for _, pod := range kube.Pointers(framework.Listed(c.ctx, f, &corev1.PodList{}).Items) {
			if pod.Spec.NodeName == node.Name && (f.Session.Shared == nil || kube.OfSpec(pod.Namespace, f.Namespace())) {
				c.delete("pod", pod, client.GracePeriodSeconds(0))
			}
		}
	}
}

func (c *cleanup) awaitNodeRemoval() {
	c.cordon()
	c.f.WaitUntil(c.ctx, target.BudgetNodeRemoval, "Karpenter to remove the spec's nodes", func() bool {
		c.noteMachines()
		return max(len(nodepool.Nodes(c.ctx, c.f)), len(nodepool.Claims(c.ctx, c.f))) <= len(c.spared)
	})
}

// removeStrayMachines ends what the spec's pools launched, and Karpenter has lost track of.
func (c *cleanup) removeStrayMachines() {
	provider := c.f.Session.Provider()
	if provider == nil {
		return
	}
	strays, err := provider.Machines(c.ctx, c.f.Namespace()+"-")
	c.f.Must(err, "list the machines")
	c.cordon()
	for _, machine := range strays {
		if !c.spares(string(machine)) {
			c.machines = append(c.machines, string(machine))
			c.f.Must(provider.Remove(c.ctx, machine), "remove machine "+string(machine))
		}
	}
}

func (c *cleanup) noteMachines() {
	if c.f.Session.Shared == nil {
		return
	}
	for _, claim := range nodepool.Claims(c.ctx, c.f) {
		if id := kube.InstanceID(claim.Status.ProviderID); id != "" && !slices.Contains(c.machines, id) {
			c.machines = append(c.machines, id)
		}
	}
}

// A node that joins as its claim is deleted never gets the run's labels. Only the cloud's controller removes it.
func (c *cleanup) awaitNoOrphanNodes() {
	if c.f.Session.Shared == nil {
		return
	}
	c.f.WaitUntil(c.ctx, target.BudgetNodeRemoval, "the nodes of the spec's machines to go", func() bool {
		return !slices.ContainsFunc(framework.Listed(c.ctx, c.f, &corev1.NodeList{}).Items, func(node corev1.Node) bool {
			return slices.Contains(c.machines, kube.InstanceID(node.Spec.ProviderID)) && !c.spares(node.Spec.ProviderID)
		})
	})
}
