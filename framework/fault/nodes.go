package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	virtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/images"
)

// TaintNoHandler keeps virt-handler's pod from returning to a node.
const TaintNoHandler = "shakedown.test/no-handler"

func editNode(ctx context.Context, c Clients, name string, edit func(*corev1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node := &corev1.Node{}
		if err := c.Kube.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
			return err
		}
		before := node.DeepCopy()
		edit(node)
		return c.Kube.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

func eachNode(act func(context.Context, *Injection, *corev1.Node) error) step {
	return func(ctx context.Context, in *Injection) (err error) {
		for _, node := range in.Nodes {
			err = errors.Join(err, act(ctx, in, node))
		}
		return err
	}
}

// allNodes tests the nodes as they are now. One that has gone is nil.
func allNodes(holds func(*corev1.Node) bool) proof {
	return func(ctx context.Context, in *Injection) (bool, error) {
		for _, node := range in.Nodes {
			current := &corev1.Node{}
			if err := in.Kube.Get(ctx, client.ObjectKeyFromObject(node), current); apierrors.IsNotFound(err) {
				current = nil
			} else if err != nil {
				return false, err
			}
			if !holds(current) {
				return false, nil
			}
		}
		return true, nil
	}
}

func leaving(node *corev1.Node) bool  { return node == nil || node.DeletionTimestamp != nil }
func notReady(node *corev1.Node) bool { return node != nil && !kube.NodeReady(node) }

func checkHealthy(ctx context.Context, in *Injection) error {
	healthy, err := allNodes(func(node *corev1.Node) bool {
		return !leaving(node) && kube.NodeReady(node)
	})(ctx, in)
	if err == nil && (!healthy || len(in.Nodes) == 0) {
		return errors.New("it needs nodes that are ready, and not leaving")
	}
	return err
}

// DeleteNode is `kubectl delete node`.
func DeleteNode(nodes ...*corev1.Node) Fault {
	return Fault{
		Name: "the deletion of the Node", Nodes: nodes, check: checkHealthy, landed: allNodes(leaving),
		inject: eachNode(func(ctx context.Context, in *Injection, node *corev1.Node) error {
			return in.Kube.Delete(ctx, node.DeepCopy(), client.Preconditions{UID: &node.UID})
		}),
	}
}

// DeleteNodeClaim is `kubectl delete nodeclaim`.
func DeleteNodeClaim(nodes ...*corev1.Node) Fault {
	return Fault{
		Name: "the deletion of the NodeClaim", Nodes: nodes, check: checkHealthy, landed: allNodes(leaving),
		inject: eachNode(func(ctx context.Context, in *Injection, node *corev1.Node) error {
			for _, owner := range node.OwnerReferences {
				if owner.Kind == "NodeClaim" {
					claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: owner.Name}}
					return in.Kube.Delete(ctx, claim, client.Preconditions{UID: &owner.UID})
				}
			}
			return errors.New("node " + node.Name + " has no NodeClaim")
		}),
	}
}

// Drain is `kubectl drain`, for the spec's own pods.
// Like that, it asks again while an eviction is refused.
func Drain(node *corev1.Node) Fault { return drain(node, true) }

// BeginDrain is a Drain that asks once. That makes KubeVirt evacuate a VM, for however long it takes.
func BeginDrain(node *corev1.Node) Fault { return drain(node, false) }

func drain(node *corev1.Node, insist bool) Fault {
	return Fault{
		Name: "a drain", Nodes: []*corev1.Node{node},
		check: func(ctx context.Context, in *Injection) error {
			// Its undo would take away someone else's cordon.
			schedulable := allNodes(func(node *corev1.Node) bool { return node == nil || !node.Spec.Unschedulable })
			if open, err := schedulable(ctx, in); !open {
				return cmp.Or(err, errors.New("the node is cordoned already"))
			}
			return checkHealthy(ctx, in)
		},
		undo:   Undo{Cordoned: []string{node.Name}},
		landed: allNodes(func(node *corev1.Node) bool { return node == nil || node.Spec.Unschedulable }),
		inject: func(ctx context.Context, in *Injection) error {
			cordon := func(node *corev1.Node) { node.Spec.Unschedulable = true }
			if err := editNode(ctx, in.Clients, node.Name, cordon); err != nil {
				return err
			}
			return Poll(ctx, func(ctx context.Context) (bool, error) {
				evicted, err := in.evictFrom(ctx, node.Name)
				return evicted || (!insist && err == nil), err
			})
		},
	}
}

