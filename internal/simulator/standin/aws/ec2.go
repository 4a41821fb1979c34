package aws

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/uuid"
	"github.com/samber/lo"
)

type apiError struct {
	Code, Message string
}

func (e apiError) Error() string { return e.Code + ": " + e.Message }

func refuse(code, format string, values ...any) apiError {
	return apiError{code, fmt.Sprintf(format, values...)}
}

func badValue(format string, values ...any) error {
	return refuse("InvalidParameterValue", format, values...)
}

func unknownID(kind, id string) error {
	return refuse("Invalid"+kind+"ID.NotFound", "The %s ID '%s' does not exist", lo.CamelCase(kind), id)
}

// An operation writes its reply only if it succeeds.
type operation func(c *Cloud, q query, out io.Writer) error

// answer adapts a handler whose reply encodes as the members of the operation's response.
func answer[Reply any](handle func(*Cloud, query) (Reply, error)) operation {
	return func(c *Cloud, q query, out io.Writer) error {
		c.mu.Lock()
		reply, err := handle(c, q)
		c.mu.Unlock()
		if err != nil {
			return err
		}
		name := xml.Name{Space: "http://ec2.amazonaws.com/doc/2016-11-15/", Local: q.get("Action") + "Response"}
		return xml.NewEncoder(out).EncodeElement(reply, xml.StartElement{Name: name})
	}
}

var ec2Operations = map[string]operation{
	"DescribeInstanceTypeOfferings": answer(describeInstanceTypeOfferings),
	"DescribeInstanceTypes":         answer(describeInstanceTypes),
	"DescribeSpotPriceHistory":      answer(describeSpotPriceHistory),
	"DescribeImages":                answer(describeImages),

	"CreateLaunchTemplate":    answer(createLaunchTemplate),
	"DescribeLaunchTemplates": answer(describeLaunchTemplates),
	"DeleteLaunchTemplate":    answer(deleteLaunchTemplate),

	"CreateFleet":        answer(createFleet),
	"CreateTags":         answer(createTags),
	"StopInstances":      answer(stopInstances),
	"TerminateInstances": answer(terminateInstances),
	"GetConsoleOutput":   answer(getConsoleOutput),

	"DescribeInstances":            answer(describeInstances),
	"DescribeInstanceStatus":       answer(describeInstanceStatus),
	"DescribeSpotInstanceRequests": answer(describeSpotInstanceRequests),

	"CreateSubnet":    answer(createSubnet),
	"DescribeSubnets": answer(describeSubnets),
	"DeleteSubnet":    answer(deleteSubnet),

	"AssociateRouteTable":    answer(associateRouteTable),
	"DescribeRouteTables":    answer(describeRouteTables),
	"DescribeNatGateways":    answer(describeNATGateways),
	"DescribeSecurityGroups": answer(describeSecurityGroups),

	"CreateNetworkInterface":    answer(createNetworkInterface),
	"DescribeNetworkInterfaces": answer(describeNetworkInterfaces),
	"DeleteNetworkInterface":    answer(deleteNetworkInterface),

	"CreateVpcEndpoint":    answer(createVPCEndpoint),
	"DescribeVpcEndpoints": answer(describeVPCEndpoints),
	"DeleteVpcEndpoints":   answer(deleteVPCEndpoints),
}

var statusOfError = map[string]int{
	"DryRunOperation": http.StatusPreconditionFailed, "UnauthorizedOperation": http.StatusForbidden,
	"RequestLimitExceeded": http.StatusServiceUnavailable,
}

func (c *Cloud) serveEC2(w http.ResponseWriter, q query) {
	requestID := uuid.NewString()
	w.Header().Set("Content-Type", xmlType)
	w.Header().Set("X-Amzn-Requestid", requestID)

	failure, failed := errors.AsType[apiError](c.callEC2(w, q))
	if !failed {
		return
	}
	writeXML(w, cmp.Or(statusOfError[failure.Code], http.StatusBadRequest), "", struct {
		Error     apiError `xml:"Errors>Error"`
		RequestID string
	}{failure, requestID})
}

func (c *Cloud) callEC2(w io.Writer, q query) error {
	action, dryRun := q.get("Action"), q.get("DryRun") == "true"
	serve, known := ec2Operations[action]
	switch {
	case c.throttled(q.get(callerField)) || c.throttledByFIS(q.get(callerField), action) || !c.keepPace(action, dryRun):
		return apiError{"RequestLimitExceeded", "Request limit exceeded."}
	// Karpenter checks its permission for RunInstances, which it never calls in earnest.
	case !known && (action != "RunInstances" || !dryRun):
		return refuse("InvalidAction", "The action %s is not valid for this web service.", action)
	}
	if err := checkModel(q); err != nil {
		return err
	}
	c.mu.Lock()
	err := c.authorize(q.get(callerField), c.askedByEC2(q)...)
	c.mu.Unlock()
	switch {
	case err != nil:
		return refuse("UnauthorizedOperation", "You are not authorized to perform this operation. %v", err)
	case dryRun:
		return apiError{"DryRunOperation", "Request would have succeeded, but DryRun flag is set."}
	}
	return serve(c, q, w)
}
