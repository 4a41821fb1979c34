package process

import (
	"errors"
	"os/exec"
	"syscall"
)

// Finally runs a command when now is called, or else when this process ends, even under kill -9. Now waits for it.
func Finally(command ...string) (now func(), err error) {
	waiter := exec.Command("/bin/sh", append([]string{"-c", `read -r _; exec "$@"`, "shakedown-finally"}, command...)...)
	waiter.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := waiter.StdinPipe()
	return func() { _, _ = lifeline.Close(), waiter.Wait() }, errors.Join(err, waiter.Start())
}
