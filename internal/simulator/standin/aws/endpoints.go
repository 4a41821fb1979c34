package aws

import (
	"cmp"
	"slices"
	"strings"
)

type vpcEndpoint struct {
	ID         string   `xml:"vpcEndpointId"`
	VPC        string   `xml:"vpcId"`
	Type       string   `xml:"vpcEndpointType"`
	Service    string   `xml:"serviceName"`
	State      string   `xml:"state"`
	PrivateDNS bool     `xml:"privateDnsEnabled"`
	Tables     []string `xml:"routeTableIdSet>item"`
	Tags       []tag    `xml:"tagSet>item"`
}

func (e vpcEndpoint) serves(service string, table *routeTable) bool {
	return e.Service == "com.amazonaws."+Region+"."+service && (e.PrivateDNS || slices.Contains(e.Tables, table.ID))
}

type vpcEndpointReply struct {
	Endpoint vpcEndpoint `xml:"vpcEndpoint"`
}

func createVPCEndpoint(c *Cloud, q query) (reply vpcEndpointReply, err error) {
	created := vpcEndpoint{
		ID: c.newID("vpce"), VPC: vpcID, Type: cmp.Or(q.get("VpcEndpointType"), "Gateway"), State: "available",
		Service: q.get("ServiceName"), Tables: q.values("RouteTableId"), Tags: q.tagsFor("vpc-endpoint"),
	}
	if !strings.HasPrefix(created.Service, "com.amazonaws."+Region+".") {
		return reply, refuse("InvalidServiceName", "The Vpc Endpoint Service '%s' does not exist", created.Service)
	}
	created.PrivateDNS = created.Type == "Interface" && q.get("PrivateDnsEnabled") != "false"
	c.endpoints = append(c.endpoints, created)
	return vpcEndpointReply{created}, nil
}

func describeVPCEndpoints(c *Cloud, q query) (page[vpcEndpoint], error) {
	return describe(c, q, "vpcEndpointSet", c.endpoints, func(e vpcEndpoint) attributes {
		return attributes{"vpc-id": {e.VPC}}.withTags(e.Tags)
	})
}

func deleteVPCEndpoints(c *Cloud, q query) (struct{}, error) {
	c.endpoints = slices.DeleteFunc(c.endpoints, func(e vpcEndpoint) bool {
		return slices.Contains(q.values("VpcEndpointId"), e.ID)
	})
	return struct{}{}, nil
}
