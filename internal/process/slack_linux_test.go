package process

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyTheCommandThatIsStartedWithSlackHasIt(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	g := NewWithT(t)
	slackOf := func(start func(*exec.Cmd) error) string {
		var output strings.Builder
		command := exec.Command("cat", "/proc/self/timerslack_ns")
		command.Stdout = &output
		g.Expect(start(command)).To(Succeed())
		g.Expect(command.Wait()).To(Succeed())
		return output.String()
	}
	usual := slackOf((*exec.Cmd).Start)
	g.Expect(slackOf(StartWithSlack)).To(Equal("4000000\n"))
	g.Expect(slackOf((*exec.Cmd).Start)).To(Equal(usual))
}
