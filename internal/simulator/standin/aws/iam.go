package aws

import (
	"cmp"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/shakedown/shakedown/internal/cloud/policy"
)

// An iamResult has the members of all of IAM's and STS's results.
type iamResult struct {
	XMLName     xml.Name
	Arn         string        `xml:",omitempty"`
	Account     string        `xml:",omitempty"`
	Role        *roleReply    `xml:",omitempty"`
	Profile     *profileReply `xml:"InstanceProfile,omitempty"`
	Evaluations []evaluation  `xml:"EvaluationResults>member"`
	IsTruncated bool
	Marker      string `xml:",omitempty"`
}

type roleReply struct{ RoleName, Arn, AssumeRolePolicyDocument string }

type profileReply struct {
	InstanceProfileName, Arn string
	Role                     string `xml:"Roles>member>RoleName"`
}

type evaluation struct {
	EvalActionName, EvalResourceName string
	EvalDecision                     policy.Decision
}

type iamOperation func(*Cloud, query) (iamResult, error)

// The account knows every instance profile that it is asked for, and manages none.
var iamOperations = map[string]iamOperation{
	"GetCallerIdentity": always(func(q query) iamResult {
		return iamResult{Arn: sessionOf(q.get(callerField)), Account: Account}
	}),
	"GetInstanceProfile": always(func(q query) iamResult {
		name := q.get("InstanceProfileName")
		return iamResult{Profile: &profileReply{name, profilePrefix + name, name}}
	}),
	"ListInstanceProfiles": doNothing, "DeleteInstanceProfile": doNothing, "RemoveRoleFromInstanceProfile": doNothing,
	"CreateRole": createRole, "GetRole": getRole, "PutRolePolicy": silent(putRolePolicy),
	"SimulatePrincipalPolicy": simulate,
}

var doNothing = silent(func(*Cloud, query) error { return nil })

func always(reply func(query) iamResult) iamOperation {
	return func(_ *Cloud, q query) (iamResult, error) { return reply(q), nil }
}

func silent(change func(*Cloud, query) error) iamOperation {
	return func(c *Cloud, q query) (iamResult, error) { return iamResult{}, change(c, q) }
}

var statusInIAM = map[string]int{
	"AccessDenied": http.StatusForbidden, "NoSuchEntity": http.StatusNotFound,
	"EntityAlreadyExists": http.StatusConflict, "LimitExceeded": http.StatusConflict,
}

func (c *Cloud) serveIAM(w http.ResponseWriter, q query) {
	result, err := c.callIAM(q)
	if failure, failed := errors.AsType[apiError](err); failed {
		writeXML(w, cmp.Or(statusInIAM[failure.Code], http.StatusBadRequest), "Error", struct{ Error apiError }{failure})
		return
	}
	result.XMLName.Local = q.get("Action") + "Result"
	writeXML(w, http.StatusOK, q.get("Action"), struct{ Result iamResult }{result})
}

func (c *Cloud) callIAM(q query) (iamResult, error) {
	action, caller := q.get("Action"), q.get(callerField)
	serve, known := iamOperations[action]
	if c.throttled(caller) {
		return iamResult{}, apiError{"Throttling", "Rate exceeded"}
	} else if !known {
		return iamResult{},
			refuse("InvalidAction", "The AWS stand-in does not serve %s. A node class needs an instanceProfile here.", action)
	}
	var asked []question
	switch profile := q.get("InstanceProfileName"); {
	case strings.Contains(action, "InstanceProfile"):
		asked = append(asked, ask("iam:"+action, profilePrefix+profile))
	case action != "GetCallerIdentity":
		asked = append(asked, ask("iam:"+action, cmp.Or(q.get("PolicySourceArn"), rolePrefix+q.get("RoleName"))))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.authorize(caller, asked...); err != nil {
		return iamResult{}, apiError{"AccessDenied", err.Error()}
	}
	return serve(c, q)
}

func (c *Cloud) findRole(arn string) (*role, error) {
	if c.roles[arn] == nil {
		return nil, refuse("NoSuchEntity", "The role with name %s cannot be found.", strings.TrimPrefix(arn, rolePrefix))
	}
	return c.roles[arn], nil
}

func getRole(c *Cloud, q query) (iamResult, error) {
	name := q.get("RoleName")
	found, err := c.findRole(rolePrefix + name)
	if err != nil {
		return iamResult{}, err
	}
	return iamResult{Role: &roleReply{name, rolePrefix + name, url.PathEscape(found.trust.JSON())}}, nil
}

var roleName = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)

func createRole(c *Cloud, q query) (iamResult, error) {
	const longestTrust = 2048
	name := q.get("RoleName")
	trust, err := parsePolicy(q.get("AssumeRolePolicyDocument"), longestTrust)
	switch {
	case err != nil:
		return iamResult{}, err
	case !roleName.MatchString(name):
		return iamResult{}, refuse("ValidationError", "The specified value for roleName is invalid.")
	case c.roles[rolePrefix+name] != nil:
		return iamResult{}, refuse("EntityAlreadyExists", "Role with name %s already exists.", name)
	}
	c.roles[rolePrefix+name] = newRole(trust)
	return getRole(c, q)
}

func putRolePolicy(c *Cloud, q query) error {
	const longestInline = 10240
	found, err := c.findRole(rolePrefix + q.get("RoleName"))
	document, parseErr := parsePolicy(q.get("PolicyDocument"), longestInline)
	if err = cmp.Or(err, parseErr); err == nil {
		found.policies[q.get("PolicyName")] = document
	}
	return err
}

func parsePolicy(encoded string, longest int) (policy.Document, error) {
	document, err := policy.Parse([]byte(encoded))
	if err != nil {
		return document, refuse("MalformedPolicyDocument", "%v", err)
	} else if len(strings.Join(strings.Fields(encoded), "")) > longest {
		return document, refuse("LimitExceeded", "Maximum policy size of %d bytes exceeded", longest)
	}
	return document, nil
}

// simulate knows only the keys that it is given, and takes the resource to be "*" where it is given none.
func simulate(c *Cloud, q query) (result iamResult, err error) {
	found, err := c.findRole(q.get("PolicySourceArn"))
	if err != nil {
		return result, err
	}
	context := policy.Keys{}
	for _, entry := range q.items("ContextEntries.member") {
		context[entry.get("ContextKeyName")] = entry.values("ContextKeyValues.member")
	}
	resources := q.values("ResourceArns.member")
	if resources == nil {
		resources = everything
	}
	var all []evaluation
	for _, action := range q.values("ActionNames.member") {
		for _, resource := range resources {
			decision := found.decide(policy.Request{Action: action, Resource: resource, Context: context})
			all = append(all, evaluation{action, resource, decision})
		}
	}
	size, _ := strconv.Atoi(cmp.Or(q.get("MaxItems"), "100"))
	result.Evaluations, result.Marker, err = cutPage(c, all, q.get("Marker"), size)
	result.IsTruncated = result.Marker != ""
	return result, err
}
