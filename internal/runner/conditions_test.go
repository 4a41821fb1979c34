package runner

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/shakedown/shakedown/internal/session"
)

func TestShardsJoinOnlyUnderTheSameConditions(t *testing.T) {
	g := NewWithT(t)
	division := func(args ...string) string {
		var options Options
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		options.BindFlags(flags)
		g.Expect(flags.Parse(args)).To(Succeed())
		g.Expect(options.TakeShard([]session.Spec{{ID: "a"}, {ID: "b"}})).Error().NotTo(HaveOccurred())
		return options.taken.Division
	}
	plain := division("--shard=1/2")
	for _, flag := range []string{"--report-dir=other", "--kubeconfig=/job/2", "--setup=/job/2", "--karpenter=v1.14.1"} {
		g.Expect(division("--shard=2/2", flag)).To(Equal(plain), flag)
	}
	for _, flag := range []string{"--karpenter-memory=512Mi", "--cloud-throttle=0.2", "--without-faults", "--nodes=9"} {
		g.Expect(division("--shard=2/2", flag)).To(And(Not(Equal(plain)), Equal(division("--shard=1/2", flag))), flag)
	}
}
