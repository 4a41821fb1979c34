package runner

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shakedown/shakedown/internal/session"
	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// shardFlag is I/N. Its zero value is the whole run.
type shardFlag struct{ index, of int }

func (*shardFlag) Type() string { return "I/N" }

func (s *shardFlag) String() string {
	if s.of == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index, s.of)
}

func (s *shardFlag) Set(value string) error {
	before, after, _ := strings.Cut(value, "/")
	index, indexErr := strconv.Atoi(strings.TrimSpace(before))
	of, ofErr := strconv.Atoi(strings.TrimSpace(after))
	if cmp.Or(indexErr, ofErr) != nil || index < 1 || index > of {
		return errors.New("write the shard's number, counted from 1, and how many there are, as in 2/4")
	}
	s.index, s.of = index, of
	return nil
}

// TakeShard returns those of the selected specs that --shard leaves to this run.
func (o *Options) TakeShard(selected []session.Spec) ([]session.Spec, error) {
	if o.shard.of <= 1 {
		return selected, nil
	}
	if len(selected) < o.shard.of {
		return nil, fmt.Errorf("--shard %s: %s cannot fill %d shards", &o.shard, text.Count(len(selected), "spec"),
			o.shard.of)
	}
	shardOf, division := divide(selected, o.shard.of), sha256.New()
	for _, spec := range selected {
		fmt.Fprintln(division, spec.ID, spec.Digest, shardOf[spec.ID])
	}
	for _, workload := range o.own.Workloads {
		fmt.Fprintln(division, workload.Digest)
	}
	fmt.Fprintln(division, o.conditions())
	o.whole = selected
	o.taken = reports.Shard{Index: o.shard.index, Of: o.shard.of, Division: fmt.Sprintf("%x", division.Sum(nil)[:8])}
	return slices.DeleteFunc(slices.Clone(selected), func(spec session.Spec) bool {
		return shardOf[spec.ID] != o.shard.index
	}), nil
}

// conditions are the flags that all shards of a run must share. The others name a place, which may differ between jobs,
// or something whose digest or version is compared instead.
func (o *Options) conditions() []string {
	others := []string{
		"--kubeconfig", "--context", "--config", "--kind-cluster", "--program", "--replay",
		"--target", "--setup", "--cluster", "--remote", "--var", "--karpenter", "--kubevirt", "--workload", "--values",
		"--scenario",
	}
	return slices.DeleteFunc(o.given(""), func(flag string) bool {
		name, _, _ := strings.Cut(flag, "=")
		return slices.Contains(others, name)
	})
}

// divide gives each spec, from the longest, to the shard that has least to do. Shards count from 1.
// Jobs that never meet must agree, so neither the seed nor the machine has a say.
func divide(specs []session.Spec, shards int) map[string]int {
	shardOf, loads := map[string]int{}, make([]time.Duration, shards)
	for _, spec := range slices.SortedFunc(slices.Values(specs), func(a, b session.Spec) int {
		return cmp.Or(cmp.Compare(b.Takes, a.Takes), cmp.Compare(a.ID, b.ID))
	}) {
		least := slices.Index(loads, slices.Min(loads))
		shardOf[spec.ID], loads[least] = least+1, loads[least]+spec.Takes
	}
	return shardOf
}
