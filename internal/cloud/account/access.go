package account

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
)

// Load takes the aws command's credentials. Without a region, it takes the profile's.
func Load(ctx context.Context, region string) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithRetryer(Retryer))
}

// Retryer sits out throttling for minutes, since a burst of Karpenter's uses up the rate of the whole account,
// and a clean-up that gives up leaves metal running. Other errors get the SDK's three attempts.
func Retryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter, o.Backoff = 20, ratelimit.None, retry.BackoffDelayerFunc(pause)
	})
}

func pause(attempt int, err error) (time.Duration, error) {
	throttled := retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
	switch {
	case throttled:
		return rand.N(min(50*time.Millisecond<<attempt, retry.DefaultMaxBackoff)), nil
	case attempt < retry.DefaultMaxAttempts:
		return rand.N(time.Second << attempt), nil
	}
	return 0, err
}
