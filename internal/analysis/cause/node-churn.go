package cause

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/finding"
	"github.com/shakedown/shakedown/internal/analysis/message"
)

var _ = register(Cause{
	ID: "node-churn", Rank: 3117, Component: finding.Karpenter,
	Drill:   "drill-node-churn",
	Meaning: "Karpenter keeps replacing the same capacity, through drift or consolidation.",
	Signs: "It disrupts the same kind of node for the same reason again and again, and most of a pool's " +
		"replacements are themselves gone within half an hour.",
	Now: steps{{
		Text: "Pause it with a disruption budget of `nodes: \"0\"` on NodePool NODEPOOL. Then compare a fresh " +
			"NodeClaim with its pool: its `Drifted` condition names what differs.",
		Commands:    []string{"kubectl edit nodepool NODEPOOL", "kubectl describe nodeclaims"},
		SideEffects: "Until the budget is removed, the pool is neither consolidated nor updated. No node drifts for it.",
	}},
	ForGood: steps{{
		Text: "For drift, pin the image, and stop whatever keeps changing the pool, its class or its nodes' labels. " +
			"For consolidation, raise `consolidateAfter`, and look for preferred affinities and spreads, which " +
			"the scheduler and Karpenter weigh differently.",
		SideEffects: "Idle nodes are paid for longer.",
	}},

	Stage: message.Draining,
	Parse: func(t *message.Text) {
		switch {
		case t.Quotes(claimForDisruption), t.Has(byDisruption) && t.Quotes(claimCreated):
			t.State(replacement{})
		case t.Quotes(disruptionEvent):
			t.State(disruption{drift: t.Has(forDrift)})
		case t.Has(withReplacement) && t.Quotes(disruptionCommand):
			// The type is a field, or stands between the node's name and its capacity type.
			_, described, _ := strings.Cut(t.After(disruptedNode), "/")
			t.State(disruption{t.Has(forDrift), t.Field(disruptedType) + described})
		}
	},
	Mend: func(m mending) {
		if pool := named(m.NodePools, m.item); pool != nil {
			budgets := append(slices.Clip(pool.Spec.Disruption.Budgets), karpv1.Budget{Nodes: "0"})
			step := &m.Remedy.Now[0]
			step.ID, step.Owner = finding.StepPauseDisruption, Owner(pool)
			step.Commands[0] = mergePatch(pool, "spec.disruption.budgets", budgets)
		}
	},
})

var (
	claimCreated       = says("created nodeclaim")
	byDisruption       = says(`"controller":"disruption"`, "controller.disruption")
	claimForDisruption = says("Launching NodeClaim: Drift", "Launching NodeClaim: Underutilized",
		"Launching NodeClaim: Consolidation")
	disruptionEvent   = says("Disrupting NodeClaim:")
	disruptionCommand = says("disrupting node(s)", "disrupting nodeclaim(s) via", "disrupting via")
	withReplacement   = says(`"decision":"replace"`, "replace, terminating")
	forDrift          = says(`"reason":"drifted"`, `"command":"Drifted/`, "via drift", "NodeClaim: Drift")
	disruptedType     = says(`"instance-type":`)
	disruptedNode     = says(" pods) ", " candidates ")
)

type (
	// A replacement says that a NodeClaim was made to take the place of another.
	replacement struct{}
	// A disruption is Karpenter's decision to give up a node, whose type is known only from a log.
	disruption struct {
		drift        bool
		instanceType string
	}
)

func (replacement) Stage() message.Stage { return message.NoStage }
func (disruption) Stage() message.Stage  { return message.NoStage }

// churnOf looks at the lives of one pool's claims. Consolidation that steps down, and a round of drift, are not churn:
// the first never repeats a decision, and the second keeps its replacements.
func churnOf(pool string, lives []life, repeated []*observation) Match {
	const shortLife = 30 * time.Minute
	replacements := lo.Filter(lives, func(l life, _ int) bool { return l.replacing != nil })
	short := lo.Filter(replacements, func(l life, _ int) bool { return l.endedWithin(l.replacing, shortLife) })
	again := slices.IndexFunc(repeated, func(o *observation) bool {
		// Two edits in a row drift a replacement once, and events do not show that the capacity is the same.
		switch decision := o.Fact.(disruption); {
		case o.About.Kind == message.KindNodeClaim && PoolOfClaim(o.About.Name) != pool:
			return false
		case decision.instanceType == "":
			return len(short) > 2
		default:
			return !decision.drift || len(short) > 1
		}
	})
	if again < 0 || 2*len(short) <= len(replacements) {
		return Match{}
	}
	last := short[len(short)-1]
	// No fault of a launch explains why a replacement that joined was given up.
	roots := lo.Ternary(lo.SomeBy(short, func(l life) bool { return l.joined }), nil, LaunchFaults())
	return Match{
		Cause: finding.NodeChurn, Item: pool, Confidence: finding.Medium, SymptomOf: roots,
		Basis: []*observation{last.replacing, repeated[again]}, names: Names{Pool: pool},
		Summary: fmt.Sprintf("Karpenter keeps replacing the nodes of NodePool %s for %s: %d of %d replacements were "+
			"given up within half an hour.", pool, lo.Ternary(repeated[again].Fact.(disruption).drift, "drift", "cost"),
			len(short), len(replacements)),
		complete: func(d Draft) { d.Evidence = append(d.Evidence, last.citeEnd("was given up")) },
	}
}
