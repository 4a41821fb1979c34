package aws

import (
	"cmp"
	"time"
)

type stateChange struct {
	ID       string        `xml:"instanceId"`
	Current  instanceState `xml:"currentState"`
	Previous instanceState `xml:"previousState"`
}

type stateChangesReply struct {
	Changes []stateChange `xml:"instancesSet>item"`
}

// changeStates changes no instance unless all may be changed.
func (c *Cloud) changeStates(
	q query, check func(*Instance) error, change func(*Instance),
) (reply stateChangesReply, err error) {
	instances, err := lookUp(q.values("InstanceId"), c.findInstance, nil)
	for _, instance := range instances {
		err = cmp.Or(err, check(instance))
	}
	if err != nil {
		return reply, err
	}
	for _, instance := range instances {
		before := instance.State
		change(instance)
		reply.Changes = append(reply.Changes, stateChange{instance.ID, instance.State, before})
	}
	return reply, nil
}

func terminateInstances(c *Cloud, q query) (stateChangesReply, error) {
	return c.changeStates(q, refuseNone, c.terminate)
}

func stopInstances(c *Cloud, q query) (stateChangesReply, error) {
	return c.changeStates(q, refuseStop, c.stop)
}

func refuseNone(*Instance) error { return nil }

func refuseStop(instance *Instance) error {
	switch {
	case instance.Lifecycle == "spot":
		return refuse("UnsupportedOperation",
			"You can't stop the Spot Instance '%s' because it is associated with a one-time Spot Instance request. "+
				"You can only stop Spot Instances associated with persistent Spot Instance requests.", instance.ID)
	case instance.State == statePending || instance.ended():
		return refuse("IncorrectInstanceState",
			"This instance '%s' is not in a state from which it can be stopped.", instance.ID)
	}
	return nil
}

func (i Instance) ended() bool { return i.State == stateShuttingDown || i.State == stateTerminated }

func (c *Cloud) enter(instance *Instance, state instanceState) {
	instance.State = state
	c.queue.announce("EC2 Instance State-change Notification", instance, eventDetail{State: state.Name})
}

// The operating system gets no time to end its pods, which is the worst that a stop or termination can do.
func (c *Cloud) stop(instance *Instance) {
	if instance.State != stateRunning {
		return
	}
	c.enter(instance, stateStopping)
	c.options.Machines.PoweredOff(*instance, false)
	c.after(c.options.Lag, func() {
		if instance.State == stateStopping {
			c.enter(instance, stateStopped)
		}
	})
}

func (c *Cloud) terminate(instance *Instance) {
	if instance.ended() {
		return
	}
	delete(c.noticed, instance)
	c.enter(instance, stateShuttingDown)
	c.options.Machines.PoweredOff(*instance, true)
	c.after(c.options.Lag, func() {
		instance.subnet.release(instance.Address)
		c.enter(instance, stateTerminated)
	})
}

// interrupt recommends a rebalance at once, warns two minutes before the end, and then terminates.
func (c *Cloud) interrupt(instance *Instance, before time.Duration) {
	const notice = 2 * time.Minute
	c.queue.announce("EC2 Instance Rebalance Recommendation", instance, eventDetail{})
	c.after(c.scaled(before-notice), func() {
		if !instance.ended() {
			c.noticed[instance], instance.interrupted = true, true
			c.queue.announce("EC2 Spot Instance Interruption Warning", instance, eventDetail{Action: "terminate"})
		}
	})
	c.after(c.scaled(before), func() { c.terminate(instance) })
}

type spotRequest struct {
	ID       string `xml:"spotInstanceRequestId"`
	Instance string `xml:"instanceId"`
	Type     string `xml:"type"`
	Status   string `xml:"status>code"`
}

func describeSpotInstanceRequests(c *Cloud, q query) (page[spotRequest], error) {
	var all []spotRequest
	for _, instance := range c.instances {
		status := "fulfilled"
		switch {
		case instance.SpotRequest == "":
			continue
		case instance.ended() && instance.interrupted:
			status = "instance-terminated-by-experiment"
		case instance.ended():
			status = "instance-terminated-by-user"
		case instance.interrupted:
			status = "marked-for-termination"
		}
		all = append(all, spotRequest{instance.SpotRequest, instance.ID, "one-time", status})
	}
	return describe(c, q, "spotInstanceRequestSet", all, func(r spotRequest) attributes {
		return attributes{"instance-id": {r.Instance}}
	})
}
