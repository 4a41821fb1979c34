package nodepool

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/internal/guard"
)

// checkDaemons compares a pool with the owner's that it stands for.
func checkDaemons(ctx context.Context, f *framework.Framework, source, pool *karpv1.NodePool) error {
	var daemons appsv1.DaemonSetList
	f.Must(f.Client().List(ctx, &daemons), "list DaemonSets")
	pods := f.Session.View(ctx).Pods
	return guard.CheckDaemons(daemons.Items, planned(source), planned(pool), func(daemon *appsv1.DaemonSet) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			if !metav1.IsControlledBy(&pod, daemon) {
				return false
			}
			node := framework.Cached[corev1.Node](ctx, f, "", pod.Spec.NodeName)
			return node != nil && node.Labels[karpv1.NodePoolLabelKey] == source.Name
		})
	})
}

// confine keeps a pool to what cannot harm others, and reports whether any type is left.
func confine(ctx context.Context, f *framework.Framework, pool *karpv1.NodePool) bool {
	pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration(karpv1.Never) // It would evict a foreign pod.
	harmless, all := harmlessTypes(ctx, f, pool)
	if !all && len(harmless) > 0 {
		fixtures.WithInstanceTypes(harmless...)(pool)
	}
	return all || len(harmless) > 0
}

// RequireHarmless refuses a remedy's pool that could change the TSC frequency for others.
func RequireHarmless(ctx context.Context, f *framework.Framework, pool *karpv1.NodePool) {
	harmless, all := harmlessTypes(ctx, f, pool)
	if !all && !guard.AllowsOnly(pool, func(name string) bool { return slices.Contains(harmless, name) }) {
		f.Refuse(changesFrequency("the remedy's NodePool " + pool.Name))
	}
}

func harmlessTypes(ctx context.Context, f *framework.Framework, pool *karpv1.NodePool) (names []string, all bool) {
	view := f.Session.View(ctx)
	names, all, err := guard.ReadHint(f.Session.Options.RunID, view.KubeVirts, view.Nodes).HarmlessTypes(planned(pool))
	f.Refuse(err)
	return names, all
}

func changesFrequency(what string) error {
	return fmt.Errorf("KubeVirt's TSC frequency is not pinned, and %s could change it for everyone's VMs; "+
		"set minimumClusterTSCFrequency, for which `shakedown preflight` writes the fix", what)
}
