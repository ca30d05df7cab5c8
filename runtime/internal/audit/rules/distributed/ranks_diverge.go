/*
# ranks_diverge

Ranks that should hold the same model do not.

## What it finds

Data-parallel ranks start from different weights, or hold different gradients or weights after a step. The usual cause is a call of the module inside DDP's wrapper, which skips the averaging of gradients.

The rule follows the mesh. Under HSDP it compares the ranks that hold the same shard. Under tensor parallelism, a tensor that is not split, such as a norm's gain, must also stay equal within each group.

## Why it hurts

Each rank trains a model of its own, on its share of the data. Only rank 0's is saved.

## Example

Here `model` is a `DistributedDataParallel`.

```python
logits = model.module(ids)
```

Instead:

```python
logits = model(ids)
```

## When it may be a choice

Under local SGD, ranks step apart and are averaged later. If trainspec sees them agree again, the finding is a note.
*/

package distributed

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// differentGradients allows for a reduction whose order differs between ranks.
func differentGradients(s *facts.Step) []facts.Replica {
	return facts.Differing(s, func(a, b *record.UpdatedTensor) bool {
		return pointElsewhere(a, b) || !a.IsSummand && !numeric.Near(a.GradientNorm.Or(0), b.GradientNorm.Or(0), 1e-3)
	})
}

func pointElsewhere(a, b *record.UpdatedTensor) bool {
	if a.IsSummand || numeric.EqualBits(a.Gradient, b.Gradient) {
		return false
	}
	first, other := numeric.Vector{}, numeric.Vector{}
	first.Add(0, a.Gradient, 1)
	other.Add(0, b.Gradient, 1)
	_, residual := first.Fit(other)
	return residual > 1e-3
}

func init() {
	rule.Register(rule.Rule{
		Name: "ranks_diverge", Area: rule.Distributed, Topic: "same weights", Watched: rule.Throughout,
		AppliesTo: []facts.Need{facts.SeveralRanks}, Requires: []facts.Need{facts.SecondRank, facts.WholeGradients}, Check: ranksDiverge,
	})
}

func ranksDiverge(r *facts.Run) rule.Verdict {
	first := r.Finite[0]
	if facts.Replicas(first) == nil {
		return rule.DoesNotApply("each rank holds other weights, or other shards of them")
	}
	// Ranks that share neither weights nor gradients may hold different parts of one model.
	atStart, isOneModel := facts.DifferentAtStart(first), r.DeclaresDataParallel() || len(r.Lead.Mesh.Tensor) > 0 || len(differentGradients(first)) == 0
	if len(atStart) > 0 && r.IsLater() {
		return rule.Found(rule.ErrorIf(isOneModel), first.Lead().At, "Ranks have drifted apart",
			"Before step %d, %s\nLook for something that only some ranks do to the weights or the optimiser, such as loading a checkpoint, skipping a step or lowering the rate.",
			first.Number, describeTwins(first, atStart)).Of(subjectsOf(first, atStart))
	} else if len(atStart) > 0 {
		return rule.Found(rule.ErrorIf(isOneModel), first.Lead().At, "Ranks start from different weights",
			"Before the first step, %s\nSeed every rank alike, or broadcast rank 0's weights, and change none after wrapping the model in DDP.", describeTwins(first, atStart)).Of(subjectsOf(first, atStart))
	}
	for i, s := range r.Finite {
		gradients := differentGradients(s)
		weights := facts.Differing(s, func(a, b *record.UpdatedTensor) bool { return a.Digest != b.Digest })
		if len(gradients) == 0 && len(weights) == 0 {
			continue
		}
		switch {
		case rejoins(s, r.Finite[i+1:]):
			return rule.Found(job.Note, s.Lead().At, "Ranks step apart and are joined again", "At step %d, %s Later they agree, as under local SGD.", s.Number, describeTwins(s, slices.Concat(gradients, weights))).
				Of(subjectsOf(s, slices.Concat(gradients, weights)))
		case len(gradients) > 0 && gradients[0].InTensorGroup:
			return withinTensorGroup(s, gradients)
		case len(gradients) > 0:
			t := gradients[0]
			return rule.Found(job.Error, callLine(s), "Ranks hold different gradients",
				"At step %d, %s The first has a norm of %.4g on rank %d, and %.4g on rank %d. Each rank trains a model of its own.\n"+
					"Call the DDP wrapper and not its module, and leave no_sync before the last micro-batch.",
				s.Number, describeTwins(s, gradients), t.First.GradientNorm.Or(0), t.FirstRank, t.Other.GradientNorm.Or(0), t.Rank).Of(subjectsOf(s, gradients))
		case len(facts.Differing(s, updatesDiffer)) > 0:
			return rule.Found(job.Error, s.Lead().At, "Ranks hold different weights",
				"After step %d, %s Their gradients agree.\nGive every rank the same rate, schedule and optimiser state.", s.Number, describeTwins(s, weights)).Of(subjectsOf(s, weights))
		}
	}
	return rule.Held
}

