package runner

import (
	"time"

	"github.com/shakedown/shakedown/internal/session"
)

// A forecast says how long a run has left, from how its specs have kept to their recorded times.
type forecast struct {
	workers int
	// left has the recorded time of each spec that has not ended, and began the start of those that run.
	left  map[string]time.Duration
	began map[string]time.Time
	// recorded and actual add up the specs that have ended.
	recorded, actual time.Duration
}

// foreseeable is false with a soak or a burst, whose time depends on its flags.
func foreseeable(specs []session.Spec) bool {
	return !hasArea(specs, session.AreaScale) && !hasArea(specs, session.AreaSoak)
}

func newForecast(specs []session.Spec, workers int) *forecast {
	f := &forecast{workers: workers, left: map[string]time.Duration{}, began: map[string]time.Time{}}
	for _, spec := range specs {
		f.left[spec.ID] = spec.Takes
	}
	return f
}

func (f *forecast) begin(id string, now time.Time) { f.began[id] = now }

func (f *forecast) end(id string, now time.Time) {
	f.recorded, f.actual = f.recorded+f.left[id], f.actual+now.Sub(f.began[id])
	delete(f.left, id)
}

// pace is how many times their recorded time the specs take.
func (f *forecast) pace() float64 {
	// The first specs to end say little.
	const trusted = 5 * time.Minute
	return float64(f.actual+trusted) / float64(f.recorded+trusted)
}

// timeLeft is the work that remains for each worker, or else the longest spec's.
func (f *forecast) timeLeft(now time.Time) time.Duration {
	pace := f.pace()
	var sum, longest time.Duration
	for id, takes := range f.left {
		rest := time.Duration(float64(takes) * pace)
		if began, runs := f.began[id]; runs {
			rest = max(0, rest-now.Sub(began))
		}
		sum, longest = sum+rest, max(longest, rest)
	}
	return max(longest, sum/time.Duration(f.workers))
}
