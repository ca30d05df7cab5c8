package audit

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// twins are one weight's updates on rank 0, and on another rank that holds the same elements.
type twins struct {
	rank         int
	first, other *record.UpdatedTensor
}

func replicas(s *step) (all []twins) {
	lead := s.lead()
	for rank := 1; rank < len(s.ranks); rank++ {
		own := s.ranks[rank]
		members := own.members()
		for _, t := range lead.Tensors {
			other, w := members[t.Weight], lead.process.Weights[t.Weight]
			if other == nil || w.Shards > 0 && rank%w.Shards != 0 {
				continue
			}
			if twin := own.process.Weights[t.Weight]; twin.Name == w.Name && slices.Equal(twin.Shape, w.Shape) && slices.Equal(twin.Held, w.Held) {
				all = append(all, twins{rank, t, other})
			}
		}
	}
	return all
}

func differing(s *step, differ func(a, b *record.UpdatedTensor) bool) []twins {
	return slices.DeleteFunc(replicas(s), func(t twins) bool { return !differ(t.first, t.other) })
}

func differentAtStart(s *step) []twins {
	return differing(s, func(a, b *record.UpdatedTensor) bool { return !equalBits(a.Before.Values, b.Before.Values) })
}

// differentGradients allows for a reduction whose order differs between ranks.
func differentGradients(s *step) []twins {
	return differing(s, func(a, b *record.UpdatedTensor) bool {
		first, other := vector{}, vector{}
		first.add(0, a.Gradient, 1)
		other.add(0, b.Gradient, 1)
		_, residual := first.fit(other)
		return residual > 1e-3 || !near(a.GradientNorm.Or(0), b.GradientNorm.Or(0), 1e-3)
	})
}

func ranksDiverge(r *Run) verdict {
	first := r.sound[0]
	switch reason := r.opaque(); {
	case len(first.ranks) == 1:
		return unchecked(oneRank)
	case reason != "":
		return unchecked("%s", reason)
	case replicas(first) == nil:
		return unchecked("each rank holds other weights, or other shards of them")
	}
	if atStart := differentAtStart(first); len(atStart) > 0 {
		// Ranks that share neither weights nor gradients may hold different parts of one model.
		return found(errorIf(r.lead.DDP || len(differentGradients(first)) == 0), first.lead().At, "Ranks start from different weights",
			"Before the first step, %s\nSeed every rank alike, or broadcast rank 0's weights, and change none after wrapping the model in DDP.", describeTwins(first, atStart))
	}
	for i, s := range r.sound {
		gradients := differentGradients(s)
		weights := differing(s, func(a, b *record.UpdatedTensor) bool { return a.Digest != b.Digest })
		if len(gradients) == 0 && len(weights) == 0 {
			continue
		}
		rejoins := func(later *step) bool {
			return later.primary == s.primary && len(differentAtStart(later)) == 0 && later.previous != nil && later.previous.rate() != 0
		}
		switch {
		case slices.ContainsFunc(r.sound[i+1:], rejoins):
			return found(job.Note, s.lead().At, "Ranks step apart and are joined again", "At step %d, %s Later they agree, as under local SGD.", s.number, describeTwins(s, slices.Concat(gradients, weights)))
		case len(gradients) > 0:
			t := gradients[0]
			return found(job.Error, callLine(s), "Ranks hold different gradients",
				"At step %d, %s The first has a norm of %.4g on rank 0, and %.4g on rank %d. Each rank trains a model of its own.\n"+
					"Call the DDP wrapper and not its module, and leave no_sync before the last micro-batch.",
				s.number, describeTwins(s, gradients), t.first.GradientNorm.Or(0), t.other.GradientNorm.Or(0), t.rank)
		case len(differing(s, updatesDiffer)) > 0:
			return found(job.Error, s.lead().At, "Ranks hold different weights",
				"After step %d, %s Their gradients agree.\nGive every rank the same rate, schedule and optimiser state.", s.number, describeTwins(s, weights))
		}
	}
	return held
}

// updatesDiffer passes over differences in the last bits.
func updatesDiffer(a, b *record.UpdatedTensor) bool {
	change, gap := vector{}, vector{}
	change.add(0, a.After.Values, 1)
	change.add(0, a.Before.Values, -1)
	gap.add(0, a.After.Values, 1)
	gap.add(0, b.After.Values, -1)
	return gap.dot(gap) > 1e-4*change.dot(change)
}

func callLine(s *step) *job.SourceLine {
	if len(s.lead().passes) > 0 && lastPass(s).CalledAt != nil {
		return lastPass(s).CalledAt
	}
	return s.lead().At
}

func describeTwins(s *step, all []twins) string {
	var weights []int
	for _, t := range all {
		if t.rank == all[0].rank && !slices.Contains(weights, t.first.Weight) {
			weights = append(weights, t.first.Weight)
		}
	}
	return fmt.Sprintf("ranks 0 and %d differ in %s.", all[0].rank, weightNames(s.lead().process, weights))
}
