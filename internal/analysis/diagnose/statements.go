package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/cause"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/analysis/health"
	"github.com/shakedown/shakedown/internal/analysis/message"
	"github.com/shakedown/shakedown/internal/kube"
)

// stallOf makes a stall of a match. The remedy is about what its messages are about, such as a VM's pod.
func (c *cluster) stallOf(m cause.Match, subject finding.Subject, about message.Ref) stall {
	return stall{Match: m, subject: subject, explain: func() cause.Draft {
		result := c.Write(m, subject, about)
		if m.Cause == finding.Unknown {
			result.Confidence, result.NotChecked = finding.Low, c.missingEvidence()
		}
		return result
	}}
}

func (c *cluster) stallsOn(subject finding.Subject, matches []cause.Match) (stalls []stall) {
	for _, m := range matches {
		stalls = append(stalls, c.stallOf(m, subject, message.Ref(subject)))
	}
	return stalls
}

// examineStatements reads the histories whose subjects are not among the objects.
func examineStatements(c *cluster) {
	someNodeHasKVM := slices.ContainsFunc(c.Messages.All(), func(o *observation) bool {
		return o.Fact == message.Allocatable{Resource: string(kube.DeviceKVM)}
	})
	for _, h := range c.histories.all {
		if c.hasObject(h.about) || poolIsGone(c, h) {
			continue
		}
		subject, open := finding.Subject(h.about), c.histories.open(h)
		// What the objects overrule matters only if it explains one of them.
		current := lo.Reject(open, func(o *observation, _ int) bool { return isOverruled(c, h, o) })
		if h.about.Name == "" || c.Focus.Covers(subject) {
			examineUnread(c, h, current, c.reportMatches(c.ofPod(h, current), subject, h))
		}
		for _, m := range cause.OfProvisioning(open) {
			overruled := !slices.Contains(current, m.Basis[0])
			if m.Cause == finding.Unknown && overruled && h.about.Kind == message.KindNode {
				continue // A node that has gone explains nothing by having failed.
			} else if m.Cause == finding.KVMDeviceUnavailable && someNodeHasKVM {
				continue // virt-handler also runs on nodes that were never meant for VMs.
			}
			c.reportIf(!overruled || slices.Contains(cause.JoinFaults, m.Cause), c.stallOf(m, subject, h.about))
		}
	}
}

// examineLoneRemark answers a paste that says nothing but that a VM cannot migrate, which is then the question.
func examineLoneRemark(c *cluster) {
	if c.Messages.Count > 0 {
		return
	}
	said := lo.Filter(c.Messages.All(), func(o *observation, _ int) bool { return o.Object == "" })
	if len(said) != 1 || said[0].Fact != (message.Mention{Key: message.Unmigratable}) {
		return
	}
	inPaste := func(object evidence.Object) bool { return c.Cite(object, "", "").File == said[0].File }
	if !c.hasObject(said[0].About) && !slices.ContainsFunc(c.Objects(), inPaste) {
		m := cause.Match{Cause: finding.VMNotMigratable, Confidence: finding.Medium, Basis: said}
		c.report(c.stallOf(m, finding.Subject(said[0].About), said[0].About))
	}
}

