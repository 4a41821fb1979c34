package aws

import (
	"time"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/kube"
)

type launchTemplate struct {
	ID      string    `xml:"launchTemplateId"`
	Name    string    `xml:"launchTemplateName"`
	Created time.Time `xml:"createTime"`
	Version int       `xml:"latestVersionNumber"`
	Tags    []tag     `xml:"tagSet>item"`

	imageID, profile string
	// publicAddress is "true", "false", or empty to follow the subnet.
	publicAddress string
	// pause is how long its user data sleeps.
	pause  time.Duration
	nested bool
	boot   kube.Boot
}

type launchTemplateReply struct {
	Template launchTemplate `xml:"launchTemplate"`
}

func (c *Cloud) findTemplate(name, id string) (*launchTemplate, error) {
	for _, template := range c.templates {
		if template.Name == name || template.ID == id {
			return template, nil
		}
	}
	return nil, refuse("InvalidLaunchTemplateName.NotFoundException",
		"The specified launch template, with template name %s, does not exist.", name+id)
}

// fleetTemplate is the field by which CreateFleet names a template.
const fleetTemplate = "LaunchTemplateSpecification."

func (c *Cloud) templateIn(q query, field string) (*launchTemplate, error) {
	return c.findTemplate(q.get(field+"LaunchTemplateName"), q.get(field+"LaunchTemplateId"))
}

func createLaunchTemplate(c *Cloud, q query) (reply launchTemplateReply, err error) {
	name := q.get("LaunchTemplateName")
	if _, err := c.findTemplate(name, ""); err == nil {
		return reply, apiError{"InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use."}
	}
	data := func(field string) string { return q.get("LaunchTemplateData." + field) }
	template := &launchTemplate{
		ID: c.newID("lt"), Name: name, Created: now(), Version: 1, Tags: q.tagsFor("launch-template"),
		imageID: data("ImageId"), profile: data("IamInstanceProfile.Name"), pause: pauseIn(decoded(data("UserData"))),
		boot:          kube.ReadBoot(decoded(data("UserData"))),
		publicAddress: data("NetworkInterface.1.AssociatePublicIpAddress"),
		nested:        data("CpuOptions.NestedVirtualization") == "enabled",
	}
	c.templates = append(c.templates, template)
	return launchTemplateReply{*template}, nil
}

func deleteLaunchTemplate(c *Cloud, q query) (reply launchTemplateReply, err error) {
	template, err := c.templateIn(q, "")
	if err != nil {
		return reply, err
	}
	c.templates = lo.Without(c.templates, template)
	return launchTemplateReply{*template}, nil
}

func describeLaunchTemplates(c *Cloud, q query) (reply page[*launchTemplate], err error) {
	byName := func(name string) (*launchTemplate, error) { return c.findTemplate(name, "") }
	all, err := lookUp(q.values("LaunchTemplateName"), byName, c.templates)
	if err != nil {
		return reply, err
	}
	return describe(c, q, "launchTemplates", all, func(t *launchTemplate) attributes {
		return attributes{"launch-template-name": {t.Name}}.withTags(t.Tags)
	})
}
