package signoff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// A column is the runs whose results add up. Without targets in the policy, each target stands alone.
type column struct {
	karpenter, kubeVirt, target string
	setup                       reports.Setup
	runs                        []*reports.Run
}

func columnOf(run *reports.Run) column {
	return column{karpenter: run.Target.Versions["karpenter"], kubeVirt: run.Target.Versions["kubevirt"], setup: run.Setup}
}

// isOf takes an empty version for any.
func (c column) isOf(karpenter, kubeVirt string) bool {
	return sameVersion(cmp.Or(karpenter, c.karpenter), c.karpenter) &&
		sameVersion(cmp.Or(kubeVirt, c.kubeVirt), c.kubeVirt)
}

// nameOf mentions KubeVirt only where it is an axis.
func (d *decision) nameOf(c column) string {
	name := "Karpenter " + cmp.Or(c.karpenter, "unknown")
	if d.KubeVirt != nil || slices.ContainsFunc(d.columns, func(other column) bool {
		return other.runs != nil && c.runs != nil && other.kubeVirt != c.kubeVirt
	}) {
		name += ", KubeVirt " + cmp.Or(c.kubeVirt, "unknown")
	}
	for _, part := range []string{c.target, c.setup.Name} {
		if part != "" {
			name += ", " + part
		}
	}
	return name
}

type decision struct {
	Policy
	catalogue Catalogue
	matrix    *reports.Matrix
	columns   []column
}

// Decide signs off only if every run is whole, every required result is there, and no result at all failed to pass.
func Decide(stored []reports.Stored, policy Policy, catalogue Catalogue, now time.Time) *reports.Matrix {
	catalogue = catalogue.with(policy)
	d := &decision{Policy: policy, catalogue: catalogue, matrix: &reports.Matrix{
		SchemaVersion: reports.SchemaVersion, Decided: now, Scope: []string{}, Refusals: []string{}, Notes: []string{},
		Columns: []string{}, Rows: []reports.Row{}, Runs: []reports.CountedRun{},
	}}
	for _, spec := range catalogue.Specs {
		d.addRow(spec.ID, spec.Title)
	}
	for _, one := range stored {
		d.admit(one)
	}
	d.requirePairs()
	if d.columns == nil {
		d.refuse("No run counts.")
	}
	d.requireShards(stored)
	d.fillCells()
	d.describeScope()
	d.matrix.SignedOff = len(d.matrix.Refusals) == 0
	return text.ScrubAll(d.matrix)
}

// requirePairs adds an empty column for each pair of the policy's versions that has no run.
func (d *decision) requirePairs() {
	if d.Karpenter == nil && d.KubeVirt == nil {
		return
	}
	anyVersion := []string{""}
	for _, karpenter := range lo.CoalesceSliceOrEmpty(d.Karpenter, anyVersion) {
		for _, kubeVirt := range lo.CoalesceSliceOrEmpty(d.KubeVirt, anyVersion) {
			if !slices.ContainsFunc(d.columns, func(c column) bool { return c.isOf(karpenter, kubeVirt) }) {
				d.columns = append(d.columns, column{karpenter: karpenter, kubeVirt: kubeVirt})
			}
		}
	}
}

func sameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

func (d *decision) refuse(reason string) { d.matrix.Refusals = append(d.matrix.Refusals, reason) }

func (d *decision) note(note string) {
	if !slices.Contains(d.matrix.Notes, note) {
		d.matrix.Notes = append(d.matrix.Notes, note)
	}
}

// targetOf counts a run with --target cluster against a sandbox as one in a sandbox.
func targetOf(run *reports.Run) string {
	if run.Target.Name == "cluster" && run.Target.OnStandIns() {
		return "sandbox"
	}
	return run.Target.Name
}

func (d *decision) admit(one reports.Stored) {
	run := one.Run
	if one.Damage != nil {
		d.refuse(fmt.Sprintf("%s: %v.", one.Dir, one.Damage))
		return
	}
	if one.Earlier() && !run.Passed() {
		d.note(one.Dir + " is an earlier run in its folder, and counts until it is removed.")
	}
	if run.Partial {
		d.refuse(strings.TrimSpace(one.Dir + ": the run is partial. " + text.OneLine(run.Error, 200)))
	}
	if d.Targets != nil && !slices.Contains(d.Targets, targetOf(run)) {
		d.leaveOut(one)
		return
	}
	if d.SetupDigest != "" && run.Setup.Digest != d.SetupDigest {
		d.refuse(fmt.Sprintf("%s: its setup %s has the digest %s, which is not the policy's.", one.Dir, run.Setup.Name,
			run.Setup.Digest))
	}
	for _, program := range slices.Sorted(maps.Keys(d.Versions)) {
		if had := run.Target.Versions[program]; !sameVersion(had, d.Versions[program]) {
			d.refuse(fmt.Sprintf("%s: the version of %s was %s, not %s.", one.Dir, program, cmp.Or(had, "not recorded"),
				d.Versions[program]))
		}
	}
	d.matrix.Runs = append(d.matrix.Runs, reports.CountedRun{Dir: one.Dir, Target: run.Target, Setup: run.Setup})
	for _, spec := range run.Specs {
		d.addRow(spec.ID, spec.Title)
	}
	own := columnOf(run)
	if d.Targets == nil {
		own.target = targetOf(run)
	}
	index := slices.IndexFunc(d.columns, func(c column) bool {
		return c.karpenter == own.karpenter && c.kubeVirt == own.kubeVirt && c.target == own.target &&
			c.setup.Digest == own.setup.Digest
	})
	if index < 0 {
		index, d.columns = len(d.columns), append(d.columns, own)
	}
	d.columns[index].runs = append(d.columns[index].runs, run)
}

