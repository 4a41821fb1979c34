package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A holder gives up before anyone else may take over. client-go's leader election would hide why it lost the Lease.
const (
	leaseName     = "shakedown-run"
	leaseDuration = 30 * time.Second
	renewDeadline = 20 * time.Second
	renewPeriod   = 2 * time.Second
)

// ErrInUse means that a live run or sweep has the Lease.
var ErrInUse = errors.New("the cluster is in use")

func inUseBy(holder string) error { return fmt.Errorf("%w by %s", ErrInUse, holder) }

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// Claim takes the cluster's Lease, and keeps it until Close. One that is there already is watched for its whole
// duration, since the holder's clock may differ from ours. OnWait is told of that.
func (c *Cluster) Claim(ctx context.Context, holder string, onWait func(holder string, longest time.Duration)) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName}}
	own := coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(leaseDuration.Seconds()))}
	err := c.client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
	if err == nil {
		lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		onWait(holderOf(lease), lasts)
		err = c.awaitExpiry(ctx, lease, time.Now().Add(lasts))
	}
	own.RenewTime = new(metav1.NowMicro())
	if lease.Spec = own; apierrors.IsNotFound(err) {
		lease.ResourceVersion, lease.UID = "", ""
		err = c.client.Create(ctx, lease)
	} else if err == nil {
		err = c.client.Update(ctx, lease)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return inUseBy("a run that has just started")
	} else if err != nil {
		return err
	}
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		c.fail(c.renew(lease.DeepCopy()))
	}()
	c.release = func() {
		<-renewing
		ctx, cancel := context.WithTimeout(context.Background(), renewPeriod)
		defer cancel()
		if c.client.Get(ctx, client.ObjectKeyFromObject(lease), lease) == nil && holderOf(lease) == holder {
			_ = c.client.Delete(ctx, lease, client.Preconditions{UID: &lease.UID}) // Or else it lapses.
		}
	}
	return nil
}

func (c *Cluster) awaitExpiry(ctx context.Context, seen *coordinationv1.Lease, end time.Time) error {
	return wait.PollUntilContextCancel(ctx, renewPeriod/4, true, func(ctx context.Context) (bool, error) {
		var now coordinationv1.Lease
		if err := c.client.Get(ctx, client.ObjectKeyFromObject(seen), &now); err != nil {
			return false, err
		}
		if now.ResourceVersion != seen.ResourceVersion {
			return false, inUseBy(holderOf(&now))
		}
		return time.Now().After(end), nil
	})
}

// renew returns why it could not go on.
func (c *Cluster) renew(lease *coordinationv1.Lease) error {
	holder, renewed := *lease.Spec.HolderIdentity, time.Now()
	var last error
	return wait.PollUntilContextCancel(c.ctx, renewPeriod, false, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithDeadline(ctx, renewed.Add(renewDeadline))
		defer cancel()
		began := time.Now()
		// An update whose reply was lost has changed the version.
		err := c.client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
		if apierrors.IsNotFound(err) || (err == nil && holderOf(lease) != holder) {
			return false, errors.New("someone has taken the run's Lease away")
		} else if err == nil {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			err = c.client.Update(ctx, lease)
		}
		if err == nil {
			renewed, last = began, nil
		} else if last == nil || saysWhy(err) {
			last = err
		}
		switch {
		case time.Since(renewed) < renewDeadline:
			return false, nil
		case apierrors.IsUnauthorized(last):
			return false, fmt.Errorf("the credentials for the cluster have expired or were revoked: %w", last)
		}
		return false, fmt.Errorf("lost the API server for %s: %w", renewDeadline, last)
	})
}

// saysWhy is false for an attempt that only ran out of time, as the last one does. The client's rate limiter
// gives up even before the deadline.
func saysWhy(err error) bool {
	var answer apierrors.APIStatus
	var unreached *url.Error
	return errors.As(err, &answer) || (errors.As(err, &unreached) && !unreached.Timeout())
}
