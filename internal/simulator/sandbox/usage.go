package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

const bytesPerMiB = 1 << 20

// A usageLog keeps the last reading of every process, so that a program's figures outlive its restarts.
type usageLog struct {
	mu      sync.Mutex
	records []*usageRecord
}

type usageRecord struct {
	program upstream.Program
	process *process.Process
	last    target.Usage
}

func (l *usageLog) add(program upstream.Program, running *process.Process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, &usageRecord{program: program, process: running})
}

// readUsage also returns the memory that the kernel could not drop, which is what a container's limit comes down to.
func readUsage(pid int) (usage target.Usage, anonymousBytes int64, err error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return usage, 0, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	usage = target.Usage{
		CPUSeconds: stat.CPUTime(), ResidentMiB: float64(status.VmRSS) / bytesPerMiB,
		PeakMiB: float64(status.VmHWM) / bytesPerMiB,
	}
	return usage, int64(status.RssAnon), errors.Join(statErr, statusErr)
}

// Usage needs Linux.
func (s *Sandbox) Usage() map[string]target.Usage {
	own, _, err := readUsage(os.Getpid())
	if err != nil {
		return nil
	}
	own.Suite = true
	all := map[string]target.Usage{"shakedown": own}
	s.usageLog.mu.Lock()
	defer s.usageLog.mu.Unlock()
	for _, a := range s.usageLog.records {
		a.last.ResidentMiB = 0
		if _, ended := a.process.ExitCode(); !ended {
			if now, _, err := readUsage(a.process.PID()); err == nil && now.PeakMiB > 0 {
				a.last = now
			}
		}
		sum := all[string(a.program)]
		all[string(a.program)] = target.Usage{
			CPUSeconds: sum.CPUSeconds + a.last.CPUSeconds, ResidentMiB: sum.ResidentMiB + a.last.ResidentMiB,
			PeakMiB: max(sum.PeakMiB, a.last.PeakMiB),
		}
	}
	return all
}

// MetricsURL replaces the API server's proxy, which refuses a pod's loopback address.
func (s *Sandbox) MetricsURL(pod types.UID) string {
	s.runtime.mu.Lock()
	defer s.runtime.mu.Unlock()
	if c := s.runtime.containers[pod]; c != nil && c.metricsPort != 0 {
		return "http://" + process.Loopback(c.metricsPort)
	}
	return ""
}

// enforceLimit kills a container that outgrows its limit. Without root there is no cgroup to do that, so it polls.
func (s *Sandbox) enforceLimit(alive context.Context, c *container, limit *resource.Quantity) {
	exceeded := func(context.Context) (bool, error) {
		_, used, _ := readUsage(c.process.PID())
		return used > limit.Value(), nil
	}
	if limit.IsZero() || wait.PollUntilContextCancel(alive, 20*time.Millisecond, true, exceeded) != nil {
		return
	}
	if !s.started.Load() {
		s.fail(fmt.Errorf("sandbox: Karpenter needs more than --karpenter-memory %s just to start", limit))
	}
	s.Usage() // Its peak goes with it.
	c.outOfMemory.Store(true)
	c.process.Signal(syscall.SIGKILL)
}
