package signoff

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// requireShards refuses a divided run that is not all there, also if the policy needs none of the specs that are
// missing: they may have failed.
func (d *decision) requireShards(c column) {
	type whole struct {
		target, division string
		of               int
	}
	shards := lo.Filter(c.runs, func(run *reports.Run, _ int) bool { return run.Shard.Of > 0 })
	wholes := lo.PartitionBy(shards, func(run *reports.Run) whole {
		return whole{targetOf(run), run.Shard.Division, run.Shard.Of}
	})
	for _, runs := range wholes {
		var missing []string
		of := runs[0].Shard.Of
		for index := 1; index <= of; index++ {
			if !slices.ContainsFunc(runs, func(run *reports.Run) bool { return run.Shard.Index == index }) {
				missing = append(missing, fmt.Sprintf("%d/%d", index, of))
			}
		}
		if missing == nil {
			continue
		}
		d.refuse(fmt.Sprintf("%s: %s missing of the run of %q on %s: %s.", d.nameOf(c), text.Count(len(missing), "shard"),
			runs[0].Filter, targetOf(runs[0]), text.List(missing)))
		if len(wholes) > 1 {
			d.note("Shards join only if they divided the same specs, labs and scenarios in the same way. " +
				"Give all the same flags and the same release of shakedown.")
		}
	}
}
