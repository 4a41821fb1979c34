package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/shakedown/shakedown/internal/process"
	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// A component is one running upstream program.
type component struct {
	program upstream.Program
	// path replaces the program's usual one.
	path string
	// name is what the program is told that it is called, if that matters to it.
	name string
	log  string
	args []string
	env  []string
	// wildcardPorts are those that it would bind on every interface.
	wildcardPorts []int
	// expectedToEnd is asked when the process ends. If it is nil or says no, the sandbox fails.
	expectedToEnd func(exitCode int) bool
}

func (s *Sandbox) start(c component) (*process.Process, error) {
	c.log = cmp.Or(c.log, s.path("logs", string(c.program)+".log"))
	log, err := os.OpenFile(c.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(cmp.Or(c.path, s.Programs.Paths[c.program]), c.args...)
	command.Args[0] = cmp.Or(c.name, command.Args[0])
	if s.Burst.yields(c.program) {
		command = exec.Command("nice", append([]string{"-n", "15", command.Path}, c.args...)...)
	}
	command.Dir, command.Stdout, command.Stderr = s.dir, log, log
	// Nothing is inherited, so the user's cloud credentials and proxies stay out.
	command.Env = append([]string{"HOME=" + s.dir, "TMPDIR=" + s.path("tmp")}, c.env...)
	command.Env = append(command.Env, "GOGC="+strconv.Itoa(collectorPercent(c.program, s.group.Crowded, s.ShortOfCPU)),
		"GOMAXPROCS="+strconv.Itoa(runtime.GOMAXPROCS(0)))
	var running *process.Process
	if c.wildcardPorts == nil {
		running, err = s.group.Start(command)
	} else {
		running, err = s.group.StartOnLoopback(command, c.wildcardPorts, func(why error) {
			s.exposure.Store(new("Karpenter's metrics and health ports listen on every interface: " + why.Error() + "."))
		})
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.program, err)
	}
	s.usageLog.add(c.program, running)
	go func() {
		<-running.Done()
		if code, _ := running.ExitCode(); c.expectedToEnd == nil || !c.expectedToEnd(code) {
			s.fail(fmt.Errorf("sandbox: %s ended with exit code %d; the end of its log:\n%s", c.program, code,
				process.LogTail(c.log)))
		}
	}()
	return running, nil
}

// probe polls a condition that cannot be watched, such as a port that opens.
func probe(ctx context.Context, holds func(context.Context) error) error {
	var last error
	if wait.PollUntilContextCancel(ctx, 40*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		last = holds(ctx)
		return last == nil, nil
	}) != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), last)
	}
	return nil
}

func answersOK(client *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", url, response.Status)
		}
		return nil
	}
}
