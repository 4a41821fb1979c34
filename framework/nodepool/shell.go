package nodepool

import (
	"context"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/reports"
)

// RequireShell skips a spec that runs a command on the host of a VM, before a node is launched on which it could not.
func RequireShell(ctx context.Context, f *framework.Framework, pools Pools) {
	if onlyBottlerocket(ctx, f.Session.Watcher, pools.Items) {
		f.End(framework.Trial{
			Verdict: reports.Skipped,
			Reason:  "The nodes for VMs run Bottlerocket, which has no shell with which to stop a kubelet.",
		})
	}
}

// onlyBottlerocket is about the pools that are meant for VMs, or about all if none is.
func onlyBottlerocket(ctx context.Context, api client.Reader, pools []*karpv1.NodePool) bool {
	forVMs := lo.Filter(pools, func(pool *karpv1.NodePool, _ int) bool { return MeantForVMs(pool) })
	return len(pools) > 0 && lo.EveryBy(lo.CoalesceSliceOrEmpty(forVMs, pools), func(pool *karpv1.NodePool) bool {
		class := kube.EC2NodeClass(planned(pool).ClassName())
		return planned(pool).OnAWS() && api.Get(ctx, client.ObjectKeyFromObject(class), class) == nil && isBottlerocket(class)
	})
}

func isBottlerocket(class *unstructured.Unstructured) bool {
	family, _, _ := unstructured.NestedString(class.Object, "spec", "amiFamily")
	terms, _, _ := unstructured.NestedSlice(class.Object, "spec", "amiSelectorTerms")
	// An alias is a class's only term.
	term, _ := lo.FirstOrEmpty(terms).(map[string]any)
	alias, _, _ := unstructured.NestedString(term, "alias")
	return family == "Bottlerocket" || strings.HasPrefix(alias, "bottlerocket@")
}