// isOverruled reports whether the objects would show a trouble if it still held. They do so only for what was collected
// with them: a list that lacks a pod proves nothing about a log from elsewhere, since lists can be filtered.
func isOverruled(c *cluster, h *history, o *observation) bool {
	if c.writers == nil {
		c.writers, c.listed = lo.KeyBy(c.Pods, (*corev1.Pod).GetName), map[kindInFile]bool{}
		for _, object := range c.Objects() {
			c.listed[kindInFile{evidence.KindOf(object), c.Cite(object, "", "").File}] = true
		}
	}
	collected, isEvent := !c.TakenAt.IsZero(), o.Object != ""
	unread := message.IsUnstaged(o.Fact)
	switch {
	case o.Last.Clock == message.Age:
		return false
	case vmIsWell(c, h.about):
		return true
	case isEvent && unread && h.about.Kind != message.KindPod:
		// A subject that is gone is over its troubles. One that was not collected would have been warned about again.
		gone := c.listed[kindInFile{h.about.Kind, o.File}] || (collected && c.Coverage[h.about.Kind] != "")
		return gone || !c.Young(metav1.NewTime(o.Last.Time()), health.Draining)
	case !c.Lists(message.KindPod):
		return false
	case isEvent:
		return collected || c.listed[kindInFile{message.KindPod, o.File}] || c.Namespaces[h.about.Namespace] ||
			(h.about.Namespace == "" && len(c.Nodes) > 0)
	case slices.ContainsFunc(append(strings.FieldsFunc(o.File, isPathSeparator), o.Writer), func(name string) bool {
		return c.writers[name] != nil
	}):
		return true
	}
	return collected && h.about.Name != "" && o.Last.Clock == message.Absolute && !o.Last.Time().After(c.TakenAt)
}

type kindInFile struct{ kind, file string }

func isPathSeparator(r rune) bool { return strings.ContainsRune(`/\._:`, r) }

// vmIsWell reports whether a subject is a launcher of a VM that the evidence shows to be well.
func vmIsWell(c *cluster, pod message.Ref) bool {
	vm := launchedBy(c, pod).VM
	return vm != nil && c.health.VM(vm).State == health.Well
}

// launchedBy goes by a pod's name, since the pod may be gone.
func launchedBy(c *cluster, pod message.Ref) cause.Workload {
	name, isLauncher := strings.CutPrefix(pod.Name, "virt-launcher-")
	if !isLauncher {
		return cause.Workload{}
	}
	key := health.Named(pod.Namespace, name[:max(0, strings.LastIndexByte(name, '-'))])
	return cause.Workload{VM: c.VMNamed[key], VMI: c.VMINamed[key]}
}

// examinePreempted finds the VMs that stay off since a preemption. Only their last pod's event tells them from those
// that were shut down.
func examinePreempted(c *cluster) {
	for _, h := range c.histories.all {
		if w := launchedBy(c, h.about); w.StaysOff() && c.inFocus(w) {
			said := lo.Filter(message.SignsOf(h.observations, finding.PodPreempted), func(o *observation, _ int) bool {
				return o.Last.Clock == message.Absolute && !o.Last.Time().Before(w.VMI.CreationTimestamp.Time)
			})
			c.reportMatches(cause.OfSubject(message.KindPod, said), w.Name(), h)
		}
	}
}

func (c *cluster) hasObject(about message.Ref) bool {
	name := health.Named(about.Namespace, about.Name)
	switch about.Kind {
	case message.KindPod:
		if about.Namespace == "" {
			for name.Namespace = range c.Namespaces {
				if c.PodNamed[name] != nil {
					return true
				}
			}
		}
		return c.PodNamed[name] != nil
	case message.KindNodeClaim:
		return c.ClaimNamed[about.Name] != nil
	case message.KindNode:
		return c.NodeNamed[about.Name] != nil
	case message.KindVM, message.KindVMI:
		return c.VMINamed[name] != nil || c.VMNamed[name] != nil
	}
	return c.Has(finding.Subject(about))
}

// poolIsGone reports whether a subject is a pool that has been deleted since, or a NodeClaim of one. Only events
// show that a pool ever existed: text may be about one that was refused.
func poolIsGone(c *cluster, h *history) bool {
	if h.about.Kind == message.KindNodePool {
		return c.Lists("NodePool") && !c.hasObject(h.about) &&
			lo.EveryBy(h.observations, func(o *observation) bool { return o.Object != "" })
	}
	name := cause.PoolOfClaim(h.about.Name)
	return h.about.Kind == message.KindNodeClaim && name != "" && c.Lists("NodePool") &&
		// A long name is cut before the suffix is added.
		!slices.ContainsFunc(c.NodePools, func(pool *karpv1.NodePool) bool {
			return strings.HasPrefix(pool.Name, name)
		})
}

