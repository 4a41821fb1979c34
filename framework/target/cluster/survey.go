package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

// Survey is what must be known of a cluster to set it up for runs.
type Survey struct {
	Layout Layout
	Pools  []string
	// At most one of these is set. The scope has no FISRole yet.
	AWS   *policy.Scope
	Azure *Azure
	// EKS is set if that service knows the cluster, and AccessEntries if it admits roles by those.
	EKS, AccessEntries bool
	Notes              []string
}

// TakeSurvey only reads, and needs none of a run's rights.
func TakeSurvey(ctx context.Context, options Options) (survey Survey, err error) {
	c, err := dial(ctx, options)
	if err != nil {
		return survey, err
	}
	defer c.Close()
	if !c.serves("karpenter.sh", "NodePool") {
		return survey, fmt.Errorf("the cluster of context %s has no Karpenter v1, so no spec could run", options.Context)
	}
	var (
		nodes corev1.NodeList
		pools karpv1.NodePoolList
	)
	if err := errors.Join(c.discover(ctx), c.client.List(ctx, &nodes), c.client.List(ctx, &pools)); err != nil {
		return survey, err
	}
	survey = Survey{Layout: c.layout}
	for _, pool := range pools.Items {
		if pool.Spec.Template.Labels[kube.LabelRun] == "" {
			survey.Pools = append(survey.Pools, pool.Name)
		}
	}
	switch {
	case c.serves("karpenter.k8s.aws", "EC2NodeClass"):
		err = c.surveyAWS(ctx, kube.Pointers(nodes.Items), &survey)
	case c.serves("karpenter.azure.com", "AKSNodeClass"):
		if survey.Azure = azureOf(nodes.Items); survey.Azure == nil {
			c.Notes = append(c.Notes, "No node names its resource group, so the configuration has no key azure.")
		}
	}
	survey.Notes = c.Notes
	return survey, err
}

func azureOf(nodes []corev1.Node) *Azure {
	for _, node := range nodes {
		id, err := arm.ParseResourceID(strings.TrimPrefix(node.Spec.ProviderID, "azure://"))
		if err == nil && id.ResourceGroupName != "" {
			return &Azure{Subscription: id.SubscriptionID, NodeResourceGroup: id.ResourceGroupName}
		}
	}
	return nil
}

func (c *Cluster) surveyAWS(ctx context.Context, nodes []*corev1.Node, survey *Survey) error {
	if err := c.connectAWS(ctx, AWS{}, nodes); err != nil {
		return fmt.Errorf("the roles are written for the cluster's account, but there is no access to AWS: %w", err)
	}
	scope := new(c.scope(ctx))
	if survey.AWS = scope; scope.Cluster == "" {
		return errors.New("the cluster's name in AWS is neither Karpenter's CLUSTER_NAME nor in the tags of an instance")
	}
	service := eks.NewFromConfig(c.cloud.Config)
	described, err := service.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &scope.Cluster})
	if _, notEKS := errors.AsType[*ekstypes.ResourceNotFoundException](err); err != nil && !notEKS {
		return fmt.Errorf("asking EKS how the cluster admits roles: %w", err)
	}
	if survey.EKS = err == nil; survey.EKS && described.Cluster.AccessConfig != nil {
		survey.AccessEntries = described.Cluster.AccessConfig.AuthenticationMode != ekstypes.AuthenticationModeConfigMap
	}
	if scope.Controllers {
		if scope.KarpenterRole, err = c.karpenterRole(ctx, service, scope.Cluster); err != nil {
			scope.Controllers = false
			c.Notes = append(c.Notes, "Faults in Karpenter's calls get no rights, since its role was not found: "+
				text.OneLine(err.Error(), 300))
		}
	}
	return nil
}

// karpenterRole is in a pod's environment if it comes with the service account, and else a Pod Identity.
func (c *Cluster) karpenterRole(ctx context.Context, service *eks.Client, cluster string) (string, error) {
	var pods corev1.PodList
	if err := c.client.List(ctx, &pods, client.InNamespace(c.layout.Karpenter)); err != nil {
		return "", err
	}
	for _, pod := range pods.Items {
		if !kube.IsKarpenter(pod.Labels) {
			continue
		} else if role := kube.Variable("AWS_ROLE_ARN", pod.Spec.Containers...).Value; role != "" {
			return role, nil
		}
		wanted := &eks.ListPodIdentityAssociationsInput{
			ClusterName: &cluster, Namespace: &pod.Namespace, ServiceAccount: &pod.Spec.ServiceAccountName,
		}
		found, err := paged.All(ctx, eks.NewListPodIdentityAssociationsPaginator(service, wanted),
			func(page *eks.ListPodIdentityAssociationsOutput) []ekstypes.PodIdentityAssociationSummary {
				return page.Associations
			})
		if err != nil {
			return "", err
		} else if len(found) == 0 {
			break
		}
		identity, err := service.DescribePodIdentityAssociation(ctx,
			&eks.DescribePodIdentityAssociationInput{ClusterName: &cluster, AssociationId: found[0].AssociationId})
		if err != nil {
			return "", err
		}
		return sdk.ToString(identity.Association.RoleArn), nil
	}
	return "", errors.New("no pod of Karpenter's has a role by its service account or by Pod Identity")
}

// nameInAWS is empty if neither Karpenter's settings nor a NodeClaim's instance tell it.
func (c *Cluster) nameInAWS(ctx context.Context) string {
	var claims karpv1.NodeClaimList
	if c.name != "" || c.client.List(ctx, &claims) != nil {
		return c.name
	}
	for _, claim := range claims.Items {
		if claim.Status.ProviderID == "" {
			continue
		}
		instances, _ := paged.Instances(ctx, ec2.NewFromConfig(c.cloud.Config),
			paged.Filter("instance-id", kube.InstanceID(claim.Status.ProviderID)))
		for _, instance := range instances {
			for _, tag := range instance.Tags {
				if name, found := strings.CutPrefix(sdk.ToString(tag.Key), policy.ClusterTag); found {
					return name
				}
			}
		}
		break
	}
	return ""
}
