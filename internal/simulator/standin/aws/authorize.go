package aws

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// A question is what a call asks IAM about one action and one resource.
type question policy.Request

// The prefixes of the keys for tags.
const resourceTag, requestTag = "aws:ResourceTag/", "aws:RequestTag/"

func ask(action, resource string) question {
	// IAM is global, and its endpoint is in this region.
	region := Region
	if strings.HasPrefix(action, "iam:") {
		region = "us-east-1"
	}
	return question{Action: action, Resource: resource, Context: policy.Keys{"aws:RequestedRegion": {region}}}
}

func (q question) with(key string, values ...string) question {
	q.Context[key] = values
	return q
}

func (q question) tagged(prefix string, tags map[string]string) question {
	for key, value := range tags {
		q.with(prefix+key, value)
	}
	return q
}

// Ruling is a line of the log of rights.
type Ruling struct {
	Role     string
	Request  policy.Request
	Decision policy.Decision
}

type denial Ruling

func (d denial) Error() string {
	reason := "because no identity-based policy allows the " + d.Request.Action + " action"
	if d.Decision == policy.ExplicitDeny {
		reason = "with an explicit deny in an identity-based policy"
	}
	return fmt.Sprintf("User: %s is not authorized to perform: %s on resource: %s %s.",
		sessionOf(d.Role), d.Request.Action, d.Request.Resource, reason)
}

func sessionOf(role string) string {
	return sessionPrefix + strings.TrimPrefix(role, rolePrefix) + "/session"
}

// authorize needs the lock.
func (c *Cloud) authorize(caller string, questions ...question) error {
	if c.roles[caller] == nil {
		c.roles[caller] = newRole(ourselves, policy.Anywhere.Caller().Statement)
	}
	for _, q := range questions {
		ruling := Ruling{caller, policy.Request(q), c.roles[caller].decide(policy.Request(q))}
		if c.options.RightsLog != nil && caller != KarpenterRole {
			_ = json.NewEncoder(c.options.RightsLog).Encode(ruling)
		}
		if ruling.Decision != policy.Allowed {
			return denial(ruling)
		}
	}
	return nil
}

func (r *role) decide(request policy.Request) policy.Decision {
	return policy.Decide(request, slices.Collect(maps.Values(r.policies))...)
}

func (c *Cloud) trustsFIS(e *experiment) bool {
	assume := policy.Request{Action: "sts:AssumeRole", Principal: policy.FISService, Context: policy.Keys{
		"aws:SourceAccount": {Account}, "aws:SourceArn": {fisPrefix + "experiment/" + e.ID},
	}}
	return c.roles[e.Role] != nil && policy.Decide(assume, c.roles[e.Role].trust) == policy.Allowed
}

// throttled draws from seeded dice, so a call may be refused several times in a row.
func (c *Cloud) throttled(caller string) bool {
	share := c.options.Throttled
	switch caller {
	case rolePrefix + AdministratorKey:
		return false
	case KarpenterRole:
		share = c.options.KarpenterThrottled
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dice.Float64() < share
}

// admitJSON answers a call to one of the services that speak JSON, if it is throttled or denied.
func (c *Cloud) admitJSON(w http.ResponseWriter, r *http.Request, questions ...question) bool {
	if c.throttled(roleOf(r)) {
		writeJSONError(w, http.StatusTooManyRequests, "ThrottlingException", "Rate exceeded")
		return false
	}
	c.mu.Lock()
	err := c.authorize(roleOf(r), questions...)
	c.mu.Unlock()
	if err != nil {
		writeJSONError(w, http.StatusForbidden, "AccessDeniedException", err.Error())
	}
	return err == nil
}
