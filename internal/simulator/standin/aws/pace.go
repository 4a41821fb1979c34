package aws

import (
	"cmp"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A pace is how EC2 treats one action in a new account.
type pace struct {
	// bucket and refill are those of "Request throttling for the Amazon EC2 API".
	bucket int
	refill rate.Limit
	// latency is an estimate, since AWS publishes none.
	latency time.Duration
}

func (c *Cloud) paceOf(action string, dryRun bool) pace {
	switch {
	case action == "CreateFleet" && !dryRun:
		return pace{50, 5, cmp.Or(c.options.FleetLatency, 3*time.Second)}
	case action == "CreateTags":
		return pace{100, 10, 200 * time.Millisecond}
	case action == "TerminateInstances":
		return pace{100, 5, 500 * time.Millisecond}
	case strings.HasPrefix(action, "Describe"), strings.HasPrefix(action, "Get"):
		return pace{100, 20, 200 * time.Millisecond}
	}
	return pace{50, 5, 500 * time.Millisecond}
}

// keepPace takes a token from the action's bucket, and then as long as EC2 would. It reports whether there was one.
func (c *Cloud) keepPace(action string, dryRun bool) bool {
	if !c.options.RealPace {
		return true
	}
	p := c.paceOf(action, dryRun)
	c.mu.Lock()
	if c.buckets[action] == nil {
		c.buckets[action] = rate.NewLimiter(p.refill, p.bucket)
	}
	admitted := c.buckets[action].Allow()
	c.mu.Unlock()
	if admitted {
		<-time.After(p.latency)
	}
	return admitted
}
