package aws

import (
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/cloud/ec2type"
)

// How long real instances take to join, at the least.
const realVirtualBoot, realMetalBoot = 45 * time.Second, 3 * time.Minute

func (c *Cloud) launch(choice fleetChoice, spot bool, tags []tag) *Instance {
	address := choice.subnet.allocate()
	instance := &Instance{
		ID: c.newID("i"), ImageID: choice.ImageID, State: statePending, Address: address,
		DNSName:  fmt.Sprintf("ip-%s.%s.compute.internal", strings.ReplaceAll(address.String(), ".", "-"), Region),
		TypeName: choice.TypeName, Type: choice.kind, Launched: now(), Zone: choice.Zone,
		SubnetID: choice.SubnetID, VPC: vpcID, Group: securityGroupID, Tags: tags, subnet: choice.subnet,
		ProfileARN: profilePrefix + choice.template.profile, Boot: choice.template.boot,
	}
	if wanted := choice.template.publicAddress; wanted == "true" || (wanted == "" && choice.subnet.PublicIP) {
		instance.PublicAddress = fmt.Sprint("203.0.113.", c.serial%256)
	}
	if spot {
		instance.Lifecycle, instance.SpotRequest = "spot", "sir"+instance.ID[1:]
	}
	c.instances = append(c.instances, instance)
	c.after(c.bootTime(choice.kind), func() {
		if instance.State == statePending {
			instance.State = stateRunning
			c.runUserData(instance, choice.template.pause)
		}
	})
	return instance
}

var sleepCommand = regexp.MustCompile(`(?m)^sleep (\d+)$`)

func decoded(userData string) string {
	script, _ := base64.StdEncoding.DecodeString(userData)
	return string(script)
}

// pauseIn reads how long user data holds a boot up.
func pauseIn(script string) (pause time.Duration) {
	if match := sleepCommand.FindStringSubmatch(script); match != nil {
		pause, _ = time.ParseDuration(match[1] + "s")
	}
	return pause
}

func (c *Cloud) runUserData(instance *Instance, pause time.Duration) {
	if pause == 0 {
		c.boot(instance)
		return
	}
	c.after(pause, func() {
		if instance.State == stateRunning && !instance.joined {
			c.boot(instance)
		}
	})
}

// bootTime is cut short unless it races a spot notice, which metal must lose and a virtual instance win.
func (c *Cloud) bootTime(kind ec2type.Type) time.Duration {
	switch racing := len(c.noticed) > 0; {
	case c.options.RealPace:
		return lo.Ternary(kind.Metal(), realMetalBoot, realVirtualBoot)
	case racing && kind.Metal():
		return c.scaled(realMetalBoot)
	case racing:
		return c.scaled(realVirtualBoot)
	case kind.Metal():
		return c.options.MetalBootDelay
	}
	return c.options.BootDelay
}

// boot takes an instance as far as its routes and its role let it go, as an EKS image would.
func (c *Cloud) boot(instance *Instance) {
	logf := func(format string, values ...any) {
		instance.console += fmt.Sprintf("[%12.6f] ", time.Since(instance.Launched).Seconds()) +
			fmt.Sprintf(format, values...) + "\n"
	}
	logf("nodeadm[1401]: info init/init.go:148 Fetching instance details..")
	if c.cutOff(instance.subnet) || !c.reaches(instance, "ec2") {
		for attempt := range 3 {
			logf("nodeadm[1401]: SDK %s DEBUG retrying request EC2/DescribeInstances, attempt %d",
				now().Format("2006/01/02 15:04:05"), attempt+2)
		}
		return
	}
	const kubelet = "kubelet[1733]: kubelet_node_status.go:"
	if path.Base(instance.ProfileARN) != NodeProfile {
		logf(kubelet+`107] "Unable to register node with API server" err="Unauthorized" node=%q`, instance.DNSName)
		return
	}
	logf(kubelet+`78] "Successfully registered node" node=%q`, instance.DNSName)
	instance.joined = true
	c.options.Machines.Booted(*instance, c.reaches(instance, "ecr.api", "ecr.dkr", "s3"))
}

type consoleReply struct {
	ID        string    `xml:"instanceId"`
	Timestamp time.Time `xml:"timestamp"`
	Output    string    `xml:"output"`
}

func getConsoleOutput(c *Cloud, q query) (consoleReply, error) {
	found, err := c.findInstance(q.get("InstanceId"))
	if err != nil {
		return consoleReply{}, err
	}
	return consoleReply{found.ID, now(), base64.StdEncoding.EncodeToString([]byte(found.console))}, nil
}
