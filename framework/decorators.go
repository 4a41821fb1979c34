package framework

import (
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/session"
)

// Feature is something that a spec needs from a cluster.
type Feature = session.Feature

// The features.
const (
	Karpenter         Feature = "Karpenter"
	KubeVirt          Feature = "KubeVirt"
	NodeOverlays      Feature = "NodeOverlays"
	AWS               Feature = "AWS"
	FIS               Feature = "FIS"
	SpotNotice        Feature = "SpotNotice"
	Volumes           Feature = "Volumes"
	DataVolumes       Feature = "DataVolumes"
	KubeOVN           Feature = "kube-ovn"
	Multus            Feature = "Multus"
	OVNDefects        Feature = "OVNDefects"
	OwnKarpenter      Feature = "OwnKarpenter"
	StaticNodes       Feature = "StaticNodes"
	TwoKarpenters     Feature = "TwoKarpenters"
	TwoKubeVirts      Feature = "TwoKubeVirts"
	WindowsPreference Feature = "WindowsPreference"
	Workload          Feature = "Workload"
)

// Needs has a spec end as skipped on a cluster that lacks one of some features.
func Needs(features ...Feature) ginkgo.Labels { return prefixed("needs:", features) }

// NeedsOf is what it takes to run a kind of VM.
func NeedsOf(guest fixtures.Guest) ginkgo.Labels {
	if guest.ID == fixtures.Windows.ID {
		return Needs(Karpenter, KubeVirt, WindowsPreference)
	}
	return Needs(Karpenter, KubeVirt)
}

// Changes declares the shared state that a spec or its remedy changes. It is restored afterwards.
func Changes(states ...target.SharedState) ginkgo.Labels { return prefixed("changes:", states) }

// RestartsKarpenter is for a spec that makes Karpenter avoid some offerings for a time.
var RestartsKarpenter = ginkgo.Label("restarts:Karpenter")

// Waits says about how long a spec without a recorded time waits on upstream's timers. The longest start first.
func Waits(about time.Duration) ginkgo.SpecPriority { return ginkgo.SpecPriority(about / time.Second) }

func prefixed[Name ~string](prefix string, names []Name) (all ginkgo.Labels) {
	for _, name := range names {
		all = append(all, prefix+string(name))
	}
	return all
}
