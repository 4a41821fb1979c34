package signoff

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/shakedown/shakedown/internal/text"
	"github.com/shakedown/shakedown/reports"
)

// requireShards refuses a divided run that is not all there, also if the policy needs none of the specs that are
// missing, or leaves their target out: they may have failed.
func (d *decision) requireShards(stored []reports.Stored) {
	shards := lo.FilterMap(stored, func(one reports.Stored, _ int) (*reports.Run, bool) {
		return one.Run, one.Damage == nil && one.Run.Shard.Of > 0
	})
	for _, leg := range lo.PartitionBy(shards, func(run *reports.Run) [4]string {
		c := columnOf(run)
		return [...]string{c.karpenter, c.kubeVirt, c.setup.Digest, targetOf(run)}
	}) {
		wholes := lo.PartitionBy(leg, func(run *reports.Run) reports.Shard {
			return reports.Shard{Of: run.Shard.Of, Division: run.Shard.Division}
		})
		for _, runs := range wholes {
			missing, c := missingShards(runs), columnOf(runs[0])
			if missing == nil {
				continue
			}
			c.runs = runs
			d.refuse(fmt.Sprintf("%s: %s missing of the run of %q on %s: %s.", d.nameOf(c), text.Count(len(missing), "shard"),
				runs[0].Filter, targetOf(runs[0]), text.List(missing)))
			if len(wholes) > 1 {
				d.note("Shards join only if they divided the same specs, labs and scenarios in the same way, " +
					"under the same conditions. Give all the same flags and the same release of shakedown.")
			}
		}
	}
}

func missingShards(runs []*reports.Run) (missing []string) {
	of := runs[0].Shard.Of
	for index := 1; index <= of; index++ {
		if !slices.ContainsFunc(runs, func(run *reports.Run) bool { return run.Shard.Index == index }) {
			missing = append(missing, fmt.Sprintf("%d/%d", index, of))
		}
	}
	return missing
}