// rejoins is true if the ranks' weights never part, or meet again. Adam's first update may be alike for unlike gradients.
func rejoins(s *facts.Step, rest []*facts.Step) bool {
	later := lists.Filter(rest, func(l *facts.Step) bool { return l.Primary == s.Primary && l.Previous != nil && l.Previous.Rate() != 0 })
	together := lists.Filter(later, func(l *facts.Step) bool { return len(facts.DifferentAtStart(l)) == 0 })
	return together != nil && len(together) == len(later) ||
		slices.ContainsFunc(together, func(l *facts.Step) bool { return len(facts.Differing(l.Previous, updatesDiffer)) > 0 })
}

func withinTensorGroup(s *facts.Step, gradients []facts.Replica) rule.Verdict {
	v := rule.Found(job.Error, s.Lead().At, "A replicated tensor gets different gradients within a tensor-parallel group",
		"At step %d, %s Each of those ranks holds the whole tensor, so the copies drift apart, and only one is saved.\n"+
			"Under sequence parallelism, give its module the style SequenceParallel, or sum its gradient over the group. Dropout outside the split layers needs the same seed on those ranks.",
		s.Number, describeTwins(s, gradients)).Of(subjectsOf(s, gradients)).ExplainedBy("ranks_disagree_on_data")
	if len(facts.Differing(s, pointElsewhere)) == 0 {
		return v.ExplainedBy("wrong_clipping")
	}
	return v
}

// updatesDiffer passes over differences in the last bits.
func updatesDiffer(a, b *record.UpdatedTensor) bool {
	change, gap := numeric.Vector{}, numeric.Vector{}
	change.Add(0, a.After.Values, 1)
	change.Add(0, a.Before.Values, -1)
	gap.Add(0, a.After.Values, 1)
	gap.Add(0, b.After.Values, -1)
	return gap.Dot(gap) > 1e-4*change.Dot(change)
}

func callLine(s *facts.Step) *job.SourceLine {
	if len(s.Lead().Passes) > 0 && s.LastPass().CalledAt != nil {
		return s.LastPass().CalledAt
	}
	return s.Lead().At
}

func describeTwins(s *facts.Step, all []facts.Replica) string {
	var weights []int
	for _, t := range all {
		if t.Rank == all[0].Rank && !slices.Contains(weights, t.Weight) {
			weights = append(weights, t.Weight)
		}
	}
	return fmt.Sprintf("ranks %d and %d differ in %s.", all[0].FirstRank, all[0].Rank, facts.WeightNames(s.Lead().Process, weights))
}

func subjectsOf(s *facts.Step, all []facts.Replica) job.Subjects {
	subjects := job.Subjects{Steps: []int{s.Number}, Ranks: []int{all[0].FirstRank}}
	for _, t := range all {
		subjects.Tensors, subjects.Ranks = append(subjects.Tensors, facts.WeightName(s.Lead().Process, t.Weight)), append(subjects.Ranks, t.Rank)
	}
	return subjects
}
