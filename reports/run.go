// Package reports holds the record of a run, and renders it and findings for people and machines.
package reports

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/finding"
)

// SchemaVersion is the version of run.json. Fields may be added without changing it.
const SchemaVersion = 1

// Run is the content of run.json.
type Run struct {
	SchemaVersion int       `json:"schemaVersion"`
	ID            string    `json:"id"`
	Started       time.Time `json:"started"`
	Seconds       float64   `json:"seconds"`
	Seed          int64     `json:"seed"`
	Filter        string    `json:"filter"`
	Focus         string    `json:"focus,omitempty"`
	Shard         Shard     `json:"shard,omitzero"`
	// Partial is set when the run ended before all selected specs had. Error then says why.
	Partial bool   `json:"partial"`
	Error   string `json:"error,omitempty"`
	Setup   Setup  `json:"setup"`
	Target  Target `json:"target"`
	Specs   []Spec `json:"specs"`
	// Workloads are the owner's labs that --workload named.
	Workloads []Workload `json:"workloads,omitempty"`
	// Flags are those of `shakedown run` that repeat this run's conditions.
	Flags []string `json:"flags,omitempty"`
}

// Shard says which part of the selected specs a run had. The zero value is all of them.
type Shard struct {
	// Index counts from 1.
	Index int `json:"index"`
	Of    int `json:"of"`
	// Division is equal for shards that add up to one run.
	Division string `json:"division"`
}

// Setup identifies the configuration under test.
type Setup struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Adapted lists what had to change for the setup to load into the target.
	Adapted []string `json:"adapted,omitempty"`
}

// Workload identifies a lab.
type Workload struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Adaptations lists once what had to change, in the setup and in labs.
func (r *Run) Adaptations() []string {
	all := slices.Clone(r.Setup.Adapted)
	for _, spec := range r.Specs {
		all = append(all, spec.Adapted...)
	}
	return lo.Uniq(all)
}

// Target says what the specs ran on.
type Target struct {
	Name     string            `json:"name"`
	Cluster  string            `json:"cluster"`
	Versions map[string]string `json:"versions"`
	StandIns []string          `json:"standIns"`
}

// Verdict is how a spec ended. Only Passed is a pass.
type Verdict string

// The verdicts.
const (
	Passed Verdict = "passed"
	Failed Verdict = "failed"
	// Skipped means that a need is missing, or that the run ended first.
	Skipped Verdict = "skipped"
	// Inconclusive means that the premise did not hold, or the fault did not land.
	Inconclusive Verdict = "inconclusive"
	// Inapplicable means that the setup makes the spec meaningless. It does not affect the exit code.
	Inapplicable Verdict = "inapplicable"
)

// Spec is the result of one spec.
type Spec struct {
	ID      string   `json:"id"`
	Title   string   `json:"title"`
	Labels  []string `json:"labels"`
	Verdict Verdict  `json:"verdict"`
	Reason  string   `json:"reason,omitempty"`
	// Digest covers a scenario's steps, and the labs that they name.
	Digest string `json:"digest,omitempty"`
	// Adapted lists what had to change for copies of the owner's labs to run.
	Adapted []string `json:"adapted,omitempty"`
	// Location is the file and line at which the spec failed.
	Location string  `json:"location,omitempty"`
	Seconds  float64 `json:"seconds"`
	// Findings of a drill are what the classifier said before the remedy.
	Findings []finding.Finding `json:"findings"`
	// Evidence is the folder of the spec's bundle, relative to run.json.
	Evidence     string             `json:"evidence,omitempty"`
	Outcomes     []Outcome          `json:"outcomes"`
	Timeline     []Moment           `json:"timeline"`
	Measurements map[string]float64 `json:"measurements"`
	Series       []Series           `json:"series"`
	// NotChecked lists the parts of the spec's promise that this target cannot show.
	NotChecked []finding.Gap `json:"notChecked,omitempty"`
	// Remarks are what happened around the spec without deciding its verdict.
	Remarks    []string    `json:"remarks,omitempty"`
	StallRates []StallRate `json:"stallRates,omitempty"`
	Footprint  Footprint   `json:"footprint,omitzero"`
}

// Footprint is what a spec did to its cluster. The lists name each thing once, and a long spec's are cut.
type Footprint struct {
	// Objects are those that it made, as in "Pod web". Names lack the spec's prefix.
	Objects []string `json:"objects,omitempty"`
	Faults  []string `json:"faults,omitempty"`
	// Nodes is the most that it had at once.
	Nodes int `json:"nodes,omitempty"`
}

// NewSpec makes a result whose lists are never null.
func NewSpec(id, title string, labels []string, verdict Verdict, reason string) Spec {
	return Spec{
		ID: id, Title: title, Labels: labels, Verdict: verdict, Reason: reason,
		Findings: []finding.Finding{}, Outcomes: []Outcome{}, Timeline: []Moment{}, Measurements: map[string]float64{},
		Series: []Series{},
	}
}

// Outcome is how one start of a workload was scheduled. A phase that it did not go through is absent.
type Outcome struct {
	Workload finding.Subject `json:"workload"`
	Pod      string          `json:"pod"`
	Node     string          `json:"node,omitempty"`
	// LaunchedForIt is set when the node's NodeClaim was made while this pod waited.
	LaunchedForIt bool      `json:"launchedForIt"`
	Created       time.Time `json:"created"`
	Nominated     time.Time `json:"nominated,omitzero"`
	Launched      time.Time `json:"launched,omitzero"`
	Registered    time.Time `json:"registered,omitzero"`
	Initialized   time.Time `json:"initialized,omitzero"`
	Bound         time.Time `json:"bound,omitzero"`
	Running       time.Time `json:"running,omitzero"`
}

// Lane groups a timeline's moments.
type Lane string

// The lanes.
const (
	LaneStep      Lane = "step"
	LaneVM        Lane = "vm"
	LanePod       Lane = "pod"
	LaneNodeClaim Lane = "nodeclaim"
	LaneNode      Lane = "node"
	LaneFault     Lane = "fault"
)

// Moment is a step of a spec, or a change of an object.
type Moment struct {
	At     time.Time `json:"at"`
	Lane   Lane      `json:"lane"`
	Object string    `json:"object,omitempty"`
	What   string    `json:"what"`
}

// Series is a measurement over time.
type Series struct {
	Name   string  `json:"name"`
	Points []Point `json:"points"`
}

// Point is one sample of a series.
type Point struct {
	At    time.Time `json:"at"`
	Value float64   `json:"value"`
}

// Count is how many specs have a verdict.
func (r *Run) Count(verdict Verdict) (count int) {
	for _, spec := range r.Specs {
		if spec.Verdict == verdict {
			count++
		}
	}
	return count
}

// Passed reports whether the run is whole, some spec passed, and all that apply did.
func (r *Run) Passed() bool {
	return !r.Partial && r.Count(Passed) > 0 && r.Count(Passed)+r.Count(Inapplicable) == len(r.Specs)
}
