package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/text"
)

// DryRun says all that a run on a real cluster would do.
func (p *Plan) DryRun(specs []session.Spec) string {
	var out strings.Builder
	fmt.Fprintf(&out, "A run on %s would hold the Lease kube-system/shakedown-run. Nothing has been changed.\n",
		p.Cluster.Context)
	for _, pool := range p.preview.Copies {
		fmt.Fprintf(&out, "\nThe copy of NodePool %s differs from it in this, at most:\n%s",
			pool.Source, text.Indent("  ", strings.TrimSpace(pool.Differences)))
	}
	fmt.Fprint(&out, "\n", text.Wrap("", "Each spec has a namespace "+kube.RunPrefix+"RUN-SPEC with a RoleBinding, "+
		"and a ConfigMap for each fault's undo. The smoke specs share theirs, and their pools and nodes. "+
		"This is what each did in a sandbox, whose pools have other names:"))
	for _, spec := range slices.SortedStableFunc(slices.Values(specs), func(a, b session.Spec) int {
		return cmp.Or(a.Smoke, len(smoke)+1) - cmp.Or(b.Smoke, len(smoke)+1)
	}) {
		fmt.Fprintf(&out, "\n%s: %s\n", spec.ID, spec.Title)
		if reason := p.whySkipped(spec); reason != "" {
			out.WriteString(text.Wrap("  skipped: ", reason))
			continue
		}
		out.WriteString(text.Wrap("  makes:   ", strings.Join(spec.Footprint.Objects, ", ")))
		for _, fault := range spec.Footprint.Faults {
			out.WriteString(text.Wrap("  injects: ", fault))
		}
		for _, state := range spec.Changes {
			out.WriteString(text.Wrap("  changes: ", string(state)))
		}
		if spec.Area == session.AreaScenario || IsForWorkloads(spec) {
			out.WriteString("  nodes:   as many as its labs need, within the cap\n")
		} else {
			fmt.Fprintf(&out, "  nodes:   %d\n", spec.Footprint.Nodes)
		}
	}
	out.WriteString(p.describeImages())
	hours, price := p.caps.Time.Hours(), p.preview.HourlyPrice
	fmt.Fprint(&out, "\n", text.Wrap("At most: ", fmt.Sprintf("%s at once, %.3g hours and %.2f dollars, and then the "+
		"time and cost of removing those nodes. The copies start closed, and their limits share the nodes out. "+
		"The dearest type costs %.2f dollars an hour.",
		text.Count(p.caps.Nodes, "node"), hours, min(p.caps.Dollars, float64(p.caps.Nodes)*hours*price), price)))
	return text.Printable(out.String())
}

func (p *Plan) describeImages() string {
	var out strings.Builder
	out.WriteString("\nThe nodes pull these. The configuration's key `images` replaces each:\n")
	for _, image := range p.mirror.List() {
		fmt.Fprintf(&out, "  %-8s %s, for %s\n", image.Key+":", image.Reference, image.Use)
	}
	if p.mirror.DiskSource != "" {
		out.WriteString("Disks are filled from disks.source instead.\n")
	}
	if len(p.logins) > 0 {
		out.WriteString(text.Wrap("", "Each namespace gets Secrets with the login for "+text.List(p.logins)+"."))
	}
	return out.String()
}
