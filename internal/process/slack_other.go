//go:build !linux

package process

import "os/exec"

// StartWithSlack only starts the command: other systems coalesce timers by themselves, or not at all.
func StartWithSlack(command *exec.Cmd) error { return command.Start() }
