package cluster

import (
	"context"
	"errors"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// failing answers with one error at first, and with another from then on.
type failing struct {
	client.Client
	next, later error
}

func (f *failing) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) (err error) {
	err, f.next = f.next, f.later
	return err
}

func TestALostLeaseNamesTheLastCauseAndNotTheDeadline(t *testing.T) {
	revoked, refused := apierrors.NewUnauthorized("Unauthorized"), &url.Error{Op: "Get", Err: syscall.ECONNREFUSED}
	limited := errors.New("client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline")
	for _, c := range []struct {
		first, later error
		want         string
	}{
		{revoked, limited, "expired or were revoked"},
		{revoked, &url.Error{Op: "Get", Err: context.DeadlineExceeded}, "expired or were revoked"},
		{refused, revoked, "expired or were revoked"},
		{refused, limited, "lost the API server for 20s: " + refused.Error()},
		{revoked, refused, "lost the API server for 20s: " + refused.Error()},
		{limited, limited, "lost the API server for 20s: " + limited.Error()},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &Cluster{ctx: t.Context(), client: &failing{next: c.first, later: c.later}}
			lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("run")}}
			NewWithT(t).Expect(cluster.renew(lease)).To(MatchError(ContainSubstring(c.want)), "%v, then %v", c.first, c.later)
		})
	}
}
