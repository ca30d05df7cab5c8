/*
# rollout_mismatch

The trained tokens were not sampled from the distribution that scores them.

## What it finds

A policy gradient assumes that the model which is trained, the *policy*, has drawn its own answers. If the *sampler* runs in the same process, trainspec compares the two token by token, and finds:

- another temperature, or a cut such as `top_k` or `top_p` that the loss does not make;
- dropout in either;
- a sampler whose weights are not the policy's;
- other logits from the same weights, as from a wrong KV cache or from positions that count left padding;
- trained tokens that are not the sampled ones: another prompt, text that was tokenised again, a trained prompt, or tokens past the end token.

If the sampler is out of view, as vLLM is, trainspec [tests the tokens against the policy's own logits](../objectives.md#a-sampler-in-another-process), and says which temperature or cut fits them.

## Why it hurts

The gradient is biased, so the reward may stall or collapse after hundreds of steps that looked fine.

## Example

The answers are sampled at `TEMPERATURE`.

```python
log_probs = logits.log_softmax(-1)
```

Instead:

```python
log_probs = (logits / TEMPERATURE).log_softmax(-1)
```

## When it may be a choice

A loss that weighs each token by the policy's probability over the sampler's corrects for the difference, and raises no alarm. Nor does a batch that serves several steps. Many recipes cut the sampling on purpose, or let the sampler lag, so those are warnings.
*/

package objective

import (
	"maps"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "rollout_mismatch", Area: rule.Objective, Topic: "sampling",
		AppliesTo: []facts.Need{learnsFromSamples}, Requires: []facts.Need{objective.Seen}, Check: rolloutMismatch,
	})
}

var isPolicyGradient = objective.Is("a policy gradient over tokens", objective.PolicyGradient)

// leastGap, in nats for each token, is where a difference begins to matter.
const leastGap = 0.01

func learnsFromSamples(r *facts.Run) string {
	if objective.Of(r).IsSampled {
		return ""
	}
	return isPolicyGradient(r)
}

func rolloutMismatch(r *facts.Run) rule.Verdict {
	o := objective.Of(r)
	sampler := o.Sampler()
	switch {
	case o.Kind != objective.PolicyGradient:
		return judgeOwnSampling(r, sampler)
	case !slices.ContainsFunc(o.Answers, (*objective.Answer).IsWeighed):
		return rule.Unchecked("no answer has an advantage")
	}
	if v := otherTokens(r, o); v.Findings != nil {
		return v
	} else if sampler == nil {
		return judgeFit(o)
	}
	fresh := sampler.Fresh()
	if fresh == nil {
		return rule.Unchecked("the policy took a step between each sampling and its training")
	}
	v := judgeNetwork(r, sampler)
	if v.Findings == nil && fresh[0].Sampled.Rollout.Temperature == nil {
		return judgeFit(o)
	} else if v.Findings == nil {
		v = judgeDraws(o, sampler)
	}
	switch {
	case v.Findings == nil:
		return rule.Join(v, judgeLag(o, sampler))
	// A ratio cannot undo dropout, which only makes it noisy.
	case sampler.IsCorrectedFor() && !fresh[0].Batch.Policy.DrawsNoise:
		return rule.Held
	case weighsRowsOtherwise(o):
		return rule.Unchecked("the sampler differs from the policy, and the rows' weights may correct for that")
	}
	return v
}

// judgeOwnSampling is for the other losses on a model's own samples, which may draw them in any way.
func judgeOwnSampling(r *facts.Run, sampler *objective.Network) rule.Verdict {
	if sampler == nil || !sampler.IsPolicy() || sampler.Fresh() == nil || sampler.DrawsNoise || sampler.Fresh()[0].Batch.Policy.DrawsNoise {
		return rule.DoesNotApply("the objective does not need the sampler to equal the trained model")
	}
	return judgeNetwork(r, sampler)
}

// judgeLag is for a copy that samples ahead. Groups that add up to 0 show that no ratio weighs their rows.
func judgeLag(o *objective.Objective, sampler *objective.Network) rule.Verdict {
	late := lists.Filter(sampler.Scored, func(each objective.Scored) bool {
		s := lists.Find(o.Steps, func(s *objective.Step) bool { return s.Step == each.Batch.Step })
		return each.Scores.StepsSince > 0 && s.GroupSize() > 1 && each.IsFlat()
	})
	isLagging := !sampler.IsPolicy() && len(o.Steps) > 2 && !slices.ContainsFunc(o.Steps[1:], func(s *objective.Step) bool {
		balances, _ := s.Balances(o.Rounding)
		return s.IsFresh || slices.Contains(balances, objective.Unbalanced)
	})
	if !isLagging || !sampler.Compare(late).Differs || objective.Follows(sampler.Scored, objective.Scored.LogRatios) {
		return rule.Held
	}
	return rule.Found(job.Warning, sampler.At, "The sampler lags, and the loss does not correct for that",
		"From step 2 on, the answers were sampled before the policy's latest step, and are trained as its own.\nTake the ratio to the sampler's log-probabilities.")
}

// weighsRowsOtherwise is true if groups would add up to 0, were it not for one ratio of probabilities for each row.
func weighsRowsOtherwise(o *objective.Objective) bool {
	s := o.Steps[len(o.Steps)-1]
	balances, _ := s.Balances(o.Rounding)
	return s.GroupSize() > 1 && !slices.Contains(balances, objective.Balanced) && slices.ContainsFunc(s.Readings(), func(reading objective.Advantages) bool {
		return slices.ContainsFunc([]bool{false, true}, func(isMean bool) bool {
			undone := maps.Clone(reading)
			for _, each := range lists.Filter(o.Sampler().Scored, func(each objective.Scored) bool { return each.Batch.Step == s.Step }) {
				_, ratios := each.LogRatios(each.Trained)
				exponent := numeric.Mean(ratios)
				if !isMean {
					exponent *= float64(len(ratios))
				}
				undone[each.Answer] = objective.Advantage{Value: reading[each.Answer].Value / math.Exp(exponent), Doubt: reading[each.Answer].Doubt / math.Exp(exponent)}
			}
			return slices.ContainsFunc(s.Groups, func(g objective.Group) bool {
				return objective.BalanceOf(undone.Of(g), o.Rounding) == objective.Balanced
			})
		})
	})
}
