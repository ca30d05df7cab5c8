/*
# wrong_kl

The penalty pushes the policy away from its reference, or the first ratio of probabilities is not 1.

## What it finds

A KL penalty keeps the policy near a frozen *reference*. So a token that has become less likely than the reference has it should get more weight. trainspec compares each token's weight with the two models' log-probabilities, and finds a penalty that does the opposite.

It also finds "old" log-probabilities that differ from the policy's before any step was taken, so that PPO's ratio does not start at 1.

A penalty that is folded into a row's reward does not show in the gradient, and is not checked. [`wrong_copy`](wrong_copy.md) judges the reference itself.

## Why it hurts

The policy is rewarded for drifting, and soon writes nonsense that the reward happens to like. A ratio that starts away from 1 is clipped for no reason.

## Example

```python
loss = gain - BETA * kl
```

Instead:

```python
loss = gain + BETA * kl
```

## When it may be a choice

A ratio to the sampler's own probabilities corrects for the sampler, and raises no alarm.
*/

package objective

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_kl", Area: rule.Objective, Topic: "KL penalty",
		AppliesTo: []facts.Need{isPolicyGradient}, Requires: []facts.Need{objective.Seen}, Check: wrongKL,
	})
}

// A row of so many tokens has such a correlation by a chance of 1 in 250, and several rows must have it.
const (
	leastPenalised = 6
	tightly        = 0.95
	leastRows      = 4
)

func wrongKL(r *facts.Run) rule.Verdict {
	o := objective.Of(r)
	old := lists.Find(o.Networks(), func(n *objective.Network) bool { return n.IsPolicy() && !n.Samples && n.AtFirstStep() != nil })
	if old == nil && o.References() == nil {
		return rule.DoesNotApply("no reference and no old log-probabilities were seen")
	}
	verdicts := lists.Map(o.References(), judgePenalty)
	if old != nil {
		verdicts = append(verdicts, judgeFirstRatio(o, old))
	}
	return rule.Join(verdicts...)
}

func judgePenalty(reference *objective.Network) rule.Verdict {
	var towards, away []objective.Scored
	for _, s := range reference.Scored {
		positions, ratios := s.LogRatios(s.Measured())
		// These are the slopes of the usual estimates of the divergence.
		linear := numeric.Correlation(ratios, s.Weights(positions))
		curved := -numeric.Correlation(lists.Map(ratios, func(x float64) float64 { return math.Exp(-x) }), s.Weights(positions))
		if len(positions) >= leastPenalised && min(linear, curved) < -tightly {
			towards = append(towards, s)
		} else if len(positions) >= leastPenalised && max(linear, curved) > tightly {
			away = append(away, s)
		}
	}
	// A ratio to an older policy goes the same way in rows with a positive weight.
	isPenalty := func(scored []objective.Scored, sign float64) bool {
		return slices.ContainsFunc(scored, func(s objective.Scored) bool { return sign*s.Weight <= s.Spread })
	}
	switch {
	case len(away) >= leastRows && len(away) > 9*len(towards) && isPenalty(away, 1):
		return rule.Found(job.Error, away[0].Batch.Pass.At, "The KL penalty has the wrong sign",
			"In %s, a token gets more weight the likelier it already is than under the reference. That pushes the policy away.\nAdd the penalty to the loss, or subtract it from the reward.",
			words.Count(len(away), "row")).During(away[0].Batch.Step, away[0].Batch.Rank)
	case len(towards) >= leastRows && len(towards) > 9*len(away) && isPenalty(towards, -1):
		return rule.Held
	}
	return rule.Unchecked("no penalty shows in the tokens' weights: it is too small so far, or part of the reward")
}

func judgeFirstRatio(o *objective.Objective, old *objective.Network) rule.Verdict {
	first, summary := old.AtFirstStep(), "The first ratio of probabilities is not 1"
	if c := old.Compare(first); c.Differs {
		advice := "Give both calls the same mask and position ids."
		if old.DrawsNoise || first[0].Batch.Policy.DrawsNoise {
			advice = "Set the policy's dropout to 0."
		}
		return rule.Found(job.Warning, old.At, summary, "Before any step, the policy's logits without gradients differ from those that are trained, by up to a relative %.2g.\n%s",
			c.Distance, advice).During(first[0].Batch.Step).ExplainedBy("rollout_mismatch")
	}
	followsOwnProbability := func(sign float64) bool {
		return objective.Follows(first, func(s objective.Scored, positions []int) ([]int, []float64) {
			positions = s.Known(positions, s.Batch.Policy.LogProbs)
			return positions, lists.Map(s.Values(s.Batch.Policy.LogProbs, positions), func(x float64) float64 { return sign * x })
		})
	}
	if sampler := o.Sampler(); sampler != nil && !sampler.IsCorrectedFor() && (followsOwnProbability(1) || followsOwnProbability(-1)) {
		return rule.Found(job.Warning, old.At, summary,
			"Before any step, a token's weight depends on its probability.\nTake the old log-probabilities at the same temperature as the new ones.").During(first[0].Batch.Step)
	}
	return rule.Held
}
