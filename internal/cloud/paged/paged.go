// Package paged reads the AWS SDK's paginators to their end.
package paged

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Paginator is any of the SDK's.
type Paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(ctx context.Context, options ...func(*Options)) (*Page, error)
}

// All joins the items of all pages. Without an error the list is never nil.
func All[Page, Options, Item any](
	ctx context.Context, pages Paginator[Page, Options], itemsOf func(*Page) []Item,
) ([]Item, error) {
	all := []Item{}
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, itemsOf(page)...)
	}
	return all, nil
}

// These are the largest pages. EC2 throttles a request without a size sooner, and in a large account it times out.
const perPage, routeTablesPerPage = 1000, 100

// Filter is one of EC2's. The lists below hold what matches all of theirs.
func Filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// Instances takes no ids. Unlike a list of ids, a filter does not fail for one that is not known yet.
func Instances(ctx context.Context, client *ec2.Client, filters ...types.Filter) ([]types.Instance, error) {
	input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeInstancesPaginator(client, input),
		func(page *ec2.DescribeInstancesOutput) (instances []types.Instance) {
			for _, reservation := range page.Reservations {
				instances = append(instances, reservation.Instances...)
			}
			return instances
		})
}

func Subnets(ctx context.Context, client *ec2.Client, filters ...types.Filter) ([]types.Subnet, error) {
	input := &ec2.DescribeSubnetsInput{Filters: filters, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeSubnetsPaginator(client, input),
		func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}

func RouteTables(ctx context.Context, client *ec2.Client, filters ...types.Filter) ([]types.RouteTable, error) {
	input := &ec2.DescribeRouteTablesInput{Filters: filters, MaxResults: new(int32(routeTablesPerPage))}
	return All(ctx, ec2.NewDescribeRouteTablesPaginator(client, input),
		func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
}

func Endpoints(ctx context.Context, client *ec2.Client, filters ...types.Filter) ([]types.VpcEndpoint, error) {
	input := &ec2.DescribeVpcEndpointsInput{Filters: filters, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeVpcEndpointsPaginator(client, input),
		func(page *ec2.DescribeVpcEndpointsOutput) []types.VpcEndpoint { return page.VpcEndpoints })
}

func NATGateways(ctx context.Context, client *ec2.Client, filters ...types.Filter) ([]types.NatGateway, error) {
	input := &ec2.DescribeNatGatewaysInput{Filter: filters, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeNatGatewaysPaginator(client, input),
		func(page *ec2.DescribeNatGatewaysOutput) []types.NatGateway { return page.NatGateways })
}

func Interfaces(ctx context.Context, client *ec2.Client, of ...types.Filter) ([]types.NetworkInterface, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: of, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeNetworkInterfacesPaginator(client, input),
		func(page *ec2.DescribeNetworkInterfacesOutput) []types.NetworkInterface {
			return page.NetworkInterfaces
		})
}

func SpotRequests(ctx context.Context, client *ec2.Client, of ...types.Filter) ([]types.SpotInstanceRequest, error) {
	input := &ec2.DescribeSpotInstanceRequestsInput{Filters: of, MaxResults: new(int32(perPage))}
	return All(ctx, ec2.NewDescribeSpotInstanceRequestsPaginator(client, input),
		func(page *ec2.DescribeSpotInstanceRequestsOutput) []types.SpotInstanceRequest {
			return page.SpotInstanceRequests
		})
}
