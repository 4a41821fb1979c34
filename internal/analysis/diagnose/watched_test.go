package diagnose_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/message"
)

func TestAWatchersEventIsNoEvidence(t *testing.T) {
	const said = "Failed to pull image a: ErrImagePull"
	for _, input := range []string{
		"2m  Warning  REASON  pod/a  " + said,
		"kind: Event\nmetadata: {name: e}\ntype: Warning\nreason: REASON\ninvolvedObject: {kind: Pod, name: a}\n" +
			"message: '" + said + "'",
	} {
		for reason, findings := range map[string]int{"Failed": 1, message.ReasonDiagnosis: 0} {
			node := "kind: Node\nmetadata: {name: a}\n---\n"
			s, err := evidence.Read([]string{"-"}, strings.NewReader(node+strings.ReplaceAll(input, "REASON", reason)))
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			NewWithT(t).Expect(diagnose.Diagnose(s).Findings).To(HaveLen(findings), input)
		}
	}
}

func TestARestartIsTimedWithoutTheImportOfItsDisk(t *testing.T) {
	s, err := evidence.Read([]string{"-"}, strings.NewReader(`
kind: DataVolume
metadata: {name: root, namespace: lab, creationTimestamp: "2026-03-01T06:00:00Z"}
status: {phase: Succeeded, conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-03-01T06:10:00Z"}]}
---
kind: VirtualMachineInstance
metadata: {name: a, namespace: lab, creationTimestamp: "2026-03-01T08:00:00Z"}
spec: {volumes: [{name: root, dataVolume: {name: root}}]}
status:
  phase: Running
  phaseTransitionTimestamps: [{phase: Running, phaseTransitionTimestamp: "2026-03-01T08:01:00Z"}]
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-03-01T08:01:30Z"}]
---
kind: VirtualMachineInstance
metadata: {name: b, namespace: lab, creationTimestamp: "2026-03-01T08:00:00Z"}
status: {phase: Scheduling}`))
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	found := diagnose.Examine(s)
	g.Expect(found.TimeStart(s.VMIs[0])).To(Equal(&diagnose.Timing{
		Stages: map[string]time.Duration{"ready": 30 * time.Second}, Whole: new(90 * time.Second),
	}))
	g.Expect(found.TimeStart(s.VMIs[1])).To(BeNil())
}
