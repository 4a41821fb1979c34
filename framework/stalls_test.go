package framework

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/shakedown/shakedown/framework/finding"
)

func TestAWaitEndsEarlyOnlyWhenOneCauseHeldForOnePodThroughTwoMoreRounds(t *testing.T) {
	const tsc, limit = finding.TSCFrequencyUnavailable, finding.NodePoolLimitReached
	var watch verdictWatch
	for i, round := range []struct {
		pod   types.UID
		cause finding.Cause
		ends  bool
	}{
		{"a", finding.Unknown, false}, {"a", finding.Unknown, false}, {"a", finding.Unknown, false},
		{"a", "", false}, {"a", "", false}, {"a", "", false},
		{"a", limit, false}, {"a", limit, false},
		{"a", tsc, false}, {"a", tsc, false},
		{"b", tsc, false}, {"b", tsc, false}, {"b", tsc, true},
	} {
		if ends := watch.settled(round.pod, i+1, round.cause); ends != round.ends {
			t.Fatalf("round %d: the wait ends = %t", i, ends)
		}
	}
}

func TestARemediedCauseEndsNoWaitWhileKarpenterMayBeBackingOff(t *testing.T) {
	const remedied, other = finding.NodeClassNotReady, finding.NodePoolLimitReached
	synctest.Test(t, func(t *testing.T) {
		watch := verdictWatch{remedied: remedied, lingersUntil: time.Now().Add(longestBackOff)}
		settles := func(cause finding.Cause) bool {
			watch.settled("a", 1, cause)
			watch.settled("a", 2, cause)
			return watch.settled("a", 3, cause)
		}
		if !settles(other) || settles(remedied) {
			t.Error("at first, only another cause may end the wait")
		}
		if <-time.After(longestBackOff); !settles(remedied) {
			t.Error("the remedy has had its time")
		}
	})
}
