package cluster

import (
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v6"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/kube"
)

// Azure allows no slash in a tag's name.
const tagPool = "karpenter.sh_nodepool"

// azureProvider is the node resource group of an AKS cluster.
type azureProvider struct {
	client *armcompute.VirtualMachinesClient
	group  string
}

// azureCloudOf goes by the nodes' region. Each of Azure's clouds has its own endpoints for logins and for resources.
func azureCloudOf(nodes []corev1.Node) (name string, options *arm.ClientOptions) {
	name, options = "Azure", &arm.ClientOptions{}
	switch region := strings.ToLower(account.Region(kube.Pointers(nodes))); {
	case strings.HasPrefix(region, "usgov"), strings.HasPrefix(region, "usdod"):
		name, options.Cloud = "Azure Government", cloud.AzureGovernment
	case strings.HasPrefix(region, "china"):
		name, options.Cloud = "Azure China", cloud.AzureChina
	}
	return name, options
}

// newAzureProvider makes no call. The options may be nil.
func newAzureProvider(in Azure, credential azcore.TokenCredential, options *arm.ClientOptions) (azureProvider, error) {
	client, err := armcompute.NewVirtualMachinesClient(in.Subscription, credential, options)
	return azureProvider{client, in.NodeResourceGroup}, err
}

func (p azureProvider) Machines(ctx context.Context, poolPrefix string) (machines []target.Machine, err error) {
	for pages := p.client.NewListPager(p.group, nil); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, vm := range page.Value {
			if pool := vm.Tags[tagPool]; pool != nil && strings.HasPrefix(*pool, poolPrefix) {
				machines = append(machines, target.Machine(ptr.Deref(vm.Name, "")))
			}
		}
	}
	return machines, nil
}

func (p azureProvider) Remove(ctx context.Context, machine target.Machine) error {
	_, err := p.client.BeginDelete(ctx, p.group, string(machine), nil)
	return err
}

// Evict implements target.Evicter. The machine goes about 30 s later.
func (p azureProvider) Evict(ctx context.Context, machine target.Machine) error {
	_, err := p.client.SimulateEviction(ctx, p.group, string(machine), nil)
	return err
}

// ec2Provider is one region of an AWS account.
type ec2Provider struct{ client *ec2.Client }

func (p ec2Provider) Machines(ctx context.Context, poolPrefix string) (machines []target.Machine, err error) {
	instances, err := paged.Instances(ctx, p.client,
		paged.Filter("tag:"+karpv1.NodePoolLabelKey, poolPrefix+"*"),
		paged.Filter("instance-state-name", "pending", "running", "stopping", "stopped"))
	for _, instance := range instances {
		machines = append(machines, target.Machine(*instance.InstanceId))
	}
	return machines, err
}

func (p ec2Provider) Remove(ctx context.Context, machine target.Machine) error {
	_, err := p.client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{string(machine)}})
	return err
}
