package aws

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

type actionKind struct {
	targetKey, resourceType string
	// durationParameter is empty for an action that is over at once.
	durationParameter string
	shortest, longest time.Duration
	required          []string
	start             starter
}

type starter func(c *Cloud, arns []string, lasts time.Duration) error

var actionKinds = map[string]actionKind{
	policy.ActionInterrupt: {
		"SpotInstances", "aws:ec2:spot-instance", "durationBeforeInterruption", 2 * time.Minute, 15 * time.Minute, nil,
		onInstances(refuseInterruption, (*Cloud).interrupt),
	},
	policy.ActionStop: {
		targetKey: "Instances", resourceType: "aws:ec2:instance",
		start: onInstances(refuseStop, func(c *Cloud, i *Instance, _ time.Duration) { c.stop(i) }),
	},
	policy.ActionTerminate: {
		targetKey: "Instances", resourceType: "aws:ec2:instance",
		start: onInstances(refuseNone, func(c *Cloud, i *Instance, _ time.Duration) { c.terminate(i) }),
	},
	policy.ActionNoCapacity: lasting("Roles", "aws:iam:role", onRoles, "availabilityZoneIdentifiers", "percentage"),
	policy.ActionThrottle:   lasting("Roles", "aws:iam:role", onRoles, "service", "operations", "percentage"),
	policy.ActionDisconnect: lasting("Subnets", "aws:ec2:subnet", (*Cloud).disconnect, "scope"),
}

func lasting(targetKey, resourceType string, start starter, required ...string) actionKind {
	return actionKind{targetKey, resourceType, "duration", time.Minute, 12 * time.Hour, required, start}
}

func (k actionKind) checkParameters(parameters map[string]string) error {
	for _, name := range k.required {
		if parameters[name] == "" {
			return invalid("The parameter %s is required.", name)
		}
	}
	for name := range parameters {
		if name != k.durationParameter && !slices.Contains(k.required, name) {
			return invalid("The stand-in knows no parameter %s of this action.", name)
		}
	}
	if lasts := parseDuration(parameters[k.durationParameter]); lasts < k.shortest || lasts > k.longest {
		return invalid("The parameter %s must be an ISO 8601 duration from %s to %s.", k.durationParameter,
			k.shortest, k.longest)
	}
	if cmp.Or(parameters["percentage"], "100") != "100" || cmp.Or(parameters["scope"], "all") != "all" {
		return invalid("The stand-in knows only the percentage 100 and the scope all.")
	}
	return nil
}

// parseDuration is zero for anything else.
func parseDuration(iso8601 string) (lasts time.Duration) {
	if units, ok := strings.CutPrefix(iso8601, "PT"); ok {
		lasts, _ = time.ParseDuration(strings.ToLower(units))
	}
	return lasts
}

func refuseInterruption(instance *Instance) error {
	if instance.Lifecycle != "spot" || instance.State != stateRunning {
		return invalid("%s is not a running Spot Instance.", instance.ID)
	}
	return nil
}

func onInstances(check func(*Instance) error, act func(*Cloud, *Instance, time.Duration)) starter {
	return func(c *Cloud, arns []string, lasts time.Duration) error {
		for _, arn := range arns {
			found, err := c.findInstance(path.Base(arn))
			if err != nil || found.arn() != arn {
				return invalid("Target resolution returned empty set.")
			}
			if err := check(found); err != nil {
				return err
			}
			act(c, found, lasts)
		}
		return nil
	}
}

func onRoles(*Cloud, []string, time.Duration) error { return nil }

func (c *Cloud) disconnect(arns []string, _ time.Duration) error {
	for _, arn := range arns {
		if _, err := c.findSubnet(path.Base(arn)); err != nil {
			return err
		}
	}
	c.updateConnections()
	return nil
}

func (c *Cloud) cutOff(s *subnet) bool {
	return c.fis.inEffect(policy.ActionDisconnect, ec2Prefix+"subnet/"+s.ID, "scope", "all")
}

func (c *Cloud) updateConnections() {
	for _, instance := range c.instances {
		switch cut := c.cutOff(instance.subnet); {
		case instance.State != stateRunning:
		case instance.joined && cut != instance.disconnected:
			instance.disconnected = cut
			c.options.Machines.Connected(*instance, !cut)
		case !instance.joined && !cut:
			c.boot(instance) // It has kept trying.
		}
	}
}

func (c *Cloud) throttledByFIS(caller, operation string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fis.inEffect(policy.ActionThrottle, caller, "operations", operation)
}
