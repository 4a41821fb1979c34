package process

import (
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// StartWithSlack starts a command whose timers may be late by a few milliseconds, as may those of its children.
// Go's runtime naps for 20 µs at a time, and a hundred such processes on two cores spend a tenth of them on waking.
func StartWithSlack(command *exec.Cmd) error {
	const slack, byDefault = 4 * time.Millisecond, 0
	// A child has the slack of the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // It only saves time.
	defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, byDefault, 0, 0, 0) }()
	return command.Start()
}
