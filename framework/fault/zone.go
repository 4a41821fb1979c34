package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/cloud/policy"
)

const longestCut = 10 * time.Minute

// CutOffZone blocks all traffic of the subnets in a node's zone and VPC, until it is undone or for ten minutes.
// The instances there keep running.
func CutOffZone(node *corev1.Node) Fault {
	var cut zone
	return Fault{
		Name: "an outage of the network in " + node.Labels[corev1.LabelTopologyZone], Nodes: []*corev1.Node{node},
		Changes: target.ZoneNetwork, inCloud: true, undo: Undo{Experiments: true},
		check: func(ctx context.Context, in *Injection) (err error) {
			var subnet string
			if err := checkInstances(ThroughFIS, func(instance ec2types.Instance) string {
				subnet = sdk.ToString(instance.SubnetId)
				return ""
			})(ctx, in); err != nil {
				return err
			}
			cut, err = in.zoneToCut(ctx, subnet)
			return err
		},
		inject: func(ctx context.Context, in *Injection) error {
			parameters := map[string]string{"duration": in.lastUntilUndone(longestCut), "scope": "all"}
			disrupt := action{policy.ActionDisconnect, "Subnets", "aws:ec2:subnet", parameters, nil}
			for _, subnet := range cut.inside {
				disrupt.arns = append(disrupt.arns, in.ec2ARN("subnet/"+*subnet.SubnetId))
			}
			return in.startExperiment(ctx, disrupt)
		},
		landed: allNodes(notReady),
	}
}

// ZonesToCut has, for each zone of a node class, why CutOffZone would refuse a node there, or else nil.
func ZonesToCut(ctx context.Context, c Clients, class string) (map[string]error, error) {
	resolved, err := c.NodeClass(ctx, class)
	if err != nil {
		return nil, err
	}
	objections := map[string]error{}
	for _, subnet := range resolved.Status.Subnets {
		_, err := c.zoneToCut(ctx, subnet.ID)
		objections[subnet.Zone] = cmp.Or(objections[subnet.Zone], err)
	}
	return objections, nil
}

// A zone divides the subnets of one VPC.
type zone struct {
	name            string
	inVPC           ec2types.Filter
	inside, outside []ec2types.Subnet
}

// zoneToCut refuses a cut that would reach beyond a subnet's zone, prove nothing, or keep the caller from undoing it.
func (c Clients) zoneToCut(ctx context.Context, subnet string) (z zone, err error) {
	own, err := paged.Subnets(ctx, c.ec2(), paged.Filter("subnet-id", subnet))
	if err != nil || len(own) == 0 {
		return z, cmp.Or(err, errors.New(subnet+" has gone"))
	}
	z.name, z.inVPC = *own[0].AvailabilityZone, paged.Filter("vpc-id", *own[0].VpcId)
	all, err := paged.Subnets(ctx, c.ec2(), z.inVPC)
	for _, subnet := range all {
		if *subnet.AvailabilityZone == z.name {
			z.inside = append(z.inside, subnet)
		} else {
			z.outside = append(z.outside, subnet)
		}
	}
	if len(z.inside) > mostTargets {
		return z, fmt.Errorf("%s has %d subnets, and one experiment can cut %d", z.name, len(z.inside), mostTargets)
	}
	return z, cmp.Or(err, c.checkGateways(ctx, z), c.checkControlPlane(ctx, subnet), c.checkCaller(ctx, z))
}

func (z zone) has(subnet *string) bool {
	return subnet != nil && slices.ContainsFunc(z.inside, func(s ec2types.Subnet) bool { return *s.SubnetId == *subnet })
}

func (c Clients) checkGateways(ctx context.Context, z zone) error {
	gateways, err := paged.NATGateways(ctx, c.ec2(), z.inVPC)
	tables, tablesErr := paged.RouteTables(ctx, c.ec2(), z.inVPC)
	for _, subnet := range z.outside {
		for _, route := range routesOf(tables, *subnet.SubnetId) {
			if slices.ContainsFunc(gateways, func(gateway ec2types.NatGateway) bool {
				return *gateway.NatGatewayId == sdk.ToString(route.NatGatewayId) && z.has(gateway.SubnetId)
			}) {
				return fmt.Errorf("the NAT gateway %s in %s also serves %s", *route.NatGatewayId, z.name, *subnet.AvailabilityZone)
			}
		}
	}
	return cmp.Or(err, tablesErr)
}

func routesOf(tables []ec2types.RouteTable, subnet string) (main []ec2types.Route) {
	for _, table := range tables {
		for _, association := range table.Associations {
			if sdk.ToString(association.SubnetId) == subnet {
				return table.Routes
			} else if sdk.ToBool(association.Main) {
				main = table.Routes
			}
		}
	}
	return main
}

// checkControlPlane matters because the cut is a network ACL, which spares the traffic within a subnet.
func (c Clients) checkControlPlane(ctx context.Context, subnet string) error {
	found, err := paged.Interfaces(ctx, c.ec2(),
		paged.Filter("subnet-id", subnet), paged.Filter("description", "Amazon EKS *"))
	if len(found) > 0 {
		return fmt.Errorf("EKS's %s is in %s, so a node there would stay ready", *found[0].NetworkInterfaceId, subnet)
	}
	return err
}

// checkCaller looks for this machine among the zone's instances, addresses and pods.
func (c Clients) checkCaller(ctx context.Context, z zone) error {
	inside := fmt.Errorf("shakedown itself runs in %s, and could not undo the cut", z.name)
	// The session of an instance's role is named after it, which also finds a container behind a bridge.
	if session := path.Base(c.Cloud.Caller); strings.HasPrefix(session, "i-") {
		instances, err := paged.Instances(ctx, c.ec2(), paged.Filter("instance-id", session))
		if err != nil || (len(instances) > 0 && z.has(instances[0].SubnetId)) {
			return cmp.Or(err, inside)
		}
	}
	addresses, err := net.InterfaceAddrs()
	var pods corev1.PodList
	var nodes corev1.NodeList
	inZone := client.MatchingLabels{corev1.LabelTopologyZone: z.name}
	if err := cmp.Or(err, c.Kube.List(ctx, &pods), c.Kube.List(ctx, &nodes, inZone)); err != nil {
		return err
	}
	for _, address := range addresses {
		prefix, _ := netip.ParsePrefix(address.String())
		own := prefix.Addr()
		if slices.ContainsFunc(z.inside, func(subnet ec2types.Subnet) bool {
			block, _ := netip.ParsePrefix(sdk.ToString(subnet.CidrBlock))
			return block.Contains(own)
		}) || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return own.IsGlobalUnicast() && pod.Status.PodIP == own.String() &&
				slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })
		}) {
			return inside
		}
	}
	return nil
}
