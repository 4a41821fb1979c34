package runner_test

import (
	"encoding/json"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/reports"
	_ "github.com/shakedown/shakedown/suites"
)

func TestEverySpecThatHasAFootprintKeepsItsID(t *testing.T) {
	g := NewWithT(t)
	content, err := os.ReadFile("footprints.json")
	var footprints map[string]reports.Footprint
	g.Expect(json.Unmarshal(content, &footprints), err).To(Succeed())
	g.Expect(footprints).NotTo(BeEmpty())
	for id := range footprints {
		g.Expect(runner.Specs()).To(ContainElement(HaveField("ID", id)), id)
	}
}

func TestEverySpecOfTheDefaultRunHasARecordedTime(t *testing.T) {
	g := NewWithT(t)
	content, err := os.ReadFile("seconds.json")
	var seconds map[string]int
	g.Expect(json.Unmarshal(content, &seconds), err).To(Succeed())
	specs, err := new(runner.Options).Select(runner.DefaultFilter, "")
	g.Expect(specs, err).To(HaveEach(HaveField("ID", BeKeyOf(seconds))), "see Adding a spec in docs/architecture.md")
}

func TestSpecsAreSelectedByLabelIDAndTitle(t *testing.T) {
	g := NewWithT(t)
	var options runner.Options
	g.Expect(options.Select("scale", "^burst$")).
		To(HaveExactElements(HaveField("Labels", []string{"scale", "conformance"})))
	g.Expect(options.Select("lifecycle", "^A Linux VM restarts$")).To(HaveExactElements(HaveField("ID", "linux-restart")))
	g.Expect(options.Select("smoke", "")).To(And(HaveLen(8), HaveEach(HaveField("Smoke", BeNumerically(">", 0)))))
	g.Expect(options.Select("controller", "")).NotTo(ContainElement(HaveField("ID", "karpenter-upgrade")))
	g.Expect(options.Select("controller", "")).NotTo(ContainElement(HaveField("ID", "kubevirt-upgrade")))
	options.UpgradeKubeVirtFrom = "v1.6"
	g.Expect(options.Select(runner.DefaultFilter, "")).To(HaveExactElements(HaveField("ID", "kubevirt-upgrade")))
	options.UpgradeFrom, options.UpgradeKubeVirtFrom = "v1.8.2", ""
	g.Expect(options.Select(runner.DefaultFilter, "")).To(HaveExactElements(HaveField("ID", "karpenter-upgrade")))
}
