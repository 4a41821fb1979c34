package diagnose_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

const readyNode = `apiVersion: v1
kind: Node
metadata: {name: metal-a, creationTimestamp: "2026-02-01T00:00:00Z"}
status: {conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-03-01T08:00:00Z"}]}
---
`

// A state is a dump, and whether it is stuck, coming or well.
type state struct{ name, verdict, quotes, dump string }

func states(tb testing.TB) (all []state) {
	tb.Helper()
	archive, err := txtar.ParseFile("testdata/states.txtar")
	if err != nil {
		tb.Fatal(err)
	}
	times := strings.NewReplacer("OLD", `"2026-03-01T05:00:00Z"`, "NEW", `"2026-03-01T07:59:40Z"`)
	for _, file := range archive.Files {
		first, _, _ := strings.Cut(string(file.Data), "\n")
		all = append(all, state{
			file.Name, strings.Fields(file.Name)[0], strings.TrimPrefix(first, "# "),
			readyNode + times.Replace(string(file.Data)),
		})
	}
	return all
}

func onTheirWay(report finding.Report) (count int) {
	for _, counted := range report.Checked {
		count += counted.OnItsWay
	}
	return count
}

func TestEverySubjectIsWellOnItsWayOrReported(t *testing.T) {
	for _, s := range states(t) {
		t.Run(s.name, func(t *testing.T) {
			g, report := NewWithT(t), diagnoseText(t, s.dump)
			g.Expect(report.Lacks()).To(BeEmpty())
			verdict, id, named := strings.Cut(s.verdict, ":")
			if verdict != "stuck" {
				g.Expect(report.Findings).To(BeEmpty())
				g.Expect(onTheirWay(report) > 0).To(Equal(s.verdict == "coming"))
				return
			}
			printed := text.OneLine(reports.Findings(report, ""), 1<<20)
			if !named {
				id = string(finding.Unknown)
				g.Expect(printed).To(ContainSubstring(" describe "))
			}
			g.Expect(causesOf(report)).To(HaveExactElements(finding.Cause(id)))
			g.Expect(printed).To(ContainSubstring(s.quotes))
		})
	}
}

func TestTheAllClearSaysWhatItChecked(t *testing.T) {
	s := snapshotOf(append(runningVM("a"), metalNode("1Gi"), launcher("b", time.Second))...)
	NewWithT(t).Expect(diagnose.AllClear(s, diagnose.Diagnose(s))).To(
		HaveSuffix("Proven well: 1 VM, 1 VMI, 1 pod, 1 node. Still on their way: 1 pod."))
}

func TestEvidenceThatIsNeededRulesOutTheAllClear(t *testing.T) {
	starting := objects{launcher("b", time.Second)}
	for name, c := range map[string]struct {
		forbidden string
		focus     evidence.Focus
		more      objects
		needed    bool
	}{
		"a tenant whose VMs all run": {forbidden: "nodes"},
		"events, while all VMs run":  {forbidden: "events"},
		"events, while one starts":   {forbidden: "events", more: starting, needed: true},
		"nodes, while a VM starts":   {forbidden: "nodes", more: starting},
		"VMs":                        {forbidden: "virtualmachines", needed: true},
		"pods":                       {forbidden: "pods", needed: true},
		"pods, for one VM that is ready": {forbidden: "pods",
			focus: evidence.Focus{Kind: "VirtualMachine", Name: "a"}},
		"NodeClaims, for a node": {forbidden: "nodeclaims", focus: evidence.Focus{Kind: "Node", Name: "n"},
			needed: true},
		"a kind on which no verdict can rest": {forbidden: "nodeoverlays", more: starting},
	} {
		s := snapshotOf(append(runningVM("a"), c.more...)...)
		s.Focus, s.Gaps = c.focus, []finding.Gap{evidence.Refused(c.forbidden, "forbidden")}
		NewWithT(t).Expect(len(diagnose.Diagnose(s).Lacks()) > 0).To(Equal(c.needed), name)
	}

	const refusal = `Error from server (Forbidden): pods is forbidden: ` +
		`User "a" cannot list resource "pods" in API group ""`
	report := diagnoseText(t, readyNode+refusal)
	NewWithT(t).Expect(report.Findings).To(BeEmpty())
	NewWithT(t).Expect(report.Lacks()).To(HaveExactElements(HaveField("What", "pods")))
	NewWithT(t).Expect(diagnoseText(t, dump(t, pool(), devices())).Lacks()).To(HaveLen(1), "manifests")
}

func TestACollectorsSlowClockDoesNotMakeEverythingYoung(t *testing.T) {
	s := snapshotOf(launcher("a", time.Hour), event("Node", "metal-a", 0, "Starting kubelet."))
	s.TakenAt = now.Add(-4 * time.Hour)
	NewWithT(t).Expect(diagnose.Diagnose(s).Findings).To(HaveLen(1))
}

