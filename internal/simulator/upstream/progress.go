package upstream

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shakedown/shakedown/internal/text"
)

// buildTimes shares out what a build from empty caches takes on two cores. The shares are rough: the first program
// to need a package pays for it.
var buildTimes = map[Program]time.Duration{
	Etcd: 75 * time.Second, APIServer: 280 * time.Second, ControllerManager: 90 * time.Second,
	Scheduler: 15 * time.Second, Kubectl: 35 * time.Second, Karpenter: 260 * time.Second,
	VirtAPI: 80 * time.Second, VirtController: 25 * time.Second,
}

// A buildForecast says how long the builds have left, by the pace of those that have ended.
type buildForecast struct {
	mu    sync.Mutex
	began time.Time
	left  map[Program]time.Duration
	done  time.Duration
}

func (f *buildForecast) expect(program Program) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left == nil {
		f.left, f.began = map[Program]time.Duration{}, time.Now()
	}
	f.left[program] = buildTimes[program]
}

func (f *buildForecast) end(program Program) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.done += f.left[program]
	delete(f.left, program)
}

// timeLeft takes builds that are ahead of the clock for a fast machine, or a warm cache of Go's. Those that are
// behind may just be running side by side. It is empty once the estimate has run out.
func (f *buildForecast) timeLeft() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	whole, spent := f.done, time.Since(f.began)
	for _, takes := range f.left {
		whole += takes
	}
	if f.done > spent {
		whole = time.Duration(float64(whole) * float64(spent) / float64(f.done))
	}
	if minutes := int((whole - spent).Round(time.Minute).Minutes()); len(f.left) > 0 && minutes > 0 {
		return "; about " + text.Count(minutes, "minute") + " of building left"
	}
	return ""
}

// report announces a long step, and repeats that it is alive until stop is called.
func (c *cache) report(ctx context.Context, doing string) (stop func()) {
	c.logLine(doing + "; later runs use the cache")
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		start, ticks := time.Now(), time.Tick(30*time.Second)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				line := fmt.Sprintf("  still %s, %s so far", doing, time.Since(start).Round(time.Second))
				if strings.HasPrefix(doing, "building") {
					line += c.forecast.timeLeft()
				}
				c.logLine(line)
			}
		}
	}()
	return func() { cancel(); <-stopped }
}
