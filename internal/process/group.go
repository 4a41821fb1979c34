// Package process runs programs that cannot outlive their parent.
package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// The reaper waits for the end of its input. The kernel closes that pipe however the parent
// ends, even under kill -9, and on macOS too, which has no parent-death signal.
const reaperScript = `read -r _; kill -s KILL -- "-$1" 2>/dev/null
[ -z "$2" ] || rm -rf "$2" || { sleep 1; rm -rf "$2"; }`

// Group is a process group that is killed when it is closed or when this process ends.
// A terminal's Ctrl-C does not reach it, which leaves time to save evidence.
type Group struct {
	// Crowded has the members started with slack.
	Crowded bool

	lifeline *os.File
	anchor   *exec.Cmd // leads the group, so that its id stays ours while members come and go
	reaper   *exec.Cmd
	members  sync.WaitGroup

	mu     sync.Mutex
	closed bool
}

// NewGroup makes a group. Its scratch folder, unless that is empty, is removed with it.
func NewGroup(scratch string) (*Group, error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("making a process group: %w", err)
	}
	defer input.Close()
	group := &Group{lifeline: lifeline, anchor: shell("read -r _", "shakedown-anchor")}
	group.anchor.Stdin = input
	if err = group.anchor.Start(); err == nil {
		group.reaper = shell(reaperScript, "shakedown-reaper", strconv.Itoa(group.anchor.Process.Pid), scratch)
		group.reaper.Stdin = input
		err = group.reaper.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("making a process group: %w", err), lifeline.Close())
	}
	return group, nil
}

func (g *Group) Start(command *exec.Cmd) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errors.New("shutting down")
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.anchor.Process.Pid}
	start := (*exec.Cmd).Start
	if g.Crowded {
		start = StartWithSlack
	}
	if err := start(command); err != nil {
		return nil, err
	}
	process := &Process{command: command, done: make(chan struct{})}
	g.members.Go(func() {
		process.err = command.Wait()
		close(process.done)
	})
	return process, nil
}

// Close kills all members and returns when they and the scratch folder are gone.
func (g *Group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	_ = syscall.Kill(-g.anchor.Process.Pid, syscall.SIGKILL)
	g.members.Wait()
	_ = g.lifeline.Close()
	_ = g.reaper.Wait()
	_ = g.anchor.Wait()
}

type Process struct {
	command *exec.Cmd
	done    chan struct{}
	err     error
}

func (p *Process) Done() <-chan struct{} { return p.done }

func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// PID is the process's id. It may be another's once Done is closed.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// ExitCode is the code that a container runtime would show, once the process has ended.
func (p *Process) ExitCode() (code int, ended bool) {
	select {
	case <-p.done:
	default:
		return 0, false
	}
	if status, ok := p.command.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), true
	}
	return p.command.ProcessState.ExitCode(), true
}

func shell(args ...string) *exec.Cmd {
	command := exec.Command("/bin/sh", append([]string{"-c"}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// Finally runs a command when now is called, or else when this process ends, even under kill -9. Now waits for it.
func Finally(command ...string) (now func(), err error) {
	waiter := shell(append([]string{`read -r _; exec "$@"`, "shakedown-finally"}, command...)...)
	lifeline, err := waiter.StdinPipe()
	return func() { _, _ = lifeline.Close(), waiter.Wait() }, errors.Join(err, waiter.Start())
}