func TestAControllersErrorsAreOverOnlyIfItIsShownToBeWell(t *testing.T) {
	const log = "==== START logs for container c of pod kubevirt/%s ====\nE0301 07:59:00.000000 1 vm.go:1] the " +
		"moon is full\n"
	handler := runningVM("a")[2].(*corev1.Pod)
	handler.Name, handler.Labels = "virt-handler-q2w4e", nil
	for writer, findings := range map[string]int{handler.Name: 0, "virt-handler-other": 1} {
		NewWithT(t).Expect(diagnoseText(t, dump(t, handler)+fmt.Sprintf(log, writer)).Findings).To(HaveLen(findings),
			writer)
	}
}

func runningVM(name string) objects {
	meta := metav1.ObjectMeta{Name: name, Namespace: "lab", CreationTimestamp: ago(time.Hour)}
	vm, vmi, pod := &virtv1.VirtualMachine{ObjectMeta: meta}, &virtv1.VirtualMachineInstance{ObjectMeta: meta},
		launcher(name, time.Hour)
	vm.Status = virtv1.VirtualMachineStatus{Ready: true, PrintableStatus: virtv1.VirtualMachineStatusRunning}
	vmi.Status.Phase = virtv1.Running
	vmi.Status.Conditions = []virtv1.VirtualMachineInstanceCondition{{Type: virtv1.VirtualMachineInstanceReady,
		Status: corev1.ConditionTrue}}
	pod.Spec.NodeName = "other"
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	return objects{vm, vmi, pod}
}

func seeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "350", "rapid.nofailfile": "true"} {
		NewWithT(t).Expect(flag.Set(name, value)).To(Succeed())
	}
	rapid.Check(t, property)
}

func TestAVMIsWellOnlyOnProof(t *testing.T) {
	word := func(known ...string) *rapid.Generator[string] {
		return rapid.OneOf(rapid.SampledFrom(known), rapid.StringMatching(`([A-Z][a-z]{2,6}){0,3}`))
	}
	seeded(t, func(t *rapid.T) {
		vm := &virtv1.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Name: "a", Namespace: "lab",
			CreationTimestamp: ago(3 * time.Hour)}}
		strategy := rapid.SampledFrom([]virtv1.VirtualMachineRunStrategy{"Always", "Halted", "Manual"}).Draw(t,
			"strategy")
		status := word("Running", "Stopped", "Paused", "Starting", "Stopping", "Provisioning", "Unknown").Draw(t,
			"status")
		vm.Spec.RunStrategy, vm.Status.PrintableStatus = &strategy, virtv1.VirtualMachinePrintableStatus(status)
		proof := status == "Stopped" && strategy != virtv1.RunStrategyAlways
		for _, kind := range rapid.SliceOfNDistinct(word("Ready", "Paused", "Failure"), 0, 4, rapid.ID).Draw(t,
			"conditions") {
			holds, reason := word("True", "False").Draw(t, "holds"),
				word("PausedByUser", "PodNotExists").Draw(t, "reason")
			vm.Status.Conditions = append(vm.Status.Conditions, virtv1.VirtualMachineCondition{
				Type: virtv1.VirtualMachineConditionType(kind), Status: corev1.ConditionStatus(holds), Reason: reason,
				LastTransitionTime: ago(2 * time.Hour),
			})
			proof = proof || (holds == "True" && (kind == "Ready" || (kind == "Paused" && reason == "PausedByUser")))
		}
		report := diagnose.Diagnose(snapshotOf(vm))
		if !proof && (!report.HasErrors() || report.Findings[0].Subject.Name != "a") {
			t.Fatalf("no finding for %+v", vm.Status)
		}
	})
}

func TestUnrelatedHealthyObjectsRemoveNoFinding(t *testing.T) {
	inputs := append(pastes(t), dump(t, windowsOnFullNode()...))
	for _, s := range states(t) {
		inputs = append(inputs, s.dump)
	}
	other := metalNode("1Gi")
	other.Name, other.Labels = "other", nil
	healthy := []string{dump(t, other), dump(t, runningVM("bystander")...),
		dump(t, append(runningVM("onlooker"), other)...)}
	for _, object := range runningVM("far") {
		object.SetNamespace("kube-system")
		healthy = append(healthy, dump(t, object))
	}
	for i, input := range inputs {
		before := causesOf(diagnoseFiles(t, input))
		if len(before) == 0 {
			continue
		}
		for _, added := range [][]string{{healthy[i%len(healthy)]}, healthy} {
			after := causesOf(diagnoseFiles(t, append(slices.Clone(added), input)...))
			if gone := lo.Without(before, after...); len(gone) > 0 {
				t.Errorf("%v is gone, and %v left, of:\n%s", gone, after, input)
			}
		}
	}
}

func diagnoseFiles(t *testing.T, contents ...string) finding.Report {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for i, content := range contents {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
		NewWithT(t).Expect(os.WriteFile(paths[i], []byte(content), 0o600)).To(Succeed())
	}
	snapshot, err := evidence.Read(paths, nil)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return diagnose.Diagnose(snapshot)
}
