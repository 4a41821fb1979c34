// Package diagnose names the root cause of whatever is stuck in a Snapshot. It does no I/O.
package diagnose

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/analysis/message"
)

// Allowance is the longest for which a subject that makes no progress is called on its way.
const Allowance = 15 * time.Minute

// Diagnose reports one finding for each independent fault, the most important first, and counts what it has judged.
func Diagnose(snapshot *evidence.Snapshot) finding.Report { return Examine(snapshot).Report }

// Examination is a report, and what it takes to follow a cluster from one report to the next.
type Examination struct {
	Report finding.Report
	// Faults has the findings that are errors. Unlike the report, they have not been scrubbed.
	Faults  []Fault
	cluster *cluster
}

// Fault is a finding with all its subjects. Item tells it from others of its cause, as the label that is missing does.
type Fault struct {
	finding.Finding
	Item     string
	Subjects []finding.Subject
}

// Examine is Diagnose for a watcher.
func Examine(snapshot *evidence.Snapshot) Examination {
	c := newCluster(snapshot)
	examineWorkloads(c)
	passOnToDiskUsers(c)
	examineNodes(c)
	examineInstances(c)
	examineStatements(c)
	examineLoneRemark(c)
	examineLives(c)
	examinePreempted(c)
	accountForSubjects(c)
	nameFailedStep(c)

	var findings []finding.Finding
	faults := c.faults()
	for _, f := range faults {
		result := f.finding()
		c.FillRemedy(&result, f.own[0].Item)
		findings = append(findings, result)
	}
	gaps, e := c.gaps(), Examination{cluster: c}
	c.Complete(findings)
	for i, f := range faults {
		if findings[i].Severity == finding.Error {
			subjects := lo.CoalesceSliceOrEmpty(f.affected(), []finding.Subject{findings[i].Subject})
			e.Faults = append(e.Faults, Fault{findings[i], f.own[0].Item, subjects})
		}
	}
	e.Report = cause.Ranked(findings, gaps)
	e.Report.Checked, e.Report.Start = c.tally.list(), startOf(c)
	return e
}

// A cluster is a snapshot, what was said in it, and the stalls found in it so far.
type cluster struct {
	*cause.Cluster
	health *health.Checker
	tally  tally
	// These are filled when a statement is first weighed against the objects.
	writers map[string]*corev1.Pod
	listed  map[kindInFile]bool

	coming        comingNodes
	rooms         *cause.Rooms
	karpenterDown bool
	claimTrouble  map[string][]stall

	refusals  refusals
	histories *histories
	parser    message.Parser
	stalls    []stall
}

func newCluster(s *evidence.Snapshot) *cluster {
	c := &cluster{Cluster: cause.NewCluster(s), tally: tally{}, claimTrouble: map[string][]stall{}}
	c.coming, c.rooms = newComingNodes(c), cause.NewRooms(c.Cluster)
	c.health = health.New(c.Index, func(pod *corev1.Pod) bool { return nodeIsComing(c, pod) })
	c.refusals = lastRefusals(c)
	c.histories, c.karpenterDown = newHistories(c), karpenterIsDown(c)
	return c
}

// inFocus reports whether the operator asked about any of a workload's objects.
func (c *cluster) inFocus(w cause.Workload) bool {
	if w.Pod != nil {
		if user := health.WaitsFor(c.health, w.Pod); user != nil && c.asked(user) {
			return true
		}
	}
	return (w.Pod != nil && c.asked(w.Pod)) || (w.VMI != nil && c.asked(w.VMI)) || (w.VM != nil && c.asked(w.VM))
}

func (c *cluster) asked(object evidence.Object) bool {
	subject := evidence.SubjectOf(object)
	if pod, ok := object.(*corev1.Pod); ok && c.Focus.Kind == message.KindNode && c.Focus.Name == pod.Spec.NodeName {
		return true
	} else if !message.Namespaced(subject.Kind) {
		return c.Focus == evidence.Focus{} || (c.Focus.Name != "" && c.Focus.Covers(subject))
	}
	return c.InFocus(object)
}
