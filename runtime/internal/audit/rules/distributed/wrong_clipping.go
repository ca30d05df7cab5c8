/*
# wrong_clipping

The shards of one gradient are clipped by different factors.

## What it finds

Each rank holds a part of the gradient, and clips it by the norm of that part alone. That happens when `clip_grad_norm_` is given the plain tensors of FSDP1, or of one stage of a pipeline.

trainspec compares the norms that the ranks' calls return, so it finds the bug even if no watched step is large enough to be clipped. It also compares the factors by which their gradients have shrunk, which shows clipping that is done by hand.

## Why it hurts

The gradient's direction changes, and its norm may exceed the limit by the root of the number of ranks. Results then depend on how the model is split, and the logged norm is too low.

## Example

Here `model` is a `FullyShardedDataParallel`.

```python
nn.utils.clip_grad_norm_(model.parameters(), 1.0)
```

Instead:

```python
model.clip_grad_norm_(1.0)
```

## When it may be a choice

Clipping each tensor by its own norm is a choice, and is left to [`wrong_accumulation`](wrong_accumulation.md).
*/

package distributed

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_clipping", Area: rule.Distributed, Topic: "clipping", Watched: rule.Throughout, Origin: record.StepOrigin,
		AppliesTo: []facts.Need{facts.SplitModel}, Requires: []facts.Need{facts.SecondRank, facts.WholeGradients}, Check: wrongClipping,
	})
}

// ofRank is a number that should be the same on all ranks.
type ofRank struct {
	rank  int
	value float64
}

func wrongClipping(r *facts.Run) rule.Verdict {
	hasEvidence := false
	for _, s := range r.Finite {
		parts := lists.FlatMap(s.Ranks, func(own *facts.RankStep) []mesh.Part { return own.Parts })
		norms, factors := foundNorms(parts), factorsOf(s, parts)
		hasEvidence = hasEvidence || len(norms) > 1 || len(factors) > 1
		if low, high, differ := extremes(norms, 1e-3); differ {
			return rule.Found(job.Error, lastClip(parts[0]).At, "Each rank clips by the norm of its own shard",
				"At step %d, clipping finds a norm of %.4g on rank %d, and %.4g on rank %d. The whole gradient has %.4g.\n%s",
				s.Number, low.value, low.rank, high.value, high.rank, s.Gradient.Norm(), clippingAdvice(r)).During(s).Of(job.Subjects{Ranks: []int{low.rank, high.rank}})
		}
		if low, high, differ := extremes(factors, 3*s.Gradient.Tolerance); differ {
			at := s.Lead().At
			if s.Gradient.Clip != nil {
				at = s.Gradient.Clip.At
			}
			return rule.Found(job.Error, at, "The shards of the gradient are scaled by different factors",
				"At step %d, the optimiser gets %.3g times the sum of the backward passes on rank %d, and %.3g times on rank %d.\n%s",
				s.Number, low.value, low.rank, high.value, high.rank, clippingAdvice(r)).During(s).Of(job.Subjects{Ranks: []int{low.rank, high.rank}}).
				ExplainedBy("ranks_diverge", "ranks_disagree_on_data")
		}
	}
	if !hasEvidence {
		return rule.Unchecked("%s", cmp.Or(facts.AllRanks(r), "the gradient is not a multiple of the sum of its backward passes"))
	}
	return rule.Held
}

func clippingAdvice(r *facts.Run) string {
	if r.HasClippingWrapper() {
		return "Call the FSDP wrapper's own clip_grad_norm_(), or accelerate's."
	}
	return "Add the squared norms up over all the ranks that split the model, and clip by that total, as with clip_grads_with_norm_()."
}

func extremes(all []ofRank, tolerance float64) (low, high ofRank, differ bool) {
	if all == nil {
		return low, high, false
	}
	byValue := func(a, b ofRank) int { return cmp.Compare(a.value, b.value) }
	low, high = slices.MinFunc(all, byValue), slices.MaxFunc(all, byValue)
	return low, high, !numeric.Near(low.value, high.value, tolerance)
}

// lastClip is nil if the rank has not clipped since its last backward pass.
func lastClip(part mesh.Part) *record.Clip {
	since := 0
	if passes := facts.Between(part.Passes, 0, part.Own.Order); len(passes) > 0 {
		since = passes[len(passes)-1].Order
	}
	clips := lists.Filter(facts.Between(part.Clips, since, part.Own.Order), func(c *record.Clip) bool { return !c.OnlyMeasures })
	if clips == nil {
		return nil
	}
	return clips[len(clips)-1]
}

func foundNorms(parts []mesh.Part) (norms []ofRank) {
	for _, part := range parts {
		clip := lastClip(part)
		if clip == nil || clip.Found == nil {
			return nil
		}
		norms = append(norms, ofRank{part.Rank, float64(*clip.Found)})
	}
	return norms
}

// factorsOf fits each rank's part of the gradient to the passes. It leaves out a rank whose part is no multiple of them.
func factorsOf(s *facts.Step, parts []mesh.Part) (factors []ofRank) {
	const fewestElements = 8
	if !s.Gradient.Followed {
		return nil
	}
	sums := facts.SumOfPasses(s.Ranks, s.Lead())
	for _, part := range parts {
		got, want, elements := numeric.Vector{}, numeric.Vector{}, 0
		for _, t := range part.Own.Tensors {
			w, sum := part.Weights[t.Weight], sums[part.FirstWeight+t.Weight]
			// A replicated gradient may be yet to be summed.
			if t.Gradient == nil || len(sum) != len(t.Gradient) || part.Replicates(w) {
				continue
			}
			got.Add(t.Weight, w.Held(t.Gradient), 1/part.Own.GradientScale.Or(1))
			want.Add(t.Weight, w.Held(lists.Map(sum, func(x float64) float32 { return float32(x) })), 1)
			elements += lists.Count(want[t.Weight], func(x float64) bool { return x != 0 })
		}
		if factor, residual := got.Fit(want); residual <= s.Gradient.Tolerance && elements >= fewestElements {
			factors = append(factors, ofRank{part.Rank, factor})
		}
	}
	return factors
}
