package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/fault"
	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/reports"
)

// The labels that mean something to a run.
const (
	AreaSoak = "soak"
	// AreaScenario has the owner's scenarios.
	AreaScenario = "scenario"
	// AreaScale's specs are timed, so each runs by itself.
	AreaScale = "scale"
	// KindConformance states a promise about the cluster as its owner configured it.
	KindConformance = "conformance"
	// KindDrill plants a fault. It passes if the failure appears, is named, and yields to the printed remedy.
	KindDrill = "drill"
	// LabelSmoke is on the few specs that run on a real cluster by default.
	LabelSmoke = "smoke"
	// LabelRealCloud is on a burst for which a stand-in must have all instance types, and be as slow as the cloud.
	LabelRealCloud = "real-cloud"
)

// Feature is something that a spec needs from a cluster.
type Feature string

// Spec is what a spec's text and decorators declare.
type Spec struct {
	ID, Title, Area, Kind string
	// Labels leave out those that the next three are read from.
	Labels            []string
	Needs             []Feature
	Changes           []target.SharedState
	RestartsKarpenter bool
	// Smoke is the spec's place among those that share their nodes on a real cluster, from 1. It is 0 for the others.
	Smoke int
	// Footprint is what the spec did in a sandbox.
	Footprint reports.Footprint
	// Takes is about how long it runs in a sandbox.
	Takes time.Duration
	// Digest is that of a scenario.
	Digest string
}

// Result starts the spec's record.
func (s Spec) Result(verdict reports.Verdict, reason string) reports.Spec {
	result := reports.NewSpec(s.ID, s.Title, s.Labels, verdict, reason)
	result.Digest = s.Digest
	return result
}

// State is that of a spec while it runs.
type State struct {
	session          *Session
	RunID, Namespace string
	Spec             Spec
	Result           *reports.Spec
	Recorder         *Recorder
	// Verdict is what the failure that is being raised stands for. Empty means failed.
	Verdict  reports.Verdict
	Remedied bool
	// Injections holds the faults that have not been undone.
	Injections  []*fault.Injection
	unwatch     map[*fault.Injection]context.CancelFunc
	NodeClasses []string
	// OwnPools is set once the spec has made a pool that is no copy of the owner's.
	OwnPools bool
	// LookAt replaces the spec's namespace as the one that the classifier is asked about.
	LookAt string
	// AskedAbout replaces any namespace with one object.
	AskedAbout evidence.Focus
	// Copies counts the labs that the spec has deployed.
	Copies int
	// At is the file and line of a scenario's present step.
	At string
	// ReplaceTarget is set when it would take longer to restore a disposable target than to replace it.
	ReplaceTarget bool
}

// NewState is that of a spec that has done nothing yet.
func (s *Session) NewState(namespace string, spec Spec) *State {
	state := &State{
		session: s, RunID: s.Options.RunID, Namespace: namespace, Spec: spec, Recorder: newRecorder(namespace),
		Result: new(spec.Result(reports.Passed, "")), unwatch: map[*fault.Injection]context.CancelFunc{},
	}
	if spec.Area == AreaScale {
		// A burst's outcomes and series tell of the rest.
		state.Recorder.perLane, state.ReplaceTarget = 50, true
	}
	return state
}

// Labels go on all that the spec makes.
func (s *State) Labels() map[string]string {
	return map[string]string{kube.LabelRun: s.RunID, kube.LabelSpec: s.Namespace}
}

// Own selects what the spec has made.
func (s *State) Own() client.MatchingLabels {
	return client.MatchingLabels{kube.LabelSpec: s.Namespace}
}

// SharesNodes reports whether the spec hands its namespace, pools and nodes on, since a metal node takes long to boot.
func (s *State) SharesNodes() bool { return s.session.Shared != nil && s.Spec.Smoke > 0 }

// Focus is what the classifier is asked about.
func (s *State) Focus() evidence.Focus {
	return cmp.Or(s.AskedAbout, evidence.Focus{Namespace: cmp.Or(s.LookAt, s.Namespace)})
}

// NotChecked notes a gap once.
func (s *State) NotChecked(what, why string) {
	if gap := (finding.Gap{What: what, Why: why}); !slices.Contains(s.Result.NotChecked, gap) {
		s.Result.NotChecked = append(s.Result.NotChecked, gap)
	}
}

// WithPoint adds a point to one of some series.
func WithPoint(all []reports.Series, name string, value float64) []reports.Series {
	index := slices.IndexFunc(all, func(series reports.Series) bool { return series.Name == name })
	if index < 0 {
		index, all = len(all), append(all, reports.Series{Name: name})
	}
	all[index].Points = append(all[index].Points, reports.Point{At: stamp(time.Now()), Value: value})
	return all
}
