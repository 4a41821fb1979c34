// Package framework is what a spec calls: set-up, waits, premises, diagnosis and clean-up.
package framework

import (
	"context"
	"time"

	"github.com/shakedown/shakedown/fixtures"
	"github.com/shakedown/shakedown/reports"
)

// Spec is one promise about a cluster, or one drill.
type Spec struct {
	// ID stays the same across releases.
	ID    string
	Title string
	Area  Area
	Kind  Kind
	Needs []Feature
	// Changes lists the shared state that the spec or its remedy changes. The framework restores it.
	Changes []SharedState
	// Shuns is set when the spec makes Karpenter avoid some offerings for a time.
	Shuns bool
	// Waits is about how long the spec waits on upstream's timers in a sandbox. The longest are started first.
	Waits time.Duration
	// Smoke is the spec's place among those that share their nodes on a real cluster, from 1. It is 0 for the others.
	Smoke int
	// Footprint is what the spec did in a sandbox.
	Footprint reports.Footprint
	Run       func(ctx context.Context, f *Framework)
}

// Area is the label for what a spec is about.
type Area string

// The areas.
const (
	Lifecycle    Area = "lifecycle"
	Scheduling   Area = "scheduling"
	Interruption Area = "interruption"
	Network      Area = "network"
	Controller   Area = "controller"
	Rightsizing  Area = "rightsizing"
	Soak         Area = "soak"
	// Scale's specs are timed, so each runs by itself.
	Scale Area = "scale"
)

// Kind is the label for how a spec judges.
type Kind string

// The kinds.
const (
	// Conformance states a promise about the cluster as its owner configured it.
	Conformance Kind = "conformance"
	// Drill plants a fault. It passes if the failure appears, is named, and yields to the printed remedy.
	Drill Kind = "drill"
)

// LabelSmoke is on the few specs that run on a real cluster by default.
const LabelSmoke = "smoke"

// Feature is something that a spec needs from a cluster.
type Feature string

// The features.
const (
	Karpenter         Feature = "Karpenter"
	KubeVirt          Feature = "KubeVirt"
	NodeOverlays      Feature = "Karpenter's NodeOverlay"
	AWS               Feature = "EC2 nodes and access to their account"
	FIS               Feature = "a role for FIS"
	SpotNotice        Feature = "a way to interrupt a spot node, which is a role for FIS or access to Azure"
	Volumes           Feature = "a default StorageClass"
	KubeOVN           Feature = "kube-ovn"
	Multus            Feature = "Multus"
	OVNDefects        Feature = "a kube-ovn whose known defects can be turned on"
	OwnKarpenter      Feature = "a Karpenter that runs in the cluster"
	StaticNodes       Feature = "a way to add static nodes"
	TwoKarpenters     Feature = "an older Karpenter to upgrade from"
	WindowsPreference Feature = "the cluster preference windows.10.virtio"
)

// Labels are what filters select the spec by.
func (s Spec) Labels() []string {
	if s.Smoke > 0 {
		return []string{string(s.Area), string(s.Kind), LabelSmoke}
	}
	return []string{string(s.Area), string(s.Kind)}
}

// Result starts the spec's record.
func (s Spec) Result(verdict reports.Verdict, reason string) reports.Spec {
	return reports.NewSpec(s.ID, s.Title, s.Labels(), verdict, reason)
}

// NeedsOf lists what it takes to run a kind of VM.
func NeedsOf(guest fixtures.Guest) []Feature {
	if guest.ID == fixtures.Windows.ID {
		return []Feature{Karpenter, KubeVirt, WindowsPreference}
	}
	return []Feature{Karpenter, KubeVirt}
}
