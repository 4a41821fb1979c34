package aws

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file has the constraints of the services' models and their fixed quotas. The SDK sends what breaks them.

var requiredFields = map[string][]string{
	"CreateLaunchTemplate": {"LaunchTemplateName"}, "CreateTags": {"ResourceId.1", "Tag.1.Key"},
	"StopInstances": {"InstanceId.1"}, "TerminateInstances": {"InstanceId.1"}, "GetConsoleOutput": {"InstanceId"},
	"CreateSubnet": {"VpcId"}, "DeleteSubnet": {"SubnetId"}, "AssociateRouteTable": {"RouteTableId"},
	"CreateNetworkInterface": {"SubnetId"}, "DeleteNetworkInterface": {"NetworkInterfaceId"},
	"CreateVpcEndpoint": {"VpcId", "ServiceName"}, "DeleteVpcEndpoints": {"VpcEndpointId.1"},
}

// pageSizes has the range of MaxResults, and the field of ids that must not come with it.
var pageSizes = map[string]struct {
	least, most int
	ids         string
}{
	"DescribeInstances": {5, 1000, "InstanceId"}, "DescribeInstanceStatus": {5, 1000, "InstanceId"},
	"DescribeInstanceTypes": {5, 100, ""}, "DescribeInstanceTypeOfferings": {5, 1000, ""},
	"DescribeSubnets": {5, 1000, "SubnetId"}, "DescribeRouteTables": {5, 100, ""}, "DescribeNatGateways": {5, 1000, ""},
	"DescribeNetworkInterfaces": {5, 1000, "NetworkInterfaceId"}, "DescribeSecurityGroups": {5, 1000, "GroupId"},
	"DescribeLaunchTemplates": {1, 200, ""},
}

var (
	instanceID   = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)
	templateName = regexp.MustCompile(`^[a-zA-Z0-9().\-/_]{3,128}$`)
)

func checkModel(q query) error {
	for _, field := range requiredFields[q.get("Action")] {
		if q.get(field) == "" {
			return refuse("MissingParameter", "The request must contain the parameter %s", strings.Split(field, ".")[0])
		}
	}
	for _, id := range slices.Concat(q["InstanceId"], q.values("InstanceId")) {
		if !instanceID.MatchString(id) {
			return refuse("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
	}
	for _, tagged := range append(q.items("TagSpecification"), q) {
		if err := checkTags(tagMap(tagged.tags())); err != nil {
			return badValue("%v", err)
		}
	}
	const mostUserData, longestToken = 16 << 10, 64
	switch name := q.get("LaunchTemplateName"); {
	case name != "" && !templateName.MatchString(name):
		return refuse("InvalidLaunchTemplateName.MalformedException", "The launch template name %q is not valid.", name)
	case len(decoded(q.get("LaunchTemplateData.UserData"))) > mostUserData:
		return refuse("InvalidUserData.Malformed", "User data is limited to %d bytes.", mostUserData)
	case len(q.get("ClientToken")) > longestToken:
		return badValue("The client token is longer than %d characters.", longestToken)
	}
	return cmp.Or(checkPageSize(q), checkFilters(q))
}

func checkPageSize(q query) error {
	allowed, limited := pageSizes[q.get("Action")]
	switch size, _ := strconv.Atoi(q.get("MaxResults")); {
	case !limited || q.get("MaxResults") == "":
	case size < allowed.least || size > allowed.most:
		return badValue("Value ( %d ) for parameter maxResults is invalid. Expecting a value from %d to %d.",
			size, allowed.least, allowed.most)
	case q.values(allowed.ids) != nil:
		return refuse("InvalidParameterCombination", "The parameter %s cannot be used with the parameter maxResults",
			allowed.ids)
	}
	return nil
}

func checkFilters(q query) error {
	const mostValues, longestValue = 200, 255
	var values []string
	for _, f := range q.items("Filter") {
		if f.values("Value") == nil {
			return badValue("The filter '%s' has no value", f.get("Name"))
		}
		values = append(values, f.values("Value")...)
	}
	if len(values) > mostValues {
		return refuse("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d",
			mostValues)
	} else if slices.ContainsFunc(values, func(value string) bool { return len(value) > longestValue }) {
		return refuse("FilterLimitExceeded", "The maximum length for a filter value is %d characters", longestValue)
	}
	return nil
}

func checkTags(tags map[string]string) (err error) {
	const most = 50
	if len(tags) > most {
		return fmt.Errorf("a resource has at most %d tags", most)
	}
	for key, value := range tags {
		if strings.HasPrefix(key, "aws:") {
			return errors.New("tag keys starting with 'aws:' are reserved for internal use")
		}
		err = cmp.Or(err, checkText("a tag's key", key, 1, 128), checkText("the tag "+key, value, 0, 256))
	}
	return err
}

func checkText(what, value string, least, most int) error {
	if length := utf8.RuneCountInString(value); length < least || length > most {
		return fmt.Errorf("%s must have from %d to %d characters", what, least, most)
	}
	return nil
}

func checkWord(what, value string, least, most int) error {
	if strings.ContainsFunc(value, unicode.IsSpace) {
		return fmt.Errorf("%s must have no white space", what)
	}
	return checkText(what, value, least, most)
}

func (t *experimentTemplate) checkModel(token string) error {
	err := cmp.Or(checkWord("clientToken", token, 1, 1024), checkText("description", t.Description, 1, 512),
		checkWord("roleArn", t.Role, 20, 2048), checkTags(t.Tags))
	for name, target := range t.Targets {
		err = cmp.Or(err, checkWord("a target's name", name, 1, 64))
		for _, arn := range target.ARNs {
			err = cmp.Or(err, checkWord("a resource's ARN", arn, 20, 2048))
		}
	}
	for name, action := range t.Actions {
		err = cmp.Or(err, checkWord("an action's name", name, 1, 64))
		for parameter, value := range action.Parameters {
			err = cmp.Or(err, checkWord("the parameter "+parameter, value, 1, 1024))
		}
	}
	if err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (r sqsRequest) checkModel() error {
	if r.MaxNumberOfMessages > 10 || r.WaitTimeSeconds > 20 || r.VisibilityTimeout > 43200 {
		return errors.New("a call takes at most 10 messages, waits for 20 seconds, and hides them for 12 hours")
	}
	return nil
}