func (in *Injection) evictFrom(ctx context.Context, node string) (evicted bool, err error) {
	var pods corev1.PodList
	evicted = true
	err = in.Kube.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	for _, pod := range kube.Pointers(pods.Items) {
		if !kube.OfSpec(pod.Namespace, in.Namespace) {
			continue
		}
		refusal := in.Kube.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{})
		if apierrors.IsTooManyRequests(refusal) {
			evicted = false
		} else {
			err = errors.Join(err, client.IgnoreNotFound(refusal))
		}
	}
	return evicted, err
}

// SilenceKubelet stops a node's kubelet for a time, while its containers run on. A timer on the host is its undo,
// since nothing can reach the node meanwhile.
func SilenceKubelet(node *corev1.Node, lasts time.Duration) Fault {
	return Fault{
		Name: "a silent kubelet", Nodes: []*corev1.Node{node}, landed: allNodes(notReady),
		check: func(ctx context.Context, in *Injection) error {
			system := node.Status.NodeInfo.OSImage
			if strings.HasPrefix(system, "Bottlerocket") || strings.HasPrefix(system, "Talos") {
				return fmt.Errorf("it needs a shell and systemd-run on the host, and node %s runs %s", node.Name, system)
			}
			return checkHealthy(ctx, in)
		},
		inject: func(ctx context.Context, in *Injection) error {
			script := fmt.Sprintf("systemctl stop kubelet; sleep %.0f; systemctl start kubelet", lasts.Seconds())
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, GenerateName: "silence-kubelet-", Labels: in.Labels},
				Spec: corev1.PodSpec{
					NodeName: node.Name, HostPID: true, RestartPolicy: corev1.RestartPolicyNever,
					AutomountServiceAccountToken: new(false),
					Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
					Containers: []corev1.Container{{
						Name: "host", Image: images.Busybox, SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
						Command: []string{"nsenter", "-t", "1", "-m", "--", "systemd-run", "sh", "-c", script},
					}},
				},
			}
			if err := in.Images.Supply(ctx, in.Kube, pod); err != nil {
				return err
			}
			return in.Kube.Create(ctx, pod)
		},
	}
}

// KillHandler deletes a node's virt-handler, and keeps it away until that is undone.
func KillHandler(node *corev1.Node) Fault {
	handlers := func(ctx context.Context, in *Injection) ([]*corev1.Pod, error) {
		var pods corev1.PodList
		err := in.Kube.List(ctx, &pods,
			client.MatchingLabels{virtv1.AppLabel: "virt-handler"}, client.MatchingFields{"spec.nodeName": node.Name})
		return slices.DeleteFunc(kube.Pointers(pods.Items), func(pod *corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning
		}), err
	}
	taint := corev1.Taint{Key: TaintNoHandler, Effect: corev1.TaintEffectNoSchedule}
	return Fault{
		Name: "a dead virt-handler", Nodes: []*corev1.Node{node}, undo: Undo{Tainted: []string{node.Name}},
		check: func(ctx context.Context, in *Injection) error {
			pods, err := handlers(ctx, in)
			if err == nil && (len(pods) != 1 || scheduling.Taints([]corev1.Taint{taint}).ToleratesPod(pods[0]) == nil) {
				return errors.New("it needs a running virt-handler that does not tolerate every taint")
			}
			return err
		},
		inject: func(ctx context.Context, in *Injection) error {
			addTaint := func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) }
			if err := editNode(ctx, in.Clients, node.Name, addTaint); err != nil {
				return err
			}
			pods, err := handlers(ctx, in)
			for _, pod := range pods {
				err = errors.Join(err, in.Kube.Delete(ctx, pod))
			}
			return err
		},
		landed: func(ctx context.Context, in *Injection) (bool, error) {
			pods, err := handlers(ctx, in)
			return len(pods) == 0, err
		},
	}
}
