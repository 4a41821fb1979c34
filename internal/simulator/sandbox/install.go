package sandbox

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/kube/ovn"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/standin/aws"
	"github.com/shakedown/shakedown/internal/simulator/standin/cdi"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

//go:embed controllers.yaml.tmpl
var controllersTemplate string

var convert = runtime.DefaultUnstructuredConverter.FromUnstructured

// manifests are objects to install, in any order.
type manifests []*unstructured.Unstructured

func readManifests(path string) (manifests, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	objects, err := kube.DecodeManifests(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return objects, nil
}

func (m manifests) ofKind(kinds ...string) manifests {
	return slices.DeleteFunc(slices.Clone(m), func(object *unstructured.Unstructured) bool {
		return !slices.Contains(kinds, object.GetKind())
	})
}

// An installer puts the CRDs, the controllers and the setup into a cluster.
type installer struct{ *Sandbox }

func (s installer) create(ctx context.Context, objects manifests) error {
	for _, object := range objects {
		if err := s.client.Create(ctx, object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// await waits until a condition is true on all the objects.
func (s installer) await(ctx context.Context, objects manifests, condition string) error {
	for _, object := range objects {
		if err := probe(ctx, func(ctx context.Context) error {
			var typed struct {
				Status struct {
					Conditions []metav1.Condition `json:"conditions"`
				} `json:"status"`
			}
			if err := s.client.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
				return err
			} else if err := convert(object.Object, &typed); err != nil {
				return err
			}
			absent := &metav1.Condition{Message: "it has no such condition"}
			if found := cmp.Or(meta.FindStatusCondition(typed.Status.Conditions, condition), absent); found.Status != "True" {
				return fmt.Errorf("%s %s is not %s: %s", object.GetKind(), object.GetName(), condition, found.Message)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s installer) createAndAwait(ctx context.Context, objects manifests, condition string) error {
	if err := s.create(ctx, objects); err != nil {
		return err
	}
	return s.await(ctx, objects, condition)
}

func (s installer) readReleases(context.Context) error {
	all, err := readManifests(s.firstRelease().KarpenterCRDs)
	if err != nil {
		return err
	}
	if s.Burst.HasVMStack() {
		virtualization, readErr := readManifests(s.firstRelease().KubeVirtManifests)
		network, decodeErr := s.KubeOVN.manifests()
		disks, disksErr := kube.DecodeManifests(cdi.Manifests)
		if err := errors.Join(readErr, decodeErr, disksErr); err != nil {
			return err
		}
		s.kubeVirtAPI = virtualization.ofKind(virtAPIKinds...)
		all = slices.Concat(all, virtualization.ofKind("CustomResourceDefinition"), network, disks)
	}
	s.builtIn = all.ofKind("Subnet", "CDI", "CDIConfig", "ConfigMap", "Deployment", "DaemonSet")
	s.crds, err = all.crds()
	return err
}

func (s installer) installCRDs(ctx context.Context) error {
	if !s.restored {
		if err := s.crds.create(ctx, s.admin); err != nil {
			return err
		}
	}
	if err := s.crds.awaitDiscovery(ctx, s.admin); err != nil {
		return err
	}
	if err := s.crds.warm(ctx, s.client); err != nil {
		return err
	}
	if s.crds = nil; !s.restored && s.kind == nil {
		_ = s.saved.save(ctx) // The cache may be read-only, which only costs the next start some time.
	}
	return errors.Join(controlPlane(s).startControllerManager(), s.create(ctx, s.builtIn))
}

func (s installer) controllerManifests(release *upstream.Programs) (manifests, error) {
	var rendered bytes.Buffer
	parsed := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(controllersTemplate))
	if err := parsed.Execute(&rendered, struct {
		Authority, KarpenterVersion, KubeVirtVersion, Region, Cluster, Endpoint, Memory string

		HasVMStack, Profiling bool
		Settings              map[string]string
	}{
		string(s.authority.CertPEM), chartVersion(release), string(release.KubeVirt),
		aws.Region, aws.ClusterName, s.apiServerURL(), s.KarpenterMemory.String(), s.Burst.HasVMStack(), s.Burst.tuned(),
		labels.Merge(labels.Set{"INTERRUPTION_QUEUE": aws.QueueName, "FEATURE_GATES": "NodeOverlay=true"}, s.Setup.Settings),
	}); err != nil {
		return nil, err
	}
	return kube.DecodeManifests(rendered.Bytes())
}

func (s installer) startControllers(ctx context.Context) error {
	objects, err := s.controllerManifests(s.firstRelease())
	if err != nil {
		return err
	}
	if err := s.watcher.Watch(ctx, &appsv1.Deployment{}); err != nil {
		return err
	}
	// A pod that the scheduler has turned away can wait five minutes for its next try.
	if err := probe(ctx, s.systemNodeIsReady); err != nil {
		return err
	}
	if err := errors.Join(s.create(ctx, objects), s.createKubeVirt(ctx)); err != nil {
		return err
	}
	for _, object := range objects.ofKind("Deployment") {
		if err := s.watcher.Until(ctx, func() bool {
			deployment := &appsv1.Deployment{}
			err := s.watcher.Get(ctx, client.ObjectKeyFromObject(object), deployment)
			return err == nil && deployment.Status.ReadyReplicas > 0
		}); err != nil {
			return fmt.Errorf("%s is not ready: %w%s", object.GetName(), err, s.describePods(object))
		}
	}
	if !s.Burst.HasVMStack() {
		return nil
	}
	return s.registerVirtAPI(ctx)
}

func (s installer) systemNodeIsReady(ctx context.Context) error {
	node := &corev1.Node{}
	if err := s.client.Get(ctx, client.ObjectKey{Name: systemNode}, node); err != nil {
		return err
	}
	if !kube.NodeReady(node) || kube.HasTaint(node, corev1.TaintNodeNotReady) {
		return errors.New("node " + systemNode + " is not ready")
	}
	return nil
}

// describePods says how far a Deployment's pods have got, since the sandbox's files go with it.
func (s installer) describePods(deployment client.Object) (description string) {
	var pods corev1.PodList
	_ = s.client.List(s.ctx, &pods, client.InNamespace(deployment.GetNamespace()))
	for _, pod := range pods.Items {
		if strings.HasPrefix(pod.Name, deployment.GetName()) {
			description += fmt.Sprintf("\npod %s is %s on node %q with the address %q; the end of its log:\n%s",
				pod.Name, pod.Status.Phase, pod.Spec.NodeName, ovn.Default.Requested(pod.Annotations),
				process.LogTail(s.logOf(&pod)))
		}
	}
	return description
}

func (s installer) applySetup(ctx context.Context) error {
	// A pool whose node class has no subnets yet would stop the evaluation of all overlays.
	if err := s.createAndAwait(ctx, s.setup.ofKind("EC2NodeClass"), "Ready"); err != nil {
		return err
	}
	if err := s.createOverlays(ctx); err != nil {
		return err
	}
	if s.Burst.HasVMStack() {
		forVMs := s.setup.ofKind("VirtualMachineClusterPreference", "VirtualMachineClusterInstancetype")
		if err := s.create(ctx, forVMs); err != nil {
			return err
		}
	}
	return s.createAndAwait(ctx, s.Burst.pools(s.Setup.Name, s.setup), "Ready")
}

// createOverlays does nothing under a Karpenter that has none. The specs then show what that means.
func (s installer) createOverlays(ctx context.Context) error {
	for _, overlay := range s.setup.ofKind("NodeOverlay") {
		err := s.create(ctx, manifests{overlay.DeepCopy()})
		if !meta.IsNoMatchError(err) && client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}
