package target

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	"github.com/aws/aws-sdk-go-v2/service/fis/types"
)

// ErrEmergencyStop means that somebody wants no more faults.
var ErrEmergencyStop = errors.New("there was an emergency stop")

// CheckSafetyLever fails unless FIS's lever is disengaged. It does nothing where FIS is not used.
func (c *Cloud) CheckSafetyLever(ctx context.Context) error {
	if c == nil || c.FISRole == "" {
		return nil
	}
	reply, err := fis.NewFromConfig(c.Config).GetSafetyLever(ctx, &fis.GetSafetyLeverInput{Id: new("default")})
	if err != nil {
		return fmt.Errorf("reading FIS's safety lever: %w", err)
	}
	if state := reply.SafetyLever.State; state.Status != types.SafetyLeverStatusDisengaged {
		return fmt.Errorf("%w: FIS's safety lever is %s: %s", ErrEmergencyStop, state.Status, aws.ToString(state.Reason))
	}
	return nil
}
