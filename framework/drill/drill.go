// Package drill expects the classifier to name a planted fault, and applies the remedy that it prints.
package drill

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shakedown/shakedown/framework"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/nodepool"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/framework/vm"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/diagnose"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/preflight"
	"github.com/shakedown/shakedown/internal/text"
)

// Stall is what a drill expects to see.
type Stall struct {
	// Workload is the VM or pod that the finding must be about.
	Workload string
	// Budget is target.BudgetNoProgress by default.
	Budget target.Budget
	Cause  finding.Cause
	// Also lists the causes of the other findings that there must be. If it is not nil, there must be no more.
	Also []finding.Cause
	// FromPlainDump is set where only the cloud or a log shows the cause.
	// It is what a plain dump must give once every allowance for youth has run out.
	FromPlainDump finding.Cause
	// Overdue is set where the classifier names the cause only after it has lasted longer than a drill can wait.
	// All three sources are then judged as of a later time. Until then, no other cause may be named.
	Overdue bool
	// Kind is that of a Workload without a namespace, such as a node. The classifier is then asked about it by name.
	Kind string
	// Over reports whether the workload has got going after all. The default is that the VM runs.
	Over func() bool
}

// Expect is ExpectStall for a VM that gets no node.
func Expect(ctx context.Context, f *framework.Framework, machine metav1.Object, cause finding.Cause) finding.Finding {
	return ExpectStall(ctx, f, Stall{Workload: machine.GetName(), Budget: target.BudgetNewNode, Cause: cause})
}

// ExpectStall waits for a workload to stick. It fails unless the classifier puts the cause first
// from the live cluster, from the saved bundle, and from a plain dump alike.
func ExpectStall(ctx context.Context, f *framework.Framework, stall Stall) finding.Finding {
	name := stall.Workload
	if stall.Kind != "" {
		f.State.AskedAbout = evidence.Focus{Kind: stall.Kind, Name: name}
	}
	if stall.Over == nil {
		stall.Over = func() bool { return vm.Running(ctx, f, name) != nil }
	}
	pod := func() *corev1.Pod { return vm.Pod(ctx, f, name) }
	stalled := f.AwaitStart(ctx, cmp.Or(stall.Budget, target.BudgetNoProgress), pod, stall.Over)
	f.Premise(stalled != "", "the planted fault holds "+name+" up")
	expect := func(cause finding.Cause, source string, findings []finding.Finding) {
		if len(findings) == 0 {
			f.Fail(fmt.Sprintf("%s is stuck, but the classifier finds nothing in %s; the cause is %s.", name, source, cause))
		}
		first, named := findings[0], func(s finding.Subject) bool { return s.Name == name }
		if first.Cause != cause || !slices.ContainsFunc(append(first.Affected, first.Subject), named) {
			f.Fail(fmt.Sprintf("From %s the classifier blames %s for %s; the cause is %s, for %s.",
				source, first.Cause, first.Subject, cause, name))
		}
		var others []finding.Cause
		for _, other := range findings[1:] {
			others = append(others, other.Cause)
		}
		if stall.Also != nil && !slices.Equal(others, stall.Also) {
			f.Fail(fmt.Sprintf("From %s the classifier finds %v beside %s; it should find %v.",
				source, others, cause, stall.Also))
		}
	}
	if stall.Overdue {
		judgeLater(ctx, f, stall.Cause)
	}
	expect(stall.Cause, "the cluster", Findings(f))

	bundle, err := evidence.Read([]string{filepath.Join(f.Session.Options.ReportDir, f.State.Result.Evidence)}, nil)
	f.Must(err, "read the saved bundle")
	if stall.Overdue {
		bundle.TakenAt = bundle.TakenAt.Add(diagnose.Allowance)
	}
	expect(stall.Cause, "the saved bundle", diagnose.Diagnose(bundle).Findings)

	dump, err := evidence.Read([]string{"-"}, bytes.NewReader(shell(ctx, f, plainDump(f))))
	f.Must(err, "read kubectl's dump")
	if dump.Focus = f.State.Focus(); stall.FromPlainDump != "" || stall.Overdue {
		dump.TakenAt = time.Now().Add(diagnose.Allowance)
	}
	expect(cmp.Or(stall.FromPlainDump, stall.Cause), "kubectl's dump", diagnose.Diagnose(dump).Findings)
	return Findings(f)[0]
}

// ExpectRefusal is for a fault that shows only in the answer to a command. It fails unless the classifier names the
// cause, and no other, from that answer alone and from the answer beside the spec's VMs. It returns the second finding.
func ExpectRefusal(ctx context.Context, f *framework.Framework, command string, cause finding.Cause) finding.Finding {
	answer := shell(ctx, f, "if {", command, "} 2>&1; then echo 'It was not refused.' >&2; exit 1; fi")
	vms := shell(ctx, f, "kubectl -n "+f.Namespace()+" get virtualmachines,virtualmachineinstances -o yaml")
	var files []string
	for i, content := range [][]byte{answer, vms} {
		files = append(files, filepath.Join(ginkgo.GinkgoT().TempDir(), []string{"answer.txt", "vms.yaml"}[i]))
		f.Must(os.WriteFile(files[i], content, 0o600), "save what kubectl printed")
		pasted, err := evidence.Read(files, nil)
		f.Must(err, "read what kubectl printed")
		f.State.Result.Findings = diagnose.Diagnose(pasted).Findings
		if found := Findings(f); len(found) != 1 || found[0].Cause != cause {
			f.Fail(fmt.Sprintf("The classifier does not find %s alone in: %s", cause, text.OneLine(string(answer), 500)))
		}
	}
	return Findings(f)[0]
}

