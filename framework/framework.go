// Package framework is what a spec calls: decorators, premises, waits and faults. The packages below it have a
// subject each. What cannot do what it says ends the spec.
package framework

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/labels"
	"kubevirt.io/client-go/kubevirt"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/envfuncs"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/session"
)

// Framework is the running spec's view of the cluster.
type Framework struct {
	// Env has the client and the spec's own namespace.
	Env      *envconf.Config
	KubeVirt kubevirt.Interface
	// These two are for shakedown's own packages.
	Session *session.Session
	State   *session.State

	// lastCause is that of the last wait that ended in a stall.
	lastCause finding.Cause
}

var current Framework

// New gives a handle that is filled in before each spec. All are the same, since a process runs one spec at a time.
func New() *Framework { return &current }

// Namespace is the spec's own.
func (f *Framework) Namespace() string { return f.Env.Namespace() }

// In gives a handle for the namespace of one of the spec's labs. Pools, nodes and faults go by the spec's own.
func (f *Framework) In(namespace string) *Framework {
	other := *f
	other.Env = envconf.New().WithClient(f.Session.Klient).WithNamespace(namespace)
	return &other
}

// Open makes the handle's namespace, which goes with the spec.
func Open(ctx context.Context, f *Framework, more map[string]string) {
	labelled := envfuncs.WithLabels(labels.Merge(more, f.State.Labels()))
	_, err := envfuncs.CreateNamespace(f.Namespace(), labelled)(ctx, f.Env)
	f.Must(err, "create the namespace")
	if f.State.Recorder.Made("Namespace", f.Namespace()); f.Session.Shared != nil {
		f.Must(f.Session.Shared.Admit(ctx, f.Namespace()), "get rights in the namespace")
	}
}

// Client asks the API server, and no cache.
func (f *Framework) Client() client.Client { return f.Session.Client }

// Has reports whether the cluster has a feature.
func (f *Framework) Has(feature Feature) bool { return f.Session.Features[feature] }

// The sizes of a soak, and of a burst.
type (
	Parameters = session.Parameters
	Burst      = session.Burst
)

// Parameters are those of the run.
func (f *Framework) Parameters() Parameters { return f.Session.Options.Parameters }

// Create labels an object as the spec's and makes it, in the spec's namespace if its kind has one.
// It gets the owner's images in the place of the fixtures'.
func (f *Framework) Create(ctx context.Context, object client.Object) {
	doing := "create " + object.GetName()
	kind, err := f.Client().GroupVersionKindFor(object)
	namespaced, scopeErr := f.Client().IsObjectNamespaced(object)
	if f.Must(cmp.Or(err, scopeErr), doing); namespaced {
		object.SetNamespace(f.Namespace())
	}
	object.SetLabels(labels.Merge(object.GetLabels(), f.State.Labels()))
	if pool, isPool := object.(*karpv1.NodePool); isPool && f.Session.Shared != nil {
		f.Session.Governor.Enrol(pool)
	}
	f.Must(f.Session.Limits.Mirror().Supply(ctx, f.Client(), object), doing)
	f.Must(f.Env.Client().Resources().Create(ctx, object), doing)
	if f.State.Recorder.Made(kind.Kind, object.GetName()); kind.Kind == "EC2NodeClass" {
		f.State.NodeClasses = append(f.State.NodeClasses, object.GetName())
	}
}

// Delete starts the deletion of an object that the spec made.
func (f *Framework) Delete(ctx context.Context, object client.Object) {
	f.Must(f.Env.Client().Resources().Delete(ctx, object), "delete "+object.GetName())
}

// Measure records a figure of the spec's.
func (f *Framework) Measure(name string, value float64) { f.State.Result.Measurements[name] = value }

// Attach saves a file in the spec's own folder among the reports, and returns its path.
func (f *Framework) Attach(name string, content []byte) string {
	path := filepath.Join(f.Session.Options.ReportDir, f.State.Spec.ID, name)
	f.Must(cmp.Or(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, content, 0o600)), "save "+name)
	return path
}
