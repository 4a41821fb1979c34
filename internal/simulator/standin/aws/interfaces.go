package aws

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/samber/lo"
)

// A networkInterface is one that no instance uses. It only holds addresses.
type networkInterface struct {
	ID          string `xml:"networkInterfaceId"`
	Subnet      string `xml:"subnetId"`
	Status      string `xml:"status"`
	Description string `xml:"description"`
	Tags        []tag  `xml:"tagSet>item"`

	subnet    *subnet
	addresses []netip.Addr
}

type networkInterfaceReply struct {
	Interface networkInterface `xml:"networkInterface"`
}

func createNetworkInterface(c *Cloud, q query) (reply networkInterfaceReply, err error) {
	s, err := c.findSubnet(q.get("SubnetId"))
	if err != nil {
		return reply, err
	}
	secondary, _ := strconv.Atoi(q.get("SecondaryPrivateIpAddressCount"))
	if err := s.exhausted(1 + secondary); err != nil {
		return reply, err
	}
	created := networkInterface{
		ID: c.newID("eni"), Subnet: s.ID, Status: "available", Description: q.get("Description"),
		Tags: q.tagsFor("network-interface"), subnet: s,
	}
	for range 1 + secondary {
		created.addresses = append(created.addresses, s.allocate())
	}
	c.interfaces = append(c.interfaces, created)
	return networkInterfaceReply{created}, nil
}

func describeNetworkInterfaces(c *Cloud, q query) (page[networkInterface], error) {
	return describe(c, q, "networkInterfaceSet", c.interfaces, func(n networkInterface) attributes {
		return attributes{"subnet-id": {n.Subnet}, "status": {n.Status}, "description": {n.Description}}.withTags(n.Tags)
	})
}

func deleteNetworkInterface(c *Cloud, q query) (acknowledgement, error) {
	id := q.get("NetworkInterfaceId")
	found, index, ok := lo.FindIndexOf(c.interfaces, func(n networkInterface) bool { return n.ID == id })
	if !ok {
		return acknowledgement{}, unknownID("NetworkInterface", id)
	}
	for _, address := range found.addresses {
		found.subnet.release(address)
	}
	c.interfaces = slices.Delete(c.interfaces, index, index+1)
	return acknowledgement{true}, nil
}
