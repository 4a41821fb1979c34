package runner

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
)

// A Crew is how many workers a run starts, and how many of those it keeps however slow the machine proves.
type Crew struct{ Most, Least int }

// keptPerCore is how many workers even a slow core can serve.
const keptPerCore = 5

// DefaultCrew exceeds the cores, since specs mostly wait on upstream's timers.
func (o *Options) DefaultCrew(specs []session.Spec) Crew {
	if o.hasOneCluster() {
		return Crew{1, 1}
	}
	work := lo.SumBy(specs, func(spec session.Spec) time.Duration { return spec.Takes })
	crew := crewFor(work, o.Target == sandbox.KindName, cores, workersInMemory())
	if !foreseeable(specs) {
		crew.Most = crew.Least // Nothing would tell that they are too many.
	}
	return crew
}

func crewFor(work time.Duration, onKind bool, cores, room int) Crew {
	const most, longRun = 20, 2 * time.Hour
	perCore := Crew{4, 4}
	if onKind {
		// A kind node also runs a kubelet and containerd; more starve each other.
		perCore = Crew{2, 2}
	} else if work > longRun {
		// Nine keep a fast core busy, which only a long run repays in memory and starts.
		perCore = Crew{9, keptPerCore}
	}
	fit := func(each int) int { return max(1, min(each*cores, most, room)) }
	return Crew{fit(perCore.Most), fit(perCore.Least)}
}

func workersInMemory() int {
	const kibEach, blindly = 1200 << 10, 6
	var total, free, available uint64
	memory, _ := os.ReadFile("/proc/meminfo")
	const format = "MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB"
	if _, err := fmt.Sscanf(string(memory), format, &total, &free, &available); err != nil {
		return blindly
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		available = min(available, limit>>10)
	}
	return int(available / kibEach)
}

// at is how many workers to keep while specs take so many times their recorded time.
// Once the cores are swamped, more of them gain nothing and put the controllers' timeouts at risk.
func (c Crew) at(pace float64) int {
	const tolerated = 1.15
	return max(c.Least, int(math.Ceil(float64(c.Most)*min(1, tolerated/pace))))
}
