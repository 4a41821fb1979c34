package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/framework/target"
	"github.com/shakedown/shakedown/internal/cloud/paged"
	"github.com/shakedown/shakedown/internal/cloud/policy"
	"github.com/shakedown/shakedown/internal/text"
)

// scope is what the run's rights in AWS have to cover.
func (c *Cluster) scope(ctx context.Context) policy.Scope {
	caller, _ := arn.Parse(c.cloud.Caller) // STS gave it.
	return policy.Scope{
		Partition: caller.Partition, Account: caller.AccountID, Region: c.cloud.Config.Region, Cluster: c.nameInAWS(ctx),
		FISRole: c.cloud.FISRole, KarpenterRole: c.cloud.KarpenterRole,
		Zone:        slices.Contains(c.options.Consents, target.ConsentZone),
		Controllers: slices.Contains(c.options.Consents, target.ConsentControllers),
	}
}

// checkAWS refuses only what a real call has shown. IAM's simulator lacks the keys that an organization's
// policies may ask for, so its denials are notes.
func (c *Cluster) checkAWS(ctx context.Context) (err error) {
	if c.cloud == nil {
		return nil
	}
	scope := c.scope(ctx)
	c.simulate(ctx, c.cloud.Caller, scope, scope.Caller())
	if scope.FISRole == "" {
		return nil
	}
	if scope.Controllers && scope.KarpenterRole == "" {
		c.Notes = append(c.Notes, "Faults in Karpenter's calls need aws.karpenterRole in the configuration.")
	}
	if err = c.checkFISRole(ctx, scope); err == nil {
		c.simulate(ctx, scope.FISRole, scope, scope.FIS())
	}
	return errors.Join(err, c.checkFIS(ctx))
}

// checkFISRole finds what would otherwise show as an experiment that fails, after a node has booted for it.
func (c *Cluster) checkFISRole(ctx context.Context, scope policy.Scope) error {
	if named, _ := arn.Parse(scope.FISRole); named.AccountID != scope.Account || named.Partition != scope.Partition {
		return fmt.Errorf("aws.fisRole must be in the cluster's account, as in %s", scope.Identity("role/NAME"))
	}
	found, err := iam.NewFromConfig(c.cloud.Config).
		GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(scope.FISRole))})
	switch _, absent := errors.AsType[*iamtypes.NoSuchEntityException](err); {
	case absent:
		return fmt.Errorf("the role %s of aws.fisRole does not exist; `shakedown init` writes it", scope.FISRole)
	case err != nil:
		return nil // The simulation says that nothing was checked.
	case !strings.Contains(sdk.ToString(found.Role.AssumeRolePolicyDocument), policy.FISService):
		return fmt.Errorf("the role %s of aws.fisRole does not trust %s", scope.FISRole, policy.FISService)
	}
	return nil
}

// checkFIS makes the calls without which a run could neither hear of an emergency stop nor clean up.
func (c *Cluster) checkFIS(ctx context.Context) error {
	client := fis.NewFromConfig(c.cloud.Config)
	leverErr := c.cloud.CheckSafetyLever(ctx)
	_, experimentsErr := client.ListExperiments(ctx, &fis.ListExperimentsInput{})
	_, templatesErr := client.ListExperimentTemplates(ctx, &fis.ListExperimentTemplatesInput{})
	return errors.Join(leverErr, experimentsErr, templatesErr)
}

func (c *Cluster) simulate(ctx context.Context, principal string, scope policy.Scope, wanted policy.Document) {
	denied, err := deniedActions(ctx, iam.NewFromConfig(c.cloud.Config), principal, scope, wanted)
	if err != nil {
		c.Notes = append(c.Notes,
			fmt.Sprintf("The rights of %s were not checked: %s", principal, text.OneLine(err.Error(), 300)))
	} else if len(denied) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("IAM's simulator denies %s rights that `shakedown init` writes, "+
			"so specs may end inconclusive: %s.", principal, strings.Join(denied, ", ")))
	}
}

func deniedActions(
	ctx context.Context, client *iam.Client, principal string, scope policy.Scope, wanted policy.Document,
) (denied []string, err error) {
	// A session's ARN lacks its role's path.
	if strings.Contains(principal, ":assumed-role/") {
		role, err := client.GetRole(ctx, &iam.GetRoleInput{RoleName: new(path.Base(path.Dir(principal)))})
		if err != nil {
			return nil, err
		}
		principal = *role.Role.Arn
	}
	for _, statement := range wanted.Statement {
		for requests := range slices.Chunk(statement.Examples(scope), len(statement.Action)) {
			question := &iam.SimulatePrincipalPolicyInput{
				PolicySourceArn: &principal, ActionNames: statement.Action, ResourceArns: []string{requests[0].Resource},
				ContextEntries: contextEntries(requests[0].Context),
			}
			results, err := paged.All(ctx, iam.NewSimulatePrincipalPolicyPaginator(client, question),
				func(page *iam.SimulatePrincipalPolicyOutput) []iamtypes.EvaluationResult {
					return page.EvaluationResults
				})
			if err != nil {
				return nil, err
			}
			for _, result := range results {
				if result.EvalDecision != iamtypes.PolicyEvaluationDecisionTypeAllowed {
					denied = append(denied, *result.EvalActionName)
				}
			}
		}
	}
	return lo.Uniq(denied), nil
}

func contextEntries(keys policy.Keys) (entries []iamtypes.ContextEntry) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		entries = append(entries, iamtypes.ContextEntry{
			ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: keys[key],
		})
	}
	return entries
}