// examineUnread judges a subject that is known only from text, and reports the trouble that no rule has explained.
func examineUnread(c *cluster, h *history, open []*observation, explained bool) {
	_, nominated := h.nomination()
	young := func(limit time.Duration) bool {
		return isRecent(h, limit) || (nominated != nil && isRecent(h, health.Launching))
	}
	var verdict health.Verdict
	var state *observation
	for _, o := range message.FactsOf[message.Shown](h.observations) {
		if state == nil || message.Later(o, state) {
			state, verdict = o, health.OfShown(h.about, o.Fact.(message.Shown), young)
		}
	}
	unread := lo.Reject(open, func(o *observation, _ int) bool {
		switch fact := o.Fact.(type) {
		case message.Trouble, message.Sign:
			ranOn := h.about.Kind == message.KindVMI && cause.LeavesVMRunning(message.SignOf(fact).Cause)
			return (verdict.State == health.Well && !ranOn) || !message.IsUnstaged(fact) ||
				(cause.MerelyWaits(fact) && young(health.Patience))
		case message.OutOfMemory:
			return fact.Karpenter || verdict.State == health.Well || (state != nil && verdict.State == health.NoSubject)
		case message.Unfit:
			// Full nodes are how scaling begins. For anything else, Karpenter's nomination should be there at once.
			full := fact.Why == message.Insufficient && (fact.Item == "cpu" || fact.Item == "memory")
			return young(health.Nominating) || (full && young(health.Settling))
		case message.Unexplained:
			return fact.Step > message.Starting
		case message.Rejection:
			return isRemark(o)
		}
		return true
	})
	subject := finding.Subject(h.about)
	named := c.reportMatches(cause.OfSubject(h.about.Kind, unread), subject, h)
	if !explained && !named && verdict.State == health.NotWell {
		named = c.reportMatches(cause.OfRow(state, h.observations), subject, h)
	}
	if !explained && !named {
		named = c.reportMatches(cause.OfCrashLoop(h.about, unread), subject, h)
	}
	if explained || len(unread) > 0 {
		verdict.State = health.NotWell
	} else if state == nil && len(message.FactsOf[message.Unfit](open)) > 0 {
		verdict.State = health.OnItsWay
	}
	if state != nil || verdict.State == health.OnItsWay {
		c.tally.count(cmp.Or(h.about.Kind, message.KindPod), verdict.State)
	}
	if explained || named || verdict.State != health.NotWell {
		return
	}
	slices.Reverse(unread)
	telling, rest := lo.FilterReject(unread, namesStep)
	unread = slices.Concat(telling, rest)
	m := cause.Match{Cause: finding.Unknown, Basis: lo.Take(unread, quotedMessages), SymptomOf: cause.All()}
	if verdict.Why != "" {
		m.Basis = append([]*observation{state}, m.Basis...)
		m.Summary = subject.String() + " " + verdict.Why + ", and the evidence does not show why."
	} else if slices.ContainsFunc(unread, func(o *observation) bool { return message.IsUnstaged(o.Fact) }) {
		m.Summary = "The evidence has an error that no rule knows, and nothing shows that it is over."
	}
	// A subject that has failed, as opposed to one that waits, is not explained by the trouble of another.
	if m.Personal = verdict.Why != "" && verdict.Need == 0; m.Personal {
		m.Item = h.about.Kind + " " + verdict.Sign
	} else if h.about.Kind == message.KindVMI && verdict.Why == "" {
		m.Personal = true
	}
	c.report(amend(c.stallOf(m, subject, h.about), func(d cause.Draft) { c.suggestCommands(d, subject) }))
}

// isRecent reports whether an event table shows that its subject has not been waiting long.
func isRecent(h *history, limit time.Duration) bool {
	aged := false
	for _, o := range h.observations {
		if o.First.Clock == message.Age && o.First.Reading < 0 {
			if aged = true; -o.First.Reading >= limit {
				return false
			}
		}
	}
	return aged
}
