package aws

import (
	"net/netip"
	"slices"

	"github.com/samber/lo"
)

type zone struct{ name, id string }

var zones = []zone{{Region + "a", "usw2-az1"}, {Region + "b", "usw2-az2"}, {Region + "c", "usw2-az3"}}

type subnet struct {
	ID        string       `xml:"subnetId"`
	VPC       string       `xml:"vpcId"`
	State     string       `xml:"state"`
	CIDR      netip.Prefix `xml:"cidrBlock"`
	Zone      string       `xml:"availabilityZone"`
	ZoneID    string       `xml:"availabilityZoneId"`
	Available int          `xml:"availableIpAddressCount"`
	PublicIP  bool         `xml:"mapPublicIpOnLaunch"`
	Tags      []tag        `xml:"tagSet>item"`

	last  netip.Addr
	taken map[netip.Addr]bool
}

func discoveryTags() []tag { return []tag{{DiscoveryTag, ClusterName}} }

func newSubnet(id string, block netip.Prefix, in zone, tags []tag) *subnet {
	const reservedByAWS = 5
	return &subnet{
		ID: id, VPC: vpcID, State: "available", CIDR: block, Zone: in.name, ZoneID: in.id, Tags: tags,
		Available: 1<<(32-block.Bits()) - reservedByAWS, taken: map[netip.Addr]bool{},
	}
}

// allocate needs an available address. It goes round the block, so that a node's name is not soon used again.
func (s *subnet) allocate() netip.Addr {
	for again := true; again; again = s.taken[s.last] {
		if s.last = s.last.Next(); !s.CIDR.Contains(s.last.Next()) {
			s.last = s.CIDR.Addr().Next().Next().Next().Next()
		}
	}
	s.taken[s.last] = true
	s.Available--
	return s.last
}

func (s *subnet) release(address netip.Addr) {
	delete(s.taken, address)
	s.Available++
}

func (s *subnet) exhausted(wanted int) error {
	if s.Available >= wanted {
		return nil
	}
	return refuse("InsufficientFreeAddressesInSubnet",
		"There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", s.ID)
}

func (v *vpc) findSubnet(id string) (*subnet, error) {
	for _, s := range v.subnets {
		if s.ID == id {
			return s, nil
		}
	}
	return nil, unknownID("Subnet", id)
}

func describeSubnets(c *Cloud, q query) (page[subnet], error) {
	all, err := lookUp(q.values("SubnetId"), c.findSubnet, c.subnets)
	if err != nil {
		return page[subnet]{}, err
	}
	return describe(c, q, "subnetSet", lo.FromSlicePtr(all), func(s subnet) attributes {
		return attributes{"subnet-id": {s.ID}, "vpc-id": {s.VPC}, "availability-zone": {s.Zone}}.withTags(s.Tags)
	})
}

type subnetReply struct {
	Subnet subnet `xml:"subnet"`
}

func createSubnet(c *Cloud, q query) (reply subnetReply, err error) {
	block, err := netip.ParsePrefix(q.get("CidrBlock"))
	in := slices.IndexFunc(zones, func(z zone) bool { return z.name == q.get("AvailabilityZone") })
	switch {
	case q.get("VpcId") != vpcID:
		return reply, unknownID("Vpc", q.get("VpcId"))
	case err != nil || !block.Addr().Is4() || block.Bits() < 16 || block.Bits() > 28:
		return reply, refuse("InvalidSubnet.Range", "The CIDR '%s' is invalid.", q.get("CidrBlock"))
	case in < 0:
		return reply, badValue("Value (%s) for parameter availabilityZone is invalid.", q.get("AvailabilityZone"))
	case slices.ContainsFunc(c.subnets, func(s *subnet) bool { return s.CIDR.Overlaps(block) }):
		return reply, refuse("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with another subnet", block)
	}
	created := newSubnet(c.newID("subnet"), block.Masked(), zones[in], q.tagsFor("subnet"))
	c.subnets = append(c.subnets, created)
	return subnetReply{*created}, nil
}

func deleteSubnet(c *Cloud, q query) (reply acknowledgement, err error) {
	s, err := c.findSubnet(q.get("SubnetId"))
	if err != nil {
		return reply, err
	}
	if len(s.taken) > 0 {
		return reply, refuse("DependencyViolation", "The subnet '%s' has dependencies and cannot be deleted.", s.ID)
	}
	c.subnets = lo.Without(c.subnets, s)
	for _, table := range c.tables {
		table.Associations = slices.DeleteFunc(slices.Clone(table.Associations), func(a association) bool {
			return a.Subnet == s.ID
		})
	}
	return acknowledgement{true}, nil
}