// leaveOut drops the passes of a run on another target. What did not pass there still stands in the way.
func (d *decision) leaveOut(one reports.Stored) {
	d.note(fmt.Sprintf("The passes of %s were left out, since the target %s does not count.", one.Dir,
		targetOf(one.Run)))
	own, byStatus := columnOf(one.Run), map[reports.Status][]string{}
	for _, spec := range one.Run.Specs {
		cell := d.waive(own, spec.ID, verdictOf(one.Run, spec), spec.Findings)
		byStatus[cell.Status] = append(byStatus[cell.Status], withCause(spec.ID, cell))
	}
	d.refuseBlocking(one.Dir, byStatus)
}

func withCause(id string, cell reports.Cell) string {
	return strings.TrimSuffix(id+" ("+string(cell.Cause)+")", " ()")
}

func (d *decision) refuseBlocking(where string, byStatus map[reports.Status][]string) {
	for _, status := range slices.Sorted(maps.Keys(byStatus)) {
		if specs := byStatus[status]; (reports.Cell{Status: status}).Blocks() {
			d.refuse(fmt.Sprintf("%s: %s %s: %s.", where, text.Count(len(specs), "spec"), status, text.List(specs)))
		}
	}
}

// required is the label filter's specs, or else the targets' default ones, and those that the policy names.
func (d *decision) required(c column) []string {
	ids := d.catalogue.matching(d.LabelFilter)
	if ids == nil {
		var targets []string
		for _, run := range c.runs {
			targets = append(targets, targetOf(run))
		}
		if targets == nil {
			targets = append(slices.Clone(d.Targets), "sandbox")[:1]
		}
		for _, name := range targets {
			ids = append(ids,
				d.catalogue.matching(cmp.Or(d.catalogue.Defaults[name], d.catalogue.Defaults["sandbox"]))...)
		}
	}
	for _, budget := range d.Budgets {
		ids = append(ids, budget.Spec)
	}
	for _, known := range d.scenarios {
		ids = append(ids, known.ID)
	}
	return append(ids, d.Specs...)
}

// addRow gives a spec one row, also if this release does not know it.
func (d *decision) addRow(id, title string) {
	if !slices.ContainsFunc(d.matrix.Rows, func(row reports.Row) bool { return row.Spec == id }) {
		d.matrix.Rows = append(d.matrix.Rows, reports.Row{Spec: id, Title: title})
	}
}

func (d *decision) fillCells() {
	for _, c := range d.columns {
		name, required, byStatus := d.nameOf(c), d.required(c), map[reports.Status][]string{}
		if slices.Contains(d.matrix.Columns, name) {
			name += " (" + c.setup.ShortDigest() + ")"
		}
		d.matrix.Columns = append(d.matrix.Columns, name)
		for i, row := range d.matrix.Rows {
			cell := d.cellOf(c, row.Spec, slices.Contains(required, row.Spec))
			d.matrix.Rows[i].Cells = append(d.matrix.Rows[i].Cells, cell)
			byStatus[cell.Status] = append(byStatus[cell.Status], withCause(row.Spec, cell))
		}
		refusals := len(d.matrix.Refusals)
		d.refuseBlocking(name, byStatus)
		if refusals == len(d.matrix.Refusals) && byStatus[reports.Status(reports.Passed)] == nil {
			d.refuse(name + ": no spec passed.")
		}
	}
	d.matrix.Rows = slices.DeleteFunc(d.matrix.Rows, func(row reports.Row) bool {
		return !slices.ContainsFunc(row.Cells, func(cell reports.Cell) bool {
			return cell.Status != reports.NotRequired
		})
	})
}

func (d *decision) describeScope() {
	var standIns, setups []string
	for _, run := range d.matrix.Runs {
		if standIns = append(standIns, run.Target.StandIns...); run.Setup.Shipped() {
			setups = append(setups, run.Setup.Name)
		}
	}
	distinct := func(names []string) string { return strings.Join(sets.List(sets.New(names...)), ", ") }
	scope := &d.matrix.Scope
	*scope = append(*scope, fmt.Sprintf("It covers %s in %s: %s.", text.Count(len(d.matrix.Rows), "spec"),
		text.Count(len(d.matrix.Runs), "run"), strings.Join(d.matrix.Columns, "; ")))
	if standIns != nil {
		*scope = append(*scope, "Results on stand-ins are rehearsals, and no passes on a real cluster. "+
			"The stand-ins were "+distinct(standIns)+".")
	}
	if setups != nil {
		*scope = append(*scope, "Results for the setup "+distinct(setups)+" are no passes for your own configuration.")
	}
}
