package plan_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/analysis/plan"
)

func TestTheAdvisedMemoryIsHalfAsMuchAgainAsEveryMeasuredPeak(t *testing.T) {
	g := NewWithT(t)
	page, err := os.ReadFile("../../../docs/sizing.md")
	g.Expect(string(page), err).To(ContainSubstring("\n| v1."))
	ofVMs := false
	for row := range strings.Lines(string(page)) {
		if strings.HasPrefix(row, "| Karpenter |") {
			ofVMs = strings.Contains(row, "| VMs |")
		}
		if !strings.HasPrefix(row, "| v1.") {
			continue
		}
		var version string
		var nodes, pods, seconds, peak int
		g.Expect(fmt.Sscanf(row, "| %s | %d | %d | %d s | %d MiB", &version, &nodes, &pods, &seconds, &peak)).To(Equal(5))
		burst := plan.Burst{Nodes: nodes, Pods: pods}
		if ofVMs {
			burst = plan.Burst{Nodes: nodes, VMs: pods}
		}
		g.Expect(burst.MemoryMiB()).To(BeNumerically(">=", peak*3/2), row)
	}
}
