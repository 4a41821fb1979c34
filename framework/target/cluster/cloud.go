package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/analysis/evidence"
	"github.com/shakedown/shakedown/internal/cloud/account"
	"github.com/shakedown/shakedown/internal/kube"
	"github.com/shakedown/shakedown/internal/text"
)

func (c *Cluster) connectCloud(ctx context.Context) error {
	config, onAWS := c.options.Config, c.serves("karpenter.k8s.aws", "EC2NodeClass")
	var nodes corev1.NodeList
	switch err := c.client.List(ctx, &nodes); {
	case err != nil:
		return fmt.Errorf("listing nodes: %w", err)
	case config.AWS != nil && !onAWS:
		return errors.New("the configuration has the key aws, but the cluster has no EC2NodeClass")
	case config.Azure != nil && !c.serves("karpenter.azure.com", "AKSNodeClass"):
		return errors.New("the configuration has the key azure, but the cluster has no AKSNodeClass")
	case config.Azure != nil:
		return c.connectAzure(ctx, *config.Azure, nodes.Items)
	case !onAWS:
		return nil
	}
	err := c.connectAWS(ctx, *cmp.Or(config.AWS, &AWS{}), kube.Pointers(nodes.Items))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, account.ErrOther):
		return err
	case config.AWS != nil:
		return fmt.Errorf("no access to AWS: %w", err)
	}
	c.Notes = append(c.Notes, "There is no access to AWS: "+text.OneLine(err.Error(), 300))
	return nil
}

func (c *Cluster) connectAzure(ctx context.Context, where Azure, nodes []corev1.Node) error {
	// Another group would list no machine of a run's, and so no leak. A provider id is a machine's full name.
	group := "/subscriptions/" + where.Subscription + "/resourceGroups/" + where.NodeResourceGroup + "/"
	if !slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		return strings.Contains(strings.ToLower(node.Spec.ProviderID), strings.ToLower(group))
	}) {
		return fmt.Errorf("no node is in %s, which the configuration's key azure names", group)
	}
	name, options := azureCloudOf(nodes)
	credential, err := azidentity.NewDefaultAzureCredential(
		&azidentity.DefaultAzureCredentialOptions{ClientOptions: options.ClientOptions})
	if err == nil {
		c.provider, err = newAzureProvider(where, credential, options)
	}
	if err == nil {
		_, err = c.provider.Machines(ctx, kube.RunPrefix)
	}
	if err != nil {
		return fmt.Errorf("no access to %s: %w", name, err)
	}
	return nil
}

func (c *Cluster) connectAWS(ctx context.Context, where AWS, nodes []*corev1.Node) error {
	access, err := account.Load(ctx, cmp.Or(where.Region, account.Region(nodes)))
	if err != nil {
		return err
	}
	caller, err := sts.NewFromConfig(access).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return err
	}
	classes, err := c.nodeClasses(ctx)
	if err == nil {
		err = account.Confirm(ctx, ec2.NewFromConfig(access), nodes, evidence.SubnetIDs(classes))
	}
	if err != nil {
		return fmt.Errorf("as %s: %w", *caller.Arn, err)
	}
	access.APIOptions = append(access.APIOptions, c.haltOnExpiry)
	c.cloud = &target.Cloud{
		Config: access, Caller: *caller.Arn, Minute: time.Minute, FISRole: where.FISRole, KarpenterRole: where.KarpenterRole,
	}
	c.provider = ec2Provider{ec2.NewFromConfig(access)}
	return nil
}

func (c *Cluster) nodeClasses(ctx context.Context) ([]*evidence.NodeClass, error) {
	var stored unstructured.UnstructuredList
	stored.SetGroupVersionKind(kube.EC2NodeClass("").GroupVersionKind())
	if err := c.client.List(ctx, &stored); err != nil {
		return nil, err
	}
	var classes []*evidence.NodeClass
	encoded, err := json.Marshal(kube.Pointers(stored.Items))
	err = errors.Join(err, json.Unmarshal(encoded, &classes))
	return classes, err
}

// haltOnExpiry keeps credentials that have run out from showing as one inconclusive spec after another.
func (c *Cluster) haltOnExpiry(stack *middleware.Stack) error {
	codes := []string{
		"ExpiredToken", "ExpiredTokenException", "RequestExpired", "AuthFailure", "InvalidClientTokenId",
		"UnrecognizedClientException",
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("HaltOnExpiry",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
			out middleware.InitializeOutput, metadata middleware.Metadata, err error,
		) {
			out, metadata, err = next.HandleInitialize(ctx, in)
			if err == nil || ctx.Err() != nil {
				return out, metadata, err
			}
			refusal, refused := errors.AsType[smithy.APIError](err)
			_, unavailable := c.cloud.Config.Credentials.Retrieve(ctx)
			if unavailable != nil || (refused && slices.Contains(codes, refusal.ErrorCode())) {
				c.Halt(fmt.Errorf("the credentials for AWS have expired or were revoked: %w", err))
			}
			return out, metadata, err
		}), middleware.Before)
}
