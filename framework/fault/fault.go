// Package fault breaks things through the AWS SDK and the Kubernetes API, with the same calls on every target.
// A fault checks that it can run, has its undo recorded, is injected, and proves that it landed.
package fault

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	"github.com/aws/smithy-go"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/kube/images"
)

// Clients are what faults act through.
type Clients struct {
	Kube client.Client
	// Cloud is nil without access to AWS.
	Cloud *target.Cloud
	// Evicter is set on a cloud that takes spot machines back without FIS.
	Evicter target.Evicter
	// Namespace and Labels go on the objects that a fault makes.
	Namespace string
	Labels    map[string]string
	// Images is where the owner has those of a fault's pods.
	Images images.Mirror
}

func (c Clients) ec2() *ec2.Client { return ec2.NewFromConfig(c.Cloud.Config) }
func (c Clients) fis() *fis.Client { return fis.NewFromConfig(c.Cloud.Config) }

// Fault is one way to break something.
type Fault struct {
	Name string
	// Nodes are those that it is aimed at.
	Nodes []*corev1.Node
	// Changes is set when it also hits what is not the run's. A spec must declare just that.
	Changes target.SharedState

	inCloud bool
	// lab is the namespace in which it acts, if that is not the spec's own.
	lab string
	// byEviction, if set, takes the fault's place where there is an Evicter.
	byEviction *Fault
	undo       Undo
	// check may be nil.
	check, inject step
	landed        proof
}

// In aims a fault at the namespace of one of the spec's labs.
func (f Fault) In(namespace string) Fault {
	f.lab = namespace
	return f
}

type (
	step  func(context.Context, *Injection) error
	proof func(context.Context, *Injection) (bool, error)
)

// Injection is one use of a fault.
type Injection struct {
	Fault
	Clients
	// ID tags whatever the fault makes, so that its undo can be written before any of that exists.
	ID string

	experiment *string
	// lasting is set when the experiment is meant to run until the undo.
	lasting bool
}

// Prepare checks that a fault can run, and records its undo in the cluster. It breaks nothing.
func Prepare(ctx context.Context, c Clients, fault Fault) (*Injection, error) {
	if fault.byEviction != nil && c.Evicter != nil {
		fault = *fault.byEviction
	}
	in := &Injection{Fault: fault, Clients: c, ID: uuid.NewString()}
	in.Namespace = cmp.Or(fault.lab, c.Namespace)
	in.undo.Version, in.undo.ID = undoVersion, in.ID
	if fault.inCloud && c.Cloud == nil {
		return nil, errors.New("it needs access to AWS")
	}
	if fault.inject != nil {
		if err := c.Cloud.CheckSafetyLever(ctx); err != nil {
			return nil, err
		}
	}
	if fault.check != nil {
		if err := fault.check(ctx, in); err != nil {
			return nil, err
		}
	}
	return in, in.undo.record(ctx, c)
}

// Inject breaks things.
func (in *Injection) Inject(ctx context.Context) error { return in.inject(ctx, in) }

// AwaitLanding returns when the fault's effect can be seen.
func (in *Injection) AwaitLanding(ctx context.Context) error {
	return Poll(ctx, func(ctx context.Context) (bool, error) {
		if err := in.Held(ctx); err != nil {
			return false, err
		}
		return in.landed(ctx, in)
	})
}

// Undo is what reverts the injection.
func (in *Injection) Undo() Undo { return in.undo }

// Poll waits for a condition in the cloud, which has no watches. It asks less often as time passes.
func Poll(ctx context.Context, holds func(context.Context) (bool, error)) error {
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 1.2, Steps: math.MaxInt, Cap: 5 * time.Second}
	err := backoff.DelayFunc().Until(ctx, true, true, holds)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func errorCode(err error) string {
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		return failure.ErrorCode()
	}
	return ""
}

func ignoreCode(err error, code string) error {
	if errorCode(err) == code {
		return nil
	}
	return err
}
