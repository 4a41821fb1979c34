package runner_test

import (
	"flag"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/runner"
	"github.com/shakedown/shakedown/internal/session"
)

func takeShard(shard, filter string) ([]session.Spec, error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	options := runner.BindGoFlags(flags)
	if err := flags.Parse([]string{"--shard", shard}); err != nil {
		return nil, err
	}
	return options.TakeShard(lo.Must(options.Select(filter, "")))
}

func TestShardsHoldEverySpecOnceAndTakeAlike(t *testing.T) {
	g, id := NewWithT(t), func(spec session.Spec, _ int) string { return spec.ID }
	whole := lo.Map(lo.Must(new(runner.Options).Select(runner.DefaultFilter, "")), id)
	for _, of := range []int{1, 2, 4, 7} {
		var all []string
		var loads []time.Duration
		for i := range of {
			specs, err := takeShard(fmt.Sprintf("%d/%d", i+1, of), runner.DefaultFilter)
			g.Expect(err).NotTo(HaveOccurred())
			all = append(all, lo.Map(specs, id)...)
			loads = append(loads, lo.SumBy(specs, func(spec session.Spec) time.Duration { return spec.Takes }))
		}
		g.Expect(slices.Sorted(slices.Values(all))).To(Equal(slices.Sorted(slices.Values(whole))))
		g.Expect(slices.Max(loads).Seconds() / slices.Min(loads).Seconds()).To(BeNumerically("~", 1, 0.05))
	}
}

func TestAShardThatCannotBeIsRefused(t *testing.T) {
	g := NewWithT(t)
	for _, shard := range []string{"0/4", "5/4", "2", "2/", "/4", "-1/-1", "1/2/3", "1.5/4", "2 of 4"} {
		g.Expect(takeShard(shard, "smoke")).Error().To(MatchError(ContainSubstring("counted from 1")), shard)
	}
	g.Expect(takeShard("1/9", "smoke")).Error().To(MatchError("--shard 1/9: 8 specs cannot fill 9 shards"))
	g.Expect(takeShard(" 8 / 8 ", "smoke")).To(HaveLen(1))
}
