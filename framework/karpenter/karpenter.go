// Package karpenter reads and changes the controller itself.
package karpenter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/metrics/scrape"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/workload"
	"github.com/shakedown/shakedown/internal/kube"
)

var ofKarpenter = client.MatchingLabels{fixtures.LabelApp: "karpenter"}

// Deployment asks the API server.
func Deployment(ctx context.Context, f *framework.Framework) *appsv1.Deployment {
	var all appsv1.DeploymentList
	f.Must(f.Client().List(ctx, &all, ofKarpenter), "read Karpenter's Deployment")
	f.Premise(len(all.Items) == 1, "the cluster has one Deployment of Karpenter")
	return &all.Items[0]
}

// Pods lists the live replicas.
func Pods(ctx context.Context, f *framework.Framework) []*corev1.Pod {
	pods := framework.Listed(ctx, f, &corev1.PodList{}, client.InNamespace(f.Session.KarpenterNamespace), ofKarpenter)
	return slices.DeleteFunc(kube.Pointers(pods.Items), workload.Gone)
}

// WaitReady returns when only the replicas that the Deployment now asks for are left, and ready.
func WaitReady(ctx context.Context, f *framework.Framework) {
	deployment := Deployment(ctx, f)
	f.WaitUntil(ctx, target.BudgetController, "Karpenter's replicas to be ready", func() bool {
		seen := framework.Cached[appsv1.Deployment](ctx, f, deployment.Namespace, deployment.Name)
		return seen != nil && seen.Generation >= deployment.Generation && kube.RolledOut(seen)
	})
}

// Edit rolls a change out.
func Edit(ctx context.Context, f *framework.Framework, edit func(*corev1.PodTemplateSpec)) {
	deployment := Deployment(ctx, f)
	framework.Edit(ctx, f, deployment, func() { edit(&deployment.Spec.Template) })
	WaitReady(ctx, f)
}

// Scale does not wait for the replicas.
func Scale(ctx context.Context, f *framework.Framework, replicas int32) {
	framework.RequireDeclared(f, target.KarpenterDeployment)
	framework.Patch(ctx, f, Deployment(ctx, f), `{"spec":{"replicas":%d}}`, replicas)
}

// Swap moves to the new release or back to the old, and returns when that runs.
func Swap(ctx context.Context, f *framework.Framework, upgraded bool) {
	framework.RequireDeclared(f, target.KarpenterDeployment)
	upgrader, ok := f.Session.Target.(target.Upgrader)
	f.Premise(ok && upgrader.CanUpgrade(), "the target has two releases of Karpenter")
	before := Deployment(ctx, f).Generation
	f.Must(upgrader.SwapKarpenter(ctx, upgraded), "swap Karpenter")
	f.Premise(Deployment(ctx, f).Generation > before, "the swap changes Karpenter's Deployment")
	WaitReady(ctx, f)
}

// SetFeatureGate restarts Karpenter with one of its feature gates on or off.
func SetFeatureGate(ctx context.Context, f *framework.Framework, gate string, on bool) {
	editEnv(ctx, f, "FEATURE_GATES", func(gates string) string {
		others := slices.DeleteFunc(strings.Split(gates, ","), func(setting string) bool {
			return setting == "" || strings.HasPrefix(setting, gate+"=")
		})
		return strings.Join(append(others, fmt.Sprint(gate, "=", on)), ",")
	})
}

// SetEnv restarts Karpenter with another value of an environment variable.
func SetEnv(ctx context.Context, f *framework.Framework, name, value string) {
	editEnv(ctx, f, name, func(string) string { return value })
}

func editEnv(ctx context.Context, f *framework.Framework, name string, edit func(value string) string) {
	framework.RequireDeclared(f, target.KarpenterDeployment)
	Edit(ctx, f, func(template *corev1.PodTemplateSpec) {
		env := &template.Spec.Containers[0].Env
		index := slices.IndexFunc(*env, func(variable corev1.EnvVar) bool { return variable.Name == name })
		if index < 0 {
			index, *env = len(*env), append(*env, corev1.EnvVar{Name: name})
		}
		(*env)[index].Value = edit((*env)[index].Value)
	})
}

// AddStaticNode returns when a new node that Karpenter does not manage, and so can run on, is ready.
func AddStaticNode(ctx context.Context, f *framework.Framework, zone string, taints ...corev1.Taint) {
	expander, ok := f.Session.Target.(target.Expander)
	f.Premise(ok, "the target can add a static node")
	ginkgo.By("adding a static node in " + zone)
	name := expander.AddStaticNode(zone, taints...)
	f.State.ReplaceTarget = true
	f.WaitUntil(ctx, target.BudgetNewNode, "static node "+name+" to be ready", func() bool {
		node := framework.Cached[corev1.Node](ctx, f, "", name)
		return node != nil && kube.NodeReady(node) && !kube.HasTaint(node, corev1.TaintNodeNotReady)
	})
}

// Focus has the classifier asked about Karpenter's namespace from now on, instead of the spec's.
func Focus(f *framework.Framework) { f.State.LookAt = f.Session.KarpenterNamespace }

// Endpoint is where a replica serves its metrics.
func Endpoint(f *framework.Framework, pod *corev1.Pod) scrape.Endpoint {
	if host, ok := f.Session.Target.(target.Host); ok {
		return scrape.Direct(host.MetricsURL(pod.UID))
	}
	return scrape.Forwarded(f.Session.Klient.RESTConfig(), f.Session.Core, pod).Or(scrape.Proxied(f.Session.Core, pod))
}