// judgeLater replaces the spec's findings with those for the same cluster once every allowance has run out.
func judgeLater(ctx context.Context, f *framework.Framework, planted finding.Cause) {
	for _, early := range Findings(f) {
		if early.Cause != planted {
			f.Fail(fmt.Sprintf("At first the classifier blames %s for %s; the cause is %s.",
				early.Cause, early.Subject, planted))
		}
	}
	snapshot := f.Snapshot(ctx)
	snapshot.TakenAt = snapshot.TakenAt.Add(diagnose.Allowance)
	f.State.Result.Findings = diagnose.Diagnose(snapshot).Findings
	f.NotChecked("that the fault lasts until the classifier names it", "the evidence was judged as of 15 minutes later")
}

// plainDump is what an operator without shakedown would save: no logs, Deployments or DaemonSets.
func plainDump(f *framework.Framework) string {
	kinds := "nodes,pods,events,poddisruptionbudgets,persistentvolumes,persistentvolumeclaims"
	for feature, more := range map[framework.Feature]string{
		framework.Karpenter: "nodepools,nodeclaims", framework.NodeOverlays: "nodeoverlays",
		framework.AWS: "ec2nodeclasses", framework.KubeOVN: "subnets.kubeovn.io,ips.kubeovn.io",
		framework.KubeVirt:    "virtualmachines,virtualmachineinstances,virtualmachineinstancemigrations",
		framework.DataVolumes: "datavolumes,volumeattachments",
	} {
		if f.Has(feature) {
			kinds += "," + more
		}
	}
	return "kubectl get " + kinds + " -A -o yaml"
}

// Findings are what the classifier said when the spec first met a stall.
func Findings(f *framework.Framework) []finding.Finding { return f.State.Result.Findings }

// ExpectPredicted fails unless preflight foresees a cause now. It returns those findings.
func ExpectPredicted(ctx context.Context, f *framework.Framework, cause finding.Cause) []finding.Finding {
	report, err := preflight.Check(f.Snapshot(ctx))
	f.Must(err, "run preflight")
	found := slices.DeleteFunc(report.Findings, func(one finding.Finding) bool { return one.Cause != cause })
	if len(found) == 0 {
		f.Fail(fmt.Sprintf("Preflight does not find %s.", cause))
	}
	return found
}

// Remedy runs the commands of one step of a finding's remedy in a shell, exactly as they are printed.
func Remedy(ctx context.Context, f *framework.Framework, found finding.Finding, stepID string) {
	steps := slices.Concat(found.Remedy.Now, found.Remedy.ForGood)
	index := slices.IndexFunc(steps, func(step finding.Step) bool { return step.ID == stepID })
	if index < 0 {
		f.Fail(fmt.Sprintf("The remedy for %s has no step %s.", found.Cause, stepID))
	}
	if drilled := cause.DrilledBy(f.State.Spec.ID); len(drilled) > 0 && !slices.Contains(drilled, found.Cause) {
		f.Fail(fmt.Sprintf("The spec is the drill of %v, but applies the remedy for %s.", drilled, found.Cause))
	}
	step := steps[index]
	framework.RequireNoForeignPods(ctx, f)
	if f.Session.Shared != nil && step.Manifest != "" {
		added, err := evidence.Read([]string{"-"}, strings.NewReader(step.Manifest))
		f.Must(err, "read the remedy's manifest")
		for _, pool := range added.NodePools {
			nodepool.RequireHarmless(ctx, f, pool)
		}
	}
	ginkgo.By("applying the remedy: " + text.Safe(step.Text))
	shell(ctx, f, step.Commands...)
	f.State.Remedied = true
	nodepool.WaitClassesResolved(ctx, f)
}

// ApplyFix applies the files that preflight wrote, all but its alternatives.
func ApplyFix(ctx context.Context, f *framework.Framework, fix preflight.Fix) {
	for _, file := range fix.Files {
		if file.Name == preflight.ProtectionFile {
			shell(ctx, f, file.Content)
		} else if filepath.Ext(file.Name) == ".yaml" {
			ginkgo.By("applying " + text.Safe(file.Name))
			shell(ctx, f, cause.Apply(file.Content))
			f.State.Remedied = true
		}
	}
}

// shell runs commands in which kubectl is the target's, and returns what they print.
func shell(ctx context.Context, f *framework.Framework, commands ...string) []byte {
	const kubectl = `kubectl() { command "$KUBECTL" --cache-dir= --context="$CONTEXT" "$@"; }` + "\n"
	ctx, cancel := context.WithTimeout(ctx, f.Budget(target.BudgetController))
	defer cancel()
	var stderr bytes.Buffer
	sh, on := exec.CommandContext(ctx, "/bin/sh", "-ec", kubectl+strings.Join(commands, "\n")), f.Session.Target
	sh.Env = append(os.Environ(), "KUBECONFIG="+on.Kubeconfig(), "CONTEXT="+on.KubeContext(), "KUBECTL="+on.Kubectl())
	sh.Stderr, sh.WaitDelay = &stderr, time.Second
	output, err := sh.Output()
	if err != nil {
		f.Fail(fmt.Sprintf("`%s` failed (%v): %s",
			text.OneLine(strings.Join(commands, "; "), 200), err, text.OneLine(stderr.String(), 1000)))
	}
	return output
}

// Cure takes a VM through its stall and one step of the remedy, until it runs.
func Cure(ctx context.Context, f *framework.Framework, stall Stall, stepID string) {
	Remedy(ctx, f, ExpectStall(ctx, f, stall), stepID)
	vm.WaitRunning(ctx, f, &metav1.ObjectMeta{Name: stall.Workload})
}
