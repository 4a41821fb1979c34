package evidence

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	"github.com/awslabs/operatorpkg/status"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/kube"
)

// UseAWS has the collector also describe instances and their network. It only ever reads.
func (c *Collector) UseAWS(config sdk.Config) { c.aws = &config }

// collectCloud makes a gap of every call that fails, since the cloud's evidence is optional.
func (c *Collector) collectCloud(ctx context.Context, s *Snapshot) {
	const idsPerFilter = 200
	config := c.aws.Copy()
	config.Region = cmp.Or(account.Region(s.Nodes), config.Region)
	cloud := ec2.NewFromConfig(config)
	if err := account.Confirm(ctx, cloud, s.Nodes, SubnetIDs(s.NodeClasses)); err != nil {
		s.skip("AWS", err.Error())
		return
	}
	subnets, err := paged.Subnets(ctx, cloud)
	own, vpcs := SubnetIDs(s.NodeClasses), sets.New[string]()
	for _, subnet := range subnets {
		if slices.Contains(own, sdk.ToString(subnet.SubnetId)) {
			vpcs.Insert(sdk.ToString(subnet.VpcId))
		}
	}
	var inVPC []ec2types.Filter
	if len(vpcs) > 0 {
		inVPC = []ec2types.Filter{paged.Filter("vpc-id", sets.List(vpcs)...)}
		subnets = slices.DeleteFunc(subnets, func(n ec2types.Subnet) bool { return !vpcs.Has(sdk.ToString(n.VpcId)) })
	}
	keep(s, "Subnets", subnets, err)
	tables, err := paged.RouteTables(ctx, cloud, inVPC...)
	keep(s, "RouteTables", tables, err)
	endpoints, err := paged.Endpoints(ctx, cloud, inVPC...)
	keep(s, "VpcEndpoints", endpoints, err)
	gateways, err := paged.NATGateways(ctx, cloud, inVPC...)
	keep(s, "NatGateways", gateways, err)

	var launched, joining []string
	for _, claim := range s.NodeClaims {
		if id := kube.InstanceID(claim.Status.ProviderID); strings.HasPrefix(id, "i-") {
			launched = append(launched, id)
			// StatusConditions would write to the claim, whose parts a mirror shares with others.
			if !slices.ContainsFunc(claim.Status.Conditions, func(is status.Condition) bool {
				return is.Type == karpv1.ConditionTypeInitialized && is.IsTrue()
			}) {
				joining = append(joining, id)
			}
		}
	}
	for ids := range slices.Chunk(launched, idsPerFilter) {
		instances, err := paged.Instances(ctx, cloud, paged.Filter("instance-id", ids...))
		keep(s, "Instances", instances, err)
	}
	collectConsoles(ctx, cloud, s, joining)
}

func collectConsoles(ctx context.Context, cloud *ec2.Client, s *Snapshot, ids []string) {
	const most = 20
	for _, id := range ids[:min(len(ids), most)] {
		reply, err := cloud.GetConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: &id, Latest: new(true)})
		if failure, ok := errors.AsType[smithy.APIError](err); ok && failure.ErrorCode() == "UnsupportedOperation" {
			// Only Nitro has the latest.
			reply, err = cloud.GetConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: &id})
		} else if ok && failure.ErrorCode() == "InvalidInstanceID.NotFound" {
			continue // It is too new.
		}
		if err != nil {
			s.skip("the instances' consoles", err.Error())
			return
		}
		output, _ := base64.StdEncoding.DecodeString(sdk.ToString(reply.Output))
		s.Cloud.add(Cloud{Consoles: []Console{{id, string(output)}}}, Position{})
	}
}

// SubnetIDs lists the subnets that Karpenter has resolved for some node classes.
func SubnetIDs(classes []*NodeClass) (ids []string) {
	for _, class := range classes {
		for _, subnet := range class.Status.Subnets {
			ids = append(ids, subnet.ID)
		}
	}
	return ids
}

// keep reads the SDK's items as it would the aws command's, whose JSON has the same names.
func keep[Item any](s *Snapshot, key string, items []Item, err error) {
	reply, _ := json.Marshal(map[string][]Item{key: items}) // The SDK's types always encode.
	var more *Cloud
	if err == nil {
		more, err = decodeCloud(reply)
	}
	if err != nil {
		s.skip("EC2's "+key, err.Error())
	} else if more != nil {
		s.Cloud.add(*more, Position{})
	}
}
