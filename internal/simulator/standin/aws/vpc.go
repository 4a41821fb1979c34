package aws

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"
)

const (
	vpcID           = "vpc-00000000000000001"
	securityGroupID = "sg-00000000000000001"
	everywhere      = "0.0.0.0/0"
)

// The VPC is the usual one: a private subnet in each zone, behind a NAT gateway in a public subnet.
// The cluster's API is reachable from inside it.
type vpc struct {
	subnets    []*subnet
	tables     []*routeTable
	gateways   []natGateway
	endpoints  []vpcEndpoint
	interfaces []networkInterface
}

type routeTable struct {
	ID           string        `xml:"routeTableId"`
	VPC          string        `xml:"vpcId"`
	Routes       []route       `xml:"routeSet>item"`
	Associations []association `xml:"associationSet>item"`
}

type route struct {
	Destination string `xml:"destinationCidrBlock"`
	Gateway     string `xml:"gatewayId,omitempty"`
	NAT         string `xml:"natGatewayId,omitempty"`
	State       string `xml:"state"`
}

type association struct {
	ID     string `xml:"routeTableAssociationId"`
	Subnet string `xml:"subnetId,omitempty"`
	Main   bool   `xml:"main"`
}

type natGateway struct {
	ID           string `xml:"natGatewayId"`
	VPC          string `xml:"vpcId"`
	Subnet       string `xml:"subnetId"`
	State        string `xml:"state"`
	Connectivity string `xml:"connectivityType"`
}

func newVPC() (v vpc) {
	const public, nat = "subnet-0000000000000000f", "nat-00000000000000001"
	for i, z := range zones {
		block := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i + 1), 0, 0}), 17)
		v.subnets = append(v.subnets, newSubnet(fmt.Sprintf("subnet-%017x", 0xa+i), block, z, discoveryTags()))
	}
	v.subnets = append(v.subnets,
		newSubnet(public, netip.MustParsePrefix("10.0.0.0/24"), zones[0], []tag{{"Name", "public"}}))
	v.gateways = []natGateway{{nat, vpcID, public, "available", "public"}}
	local, toNAT := route{"10.0.0.0/8", "local", "", "active"}, route{everywhere, "", nat, "active"}
	out := route{everywhere, "igw-00000000000000001", "", "active"}
	v.tables = []*routeTable{
		{"rtb-00000000000000001", vpcID, []route{local, toNAT}, []association{{"rtbassoc-00000000000000001", "", true}}},
		{"rtb-00000000000000002", vpcID, []route{local, out}, []association{{"rtbassoc-00000000000000002", public, false}}},
	}
	return v
}

func (t *routeTable) has(subnetID string) bool {
	return slices.ContainsFunc(t.Associations, func(a association) bool { return a.Subnet == subnetID })
}

func (v *vpc) tableOf(subnetID string) *routeTable {
	for _, table := range v.tables {
		if table.has(subnetID) {
			return table
		}
	}
	return v.tables[0]
}

// reachesInternet follows a packet along the default routes.
func (v *vpc) reachesInternet(subnetID string, hasPublicAddress bool) bool {
	for _, r := range v.tableOf(subnetID).Routes {
		if r.Destination != everywhere {
			continue
		}
		for _, gateway := range v.gateways {
			// A packet that a NAT gateway has translated goes no further through another.
			if gateway.ID == r.NAT {
				return v.tableOf(gateway.Subnet) != v.tableOf(subnetID) && v.reachesInternet(gateway.Subnet, true)
			}
		}
		return hasPublicAddress && strings.HasPrefix(r.Gateway, "igw-")
	}
	return false
}

// reaches reports whether an instance gets an answer from all of some services.
func (v *vpc) reaches(instance *Instance, services ...string) bool {
	table := v.tableOf(instance.SubnetID)
	hasEndpoint := func(service string) bool {
		return slices.ContainsFunc(v.endpoints, func(e vpcEndpoint) bool { return e.serves(service, table) })
	}
	return v.reachesInternet(instance.SubnetID, instance.PublicAddress != "") || lo.EveryBy(services, hasEndpoint)
}

func describeRouteTables(c *Cloud, q query) (page[routeTable], error) {
	return describe(c, q, "routeTableSet", lo.FromSlicePtr(c.tables), func(t routeTable) attributes {
		known := attributes{"vpc-id": {t.VPC}, "association.subnet-id": nil, "route.gateway-id": nil}
		for _, a := range t.Associations {
			known["association.subnet-id"] = append(known["association.subnet-id"], a.Subnet)
		}
		for _, r := range t.Routes {
			known["route.gateway-id"] = append(known["route.gateway-id"], r.Gateway)
		}
		return known
	})
}

type associationReply struct {
	ID string `xml:"associationId"`
}

func associateRouteTable(c *Cloud, q query) (reply associationReply, err error) {
	s, err := c.findSubnet(q.get("SubnetId"))
	if err != nil {
		return reply, err
	}
	index := slices.IndexFunc(c.tables, func(t *routeTable) bool { return t.ID == q.get("RouteTableId") })
	switch {
	case index < 0:
		return reply, unknownID("RouteTable", q.get("RouteTableId"))
	case c.tableOf(s.ID).has(s.ID):
		return reply, refuse("Resource.AlreadyAssociated",
			"the specified association for route table %s conflicts with an existing association", c.tables[index].ID)
	}
	added := association{ID: c.newID("rtbassoc"), Subnet: s.ID}
	c.tables[index].Associations = append(slices.Clone(c.tables[index].Associations), added)
	return associationReply{added.ID}, nil
}

func describeNATGateways(c *Cloud, q query) (page[natGateway], error) {
	return describe(c, q, "natGatewaySet", c.gateways, func(g natGateway) attributes {
		return attributes{"vpc-id": {g.VPC}}
	})
}

type securityGroup struct {
	ID   string `xml:"groupId"`
	Name string `xml:"groupName"`
	VPC  string `xml:"vpcId"`
	Tags []tag  `xml:"tagSet>item"`
}

func describeSecurityGroups(c *Cloud, q query) (page[securityGroup], error) {
	all := []securityGroup{{securityGroupID, "nodes", vpcID, discoveryTags()}}
	return describe(c, q, "securityGroupInfo", all, func(g securityGroup) attributes {
		return attributes{"group-id": {g.ID}, "group-name": {g.Name}, "vpc-id": {g.VPC}}.withTags(g.Tags)
	})
}
