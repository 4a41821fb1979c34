package nodepool

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/target"
)

// WaitClassesResolved returns when Karpenter has looked at the spec's node classes as they are now.
// While the cloud throttles it, that takes several rounds, in which it rejects pods for what has been mended.
func WaitClassesResolved(ctx context.Context, f *framework.Framework) {
	for _, name := range f.State.NodeClasses {
		// A cache may not have seen the edit yet.
		f.Must(f.Within(ctx, target.BudgetController, func(ctx context.Context) error {
			return fault.Poll(ctx, func(ctx context.Context) (bool, error) {
				class, err := f.State.Clients().NodeClass(ctx, name)
				return err == nil && slices.ContainsFunc(class.Status.Conditions, func(c metav1.Condition) bool {
					return c.ObservedGeneration == class.Generation
				}), err
			})
		}), "see Karpenter resolve node class "+name)
	}
}
