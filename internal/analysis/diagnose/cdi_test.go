package diagnose_test

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
)

const vmWithTwoDisks = `
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: db, namespace: lab}
spec:
  runStrategy: Always
  dataVolumeTemplates:
    - {metadata: {name: records}, spec: {source: {http: {url: "https://images.example.com/a"}}, storage: {}}}
    - {metadata: {name: root}, spec: {source: {http: {url: "https://images.invalid/b?sig=hidden"}}, storage: {}}}
  template:
    spec: {volumes: [{name: records, dataVolume: {name: records}}, {name: root, dataVolume: {name: root}}]}
status: {printableStatus: DataVolumeError}
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata: {name: records, namespace: lab}
status: {phase: Succeeded}
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata: {name: root, namespace: lab}
status:
  phase: ImportInProgress
  conditions:
    - {type: Running, status: "False", reason: Error, message: "Unable to connect to http data source: no such host"}
`

func TestOnlyTheUnfilledDiskIsMadeAnewAndOnlyOnceItsURLIsGiven(t *testing.T) {
	g := NewWithT(t)
	s, err := evidence.Read([]string{"-"}, strings.NewReader(vmWithTwoDisks))
	g.Expect(err).NotTo(HaveOccurred())
	found := diagnose.Diagnose(s).Findings
	g.Expect(found).To(HaveExactElements(HaveField("Cause", finding.DiskImportFailed)))
	step, _ := lo.Find(found[0].Remedy.Now, func(step finding.Step) bool { return step.ID == finding.StepRemakeDisk })
	run := func(url string) string {
		script := `kubectl() { printf '%s\n' "$*"; }; NEW_URL=$1; ` + strings.Join(step.Commands, "\n")
		printed, _ := exec.CommandContext(t.Context(), "/bin/sh", "-c", script, "sh", url).Output()
		return string(printed)
	}
	g.Expect(run("")).To(BeEmpty())
	g.Expect(run("https://example.com/b?x=1&y=2")).To(Equal(`-n lab patch virtualmachine/db --type json -p ` +
		`[{"op":"test","path":"/spec/dataVolumeTemplates/1/metadata/name","value":"root"},{"op":"add",` +
		`"path":"/spec/dataVolumeTemplates/1/spec/source/http/url","value":"https://example.com/b?x=1&y=2"}]` +
		"\n-n lab delete datavolume/root --cascade=foreground --wait=false\n"))
}

func TestAnInterimClaimMayLoseItsVolumeOnlyToTheRealOne(t *testing.T) {
	const claims = `
kind: PersistentVolumeClaim
metadata: {name: root, namespace: lab, uid: a1}
spec: {volumeName: pv-1}
status: {phase: Bound}
---
kind: PersistentVolumeClaim
metadata: {name: prime-a1, namespace: lab, uid: b2}
status: {phase: Lost}
spec:
  volumeName: `
	for volume, findings := range map[string]int{"pv-1": 0, "pv-2": 1} {
		s, err := evidence.Read([]string{"-"}, strings.NewReader(claims+volume))
		NewWithT(t).Expect(diagnose.Diagnose(s).Findings, err).To(HaveLen(findings), volume)
	}
}

func TestTheWorkerOfADeletedClaimIsLeftToCDI(t *testing.T) {
	const objects = `
kind: Event
metadata: {name: clock, namespace: lab}
involvedObject: {kind: Node, name: rack-1}
lastTimestamp: "2026-03-01T08:00:00Z"
---
kind: Pod
metadata:
  name: importer-root
  namespace: lab
  ownerReferences: [{kind: PersistentVolumeClaim, name: root, uid: a1, controller: true}]
spec: {nodeName: rack-1}
status:
  phase: Running
  containerStatuses:
  - name: importer
    restartCount: 2
    state: {waiting: {reason: CrashLoopBackOff}}
    lastState: {terminated: {exitCode: 1, finishedAt: "2026-03-01T08:00:00Z"}}
  conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-03-01T08:00:00Z"}]
---
kind: PersistentVolumeClaim
status: {phase: Bound}
metadata:
  name: root
  namespace: lab
  uid: a1
  finalizers: [kubernetes.io/pvc-protection]
  deletionTimestamp: `
	for deleted, findings := range map[string]int{"null": 1, `"2026-03-01T07:59:58Z"`: 0, `"2026-03-01T06:00:00Z"`: 1} {
		NewWithT(t).Expect(diagnoseText(t, objects+deleted).Findings).To(HaveLen(findings), deleted)
	}
}
