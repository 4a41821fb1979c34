package account

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	. "github.com/onsi/gomega"
)

// hasty gives up when the real one does, but does not wait.
type hasty struct{ aws.RetryerV2 }

func (h hasty) RetryDelay(attempt int, cause error) (time.Duration, error) {
	_, err := h.RetryerV2.RetryDelay(attempt, cause)
	return 0, err
}

func TestOnlyThrottlingIsSatOut(t *testing.T) {
	for code, attempts := range map[string]int{"ThrottlingException": 20, "InternalError": retry.DefaultMaxAttempts} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("X-Amzn-Errortype", code)
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		defer server.Close()
		_, err := fis.NewFromConfig(aws.Config{
			Region: "us-west-2", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("a", "b", ""),
			Retryer: func() aws.Retryer { return hasty{Retryer().(aws.RetryerV2)} },
		}).ListExperiments(t.Context(), nil)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(code)))
		NewWithT(t).Expect(calls.Load()).To(BeEquivalentTo(attempts))
	}
}
