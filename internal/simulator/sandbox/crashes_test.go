package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyTheKnownCrashIsExcusedAndOnlyOnce(t *testing.T) {
	const trace = "{}\nfatal error: concurrent map writes\n\ngoroutine 1643 [running]:\n" +
		"internal/runtime/maps.fatal({0x47482cb?, 0x424e34?})\n\truntime/panic.go:1181 +0x18\n" +
		"sigs.k8s.io/karpenter/pkg/state/nodepoolhealth.State.nodePoolNodeRegistration(...)\n"
	g, s, log := NewWithT(t), &Sandbox{Config: &Config{}}, filepath.Join(t.TempDir(), "log")
	g.Expect(os.WriteFile(log, []byte(trace+strings.Replace(trace, "nodepoolhealth", "other", 1)), 0o600)).To(Succeed())
	g.Expect(s.restartsAfter(log, 0)).To(BeTrue())
	g.Expect(s.restartsAfter(log, int64(len(trace)))).To(BeFalse())
	g.Expect(s.TakeRemarks()).To(HaveLen(1))
	g.Expect(s.TakeRemarks()).To(BeEmpty())
}

func TestAKarpenterThatWasThrottledAtItsStartIsStartedAgain(t *testing.T) {
	const gaveUp = "panic: describing instance type zone offerings, operation error EC2: DescribeInstanceTypeOfferings, " +
		"exceeded maximum number of attempts, 3, https response error StatusCode: 503, api error "
	for code, again := range map[string]bool{"RequestLimitExceeded": true, "InternalError": false} {
		log := filepath.Join(t.TempDir(), "log")
		NewWithT(t).Expect(os.WriteFile(log, []byte(gaveUp+code), 0o600)).To(Succeed())
		NewWithT(t).Expect((&Sandbox{}).restartsAfter(log, 0)).To(Equal(again), code)
	}
}
