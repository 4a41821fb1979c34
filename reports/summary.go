package reports

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/text"
)

var headings = map[Verdict]string{Passed: "PASS", Failed: "FAIL", Skipped: "SKIP", Inconclusive: "INCONCLUSIVE",
	Inapplicable: "N/A"}

// Headline is one line about a spec that has ended.
func (s Spec) Headline() string {
	line := fmt.Sprintf("%-4s  %s (%.0fs)", headings[s.Verdict], s.Title, s.Seconds)
	if len(s.Findings) > 0 {
		line += ": " + string(s.Findings[0].Cause)
	}
	return text.Printable(line)
}

// Explain says why a spec did not pass, for someone who has never seen it. Dir is where the reports are.
func (r *Run) Explain(spec Spec, dir string) string {
	spec = text.ScrubAll(spec)
	var out strings.Builder
	heading := fmt.Sprintf("%-4s  ", headings[spec.Verdict])
	out.WriteString(heading + spec.Title + "\n")
	if spec.Reason != "" {
		out.WriteString(text.Indent(strings.Repeat(" ", len(heading)), spec.Reason))
	}
	if spec.Verdict != Failed && spec.Verdict != Inconclusive {
		return text.Printable(out.String())
	}
	if spec.Location != "" {
		out.WriteString(strings.Repeat(" ", len(heading)) + "at " + spec.Location + "\n")
	}
	report := gapsOnce(spec.Findings, nil)
	for _, f := range report.Findings {
		out.WriteString("\n" + describeFinding(f))
	}
	out.WriteString(describeGaps(report.NotChecked))
	return text.Printable(out.String() + "\nReplay:\n" + text.Indent("  ", r.replay(spec, dir)))
}

// flagLabels has the flags that are refused without a spec that has some label.
var flagLabels = map[string]string{"--duration": "soak", "--steps": "soak", "--cycles": "soak", "--replay": "soak",
	"--nodes": "scale", "--pods": "scale", "--vms": "scale", "--launch-time": "real-cloud", "--scenario": "scenario"}

func (r *Run) replay(spec Spec, dir string) string {
	var out strings.Builder
	if spec.Evidence != "" {
		out.WriteString("shakedown diagnose " + text.ShellWord(filepath.Join(dir, spec.Evidence)) +
			"   # no cluster needed\n")
	}
	out.WriteString("shakedown run")
	for _, flag := range r.Flags {
		name, value, hasValue := strings.Cut(flag, "=")
		if label := flagLabels[name]; label != "" && !slices.Contains(spec.Labels, label) {
			continue
		}
		if out.WriteString(" " + name); hasValue {
			out.WriteString(" " + text.ShellWord(value))
		}
	}
	if slices.Contains(spec.Labels, "soak") {
		fmt.Fprintf(&out, " --label-filter soak --seed %d", r.Seed)
	} else if slices.Contains(spec.Labels, "scale") || (r.Target.Name == "cluster" && len(spec.Labels) > 0) {
		out.WriteString(" --label-filter " + text.ShellWord(spec.Labels[0]))
	}
	return out.String() + " --focus " + text.ShellWord("^"+spec.ID+"$")
}

// explainAll gives a reason once, however many specs it kept from running.
func (r *Run) explainAll(dir string) (out string) {
	unpassed := slices.DeleteFunc(slices.Clone(r.Specs), func(spec Spec) bool {
		neverRan := r.Partial && spec.Verdict == Skipped && spec.Seconds == 0
		return spec.Verdict == Passed || neverRan
	})
	for _, same := range groupBy(unpassed, func(spec Spec) string {
		if spec.Verdict == Skipped || spec.Verdict == Inapplicable {
			return string(spec.Verdict) + " " + spec.Reason
		}
		return spec.ID
	}) {
		spec := same[0]
		if len(same) > 1 {
			ids := joinOnce(same, ", ", func(s Spec) string { return s.ID })
			spec.Title = strings.TrimSpace(text.Wrap("      ", text.Count(len(same), "spec")+": "+ids))
		}
		out += "\n" + r.Explain(spec, dir)
	}
	return out
}

// Summary is what the terminal shows at the end of a run.
func (r *Run) Summary(dir string) string {
	r = text.ScrubAll(r)
	var out strings.Builder
	out.WriteString(r.explainAll(dir))
	var versions []string
	for _, program := range slices.Sorted(maps.Keys(r.Target.Versions)) {
		versions = append(versions, program+" "+r.Target.Versions[program])
	}
	out.WriteString("\n" + text.Wrap("Target:    ", r.Target.Name+": "+strings.Join(versions, ", ")))
	if len(r.Target.StandIns) > 0 {
		out.WriteString(text.Wrap("Stand-ins: ", strings.Join(r.Target.StandIns, ", ")))
	}
	fmt.Fprintf(&out, "Setup:     %s, seed %d\n", r.Setup.Name, r.Seed)
	if r.Shard.Of > 0 {
		fmt.Fprintf(&out, "Shard:     %d of %d; `shakedown signoff` joins them\n", r.Shard.Index, r.Shard.Of)
	}
	for _, workload := range r.Workloads {
		fmt.Fprintf(&out, "Workload:  %s\n", workload.Name)
	}
	for _, change := range r.Adaptations() {
		out.WriteString(text.Wrap("Adapted:   ", change))
	}
	type remark struct{ spec, text string }
	var gaps []finding.Gap
	var remarks []remark
	for _, spec := range r.Specs {
		gaps = append(gaps, spec.NotChecked...)
		for _, said := range spec.Remarks {
			remarks = append(remarks, remark{spec.ID, said})
		}
		if figures := spec.burstFigures(); figures != "" {
			out.WriteString(text.Wrap("Measured:  ", spec.ID+": "+figures))
		}
		for _, rate := range spec.StallRates {
			out.WriteString(text.Wrap("Stalls:    ", rate.String()))
		}
	}
	for _, same := range groupBy(remarks, func(one remark) string { return one.text }) {
		specs := joinOnce(same, ", ", func(one remark) string { return one.spec })
		out.WriteString(text.Wrap("Remark:    ", specs+": "+same[0].text))
	}
	for _, gap := range GroupGaps(gaps) {
		out.WriteString(text.Wrap("Unchecked: ", gapLine(gap)))
	}
	fmt.Fprintf(&out, "Report:    %s\nTime:      %s\n", filepath.Join(dir, pageFile),
		time.Duration(r.Seconds)*time.Second)
	if r.Partial {
		out.WriteString("The run is partial.\n")
	}
	return text.Printable(out.String() + "\n" + r.tally() + "\n")
}

func (r *Run) tally() string {
	out := fmt.Sprintf("%d passed, %d failed, %d skipped", r.Count(Passed), r.Count(Failed), r.Count(Skipped))
	for _, verdict := range []Verdict{Inconclusive, Inapplicable} {
		if count := r.Count(verdict); count > 0 {
			out += fmt.Sprintf(", %d %s", count, verdict)
		}
	}
	return out
}
