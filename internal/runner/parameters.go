package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/lab"
	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/simulator/sandbox"
	"github.com/shakedown/shakedown/suites/soak"
)

const usualNodes, podsPerNode, usualVMs = 25, 12, 40

// longestLaunch stays well within the five minutes after which Karpenter gives a launch up.
const longestLaunch = 2 * time.Minute

func wantsRealCloud(spec session.Spec) bool {
	return slices.Contains(spec.Labels, session.LabelRealCloud)
}

func hasArea(specs []session.Spec, area string) bool {
	return slices.ContainsFunc(specs, func(spec session.Spec) bool { return spec.Area == area })
}

// burst fills in the sizes that were not given.
func (o *Options) burst(selected []session.Spec) (session.Burst, error) {
	size, bursts := o.Burst, hasArea(selected, session.AreaScale)
	size.Nodes = cmp.Or(size.Nodes, min(usualNodes, cmp.Or(size.Pods, usualNodes)))
	size.Pods, size.VMs = cmp.Or(size.Pods, podsPerNode*size.Nodes), cmp.Or(size.VMs, usualVMs)
	switch {
	case min(size.Nodes, size.Pods, size.VMs) < 0:
		return size, errors.New("--nodes, --pods and --vms cannot be negative")
	case size.Pods < size.Nodes:
		return size, fmt.Errorf("--pods %d is fewer than --nodes %d; it counts all pods, and each node needs one",
			size.Pods, size.Nodes)
	case size.LaunchTime < 0 || size.LaunchTime > longestLaunch:
		return size, fmt.Errorf("--launch-time %s is not between 0 and %s", size.LaunchTime, longestLaunch)
	case size.LaunchTime != 0 && (o.Target != sandbox.Name || !slices.ContainsFunc(selected, wantsRealCloud)):
		return size, errors.New("--launch-time is for burst-open-pool in a sandbox; add --label-filter scale")
	case o.Burst != session.Burst{} && !bursts:
		return size, errors.New("--nodes, --pods and --vms are for the bursts; add --label-filter scale")
	case o.Target == sandbox.KindName && bursts:
		return size, errors.New("the bursts need a control plane that is tuned for them; use --target sandbox")
	}
	return size, nil
}

// parameters refuses flags that would have no effect.
func (o *Options) parameters(selected []session.Spec) (parameters session.Parameters, err error) {
	parameters = o.Soak
	parameters.Workloads = o.own.Workloads
	if parameters.Burst, err = o.burst(selected); err != nil {
		return parameters, err
	}
	limited := parameters.Duration != 0 || parameters.Steps != 0 || parameters.Cycles != 0
	switch {
	case parameters.Duration < 0 || parameters.Steps < 0 || parameters.Cycles < 0:
		return parameters, errors.New("--duration, --steps and --cycles cannot be negative")
	case (limited || o.Replay != "") && !hasArea(selected, session.AreaSoak):
		return parameters, errors.New("--duration, --steps, --cycles and --replay are for the soak; add --label-filter soak")
	case limited && o.Replay != "":
		return parameters, errors.New("--replay repeats all its steps, so it goes without --duration, --steps and --cycles")
	case o.Replay != "":
		names := lo.Map(o.own.Workloads, func(l *lab.Lab, _ int) string { return l.Name })
		if parameters.Replay, err = soak.ReadSteps(o.Replay, names); err != nil {
			return parameters, fmt.Errorf("--replay: %w", err)
		}
	}
	return parameters, nil
}
