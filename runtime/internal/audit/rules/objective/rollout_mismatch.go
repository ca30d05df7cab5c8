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
	"fmt"
	"maps"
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
		Name: "rollout_mismatch", Area: rule.Objective, AppliesTo: []facts.Need{isPolicyGradient}, Requires: []facts.Need{objective.Seen, hasWeights}, Check: rolloutMismatch,
	})
}

var isPolicyGradient = objective.Is("a policy gradient over tokens", objective.PolicyGradient)

const (
	// leastGap, in nats for each token, is where a difference begins to matter.
	leastGap = 0.01
	// leastTokens show a temperature that is 0.7 of the loss's, on a real model.
	leastTokens = 200
)

func hasWeights(r *facts.Run) string {
	if !slices.ContainsFunc(objective.Of(r).Answers, (*objective.Answer).IsWeighed) {
		return "no answer has an advantage"
	}
	return ""
}

func rolloutMismatch(r *facts.Run) rule.Verdict {
	o := objective.Of(r)
	if v := otherTokens(r, o); v.Findings != nil {
		return v
	}
	sampler := o.Sampler()
	if sampler == nil {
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
	if v.Findings != nil && sampler.IsCorrectedFor() {
		return rule.Held
	} else if v.Findings != nil && weighsRowsOtherwise(o) {
		return rule.Unchecked("the sampler differs from the policy, and the rows' weights may correct for that")
	}
	return v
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

func judgeNetwork(r *facts.Run, sampler *objective.Network) rule.Verdict {
	fresh := sampler.Fresh()
	c := sampler.Compare(fresh)
	if isStale := !sampler.IsPolicy() && len(sampler.Digests()) == 1 && movedBefore(r, fresh[len(fresh)-1].Batch.Step) >= 2; isStale {
		return rule.Found(job.Warning, sampler.At, "The sampler keeps its first weights",
			"The policy has taken %s, and the %s that samples has not changed. The loss does not correct for that.\n"+
				"Copy the weights into it before each rollout, or weigh each token by the policy's probability over the sampler's.",
			words.Count(movedBefore(r, fresh[len(fresh)-1].Batch.Step), "step"), sampler.Module)
	}
	if !c.Differs {
		return rule.Held
	}
	first := c.Differing[0]
	what := fmt.Sprintf("In %d of %s, the sampler's logits differ from the policy's, by up to a relative %.2g.", len(c.Differing), words.Count(len(fresh), "row"), c.Distance)
	v := rule.Found(job.Error, sampler.At, "The sampler computes other logits than the policy, with the same weights",
		"%s\nLook at what only one of them does: the KV cache, the attention mask, or the position ids.", what)
	isPadded := func(s objective.Scored) bool { return s.Start > 0 }
	switch {
	case sampler.DrawsNoise:
		v = rule.Found(job.Warning, sampler.At, "The sampler runs with dropout", "%s\nSet the model to eval mode while it samples.", what)
	case first.Batch.Policy.DrawsNoise:
		v = rule.Found(job.Warning, first.Batch.Pass.CalledAt, "The policy runs with dropout, and its sampler without",
			"%s The probabilities that are trained are not those that drew the answers.\nSet the policy's dropout to 0.", what)
	case !sampler.IsPolicy():
		v = rule.Found(job.Warning, sampler.At, "The sampler is another network than the policy",
			"%s The loss does not correct for that.\nCopy all the weights into it before each rollout, or weigh each token by the policy's probability over the sampler's.", what)
	case lists.Count(c.Differing, isPadded) == len(c.Differing) && len(c.Differing) < len(fresh):
		v = v.Also("Only rows with left padding differ. Give both calls the mask, and position ids that count only real tokens.")
	}
	return v.During(first.Batch.Step, first.Batch.Rank)
}

// movedBefore counts the earlier steps that changed the weights.
func movedBefore(r *facts.Run, s *facts.Step) int {
	return lists.Count(r.Finite, func(each *facts.Step) bool {
		return each.Primary && each.Number < s.Number && !each.IsAtRateZero() && each.Gradient.Norm() > 0
	})
}

func judgeDraws(o *objective.Objective, sampler *objective.Network) rule.Verdict {
	fresh, gap := sampler.Fresh(), o.Gap()
	rollout := fresh[0].Sampled.Rollout
	// The logits' scale also shows a division that the gradient does not, because it is made in place.
	sampled, scored := rollout.Temperature.Or(1), sampler.Compare(fresh).Scale
	_, isKnown := o.Temperature()
	hasOtherTemperature := numeric.IsFinite(sampled) && !numeric.Near(sampled, scored, 0.05)
	switch {
	case gap.Nats < leastGap && (!hasOtherTemperature || !isKnown):
		return rule.Held
	case !isKnown:
		return rule.Unchecked("the gradient does not show the temperature of the loss")
	case hasOtherTemperature && o.Rounding > leastGap && gap.Nats < leastGap:
		return rule.Unchecked("the logits are too flat for half precision to show the temperature of the loss")
	case hasOtherTemperature:
		// Online preference training samples only to get its pairs.
		severity := map[bool]job.Severity{false: job.Error, true: job.Note}[o.GroupSize == 2]
		return rule.Found(severity, fresh[0].Batch.Pass.CalledAt, "The sampler has another temperature than the loss",
			"The answers are sampled at temperature %.2g, and scored at %.2g.\nDivide the logits by the sampler's temperature wherever the loss takes log-probabilities.", sampled, scored)
	case *rollout.Choices < rollout.Vocabulary*9/10:
		return rule.Found(job.Warning, rollout.At, "The sampler cuts off tokens that the loss counts",
			"It draws among %d of %s, as top_k and top_p do. That makes its tokens %.2f times as likely as the loss takes them to be.\n"+
				"Sample with top_k=0 and top_p=1. transformers' generate() takes both from the model's generation config if they are not given.",
			*rollout.Choices, words.Count(rollout.Vocabulary, "token"), math.Exp(gap.Nats))
	case gap.Nats < leastGap+o.Rounding:
		return rule.Held
	}
	return rule.Found(job.Warning, rollout.At, "The sampler changes the probabilities, and the loss does not",
		"Its tokens' log-probabilities differ from the policy's by %.2g on average.\nLook for a repetition penalty, or for tokens that are banned.", gap.Nats)
}

func judgeFit(o *objective.Objective) rule.Verdict {
	gap := o.Gap()
	scored, isKnown := o.Temperature()
	switch {
	case gap.Fitted == nil:
		return rule.Unchecked("the sampler's probabilities are out of view, and the tokens' weights may correct for them")
	case !isKnown:
		return rule.Unchecked("the gradient does not show the temperature of the loss")
	case gap.Tokens < leastTokens && !gap.IsSignificant:
		return rule.Unchecked("the sampler's probabilities are out of view, and %s cannot show them; raise --steps", words.Count(gap.Tokens, "token"))
	case !gap.IsSignificant || gap.Nats < leastGap:
		return rule.Held
	}
	fit, advice := gap.Fitted, "Sample with top_k=0 and top_p=1, or weigh each token by the policy's probability over the sampler's."
	how := fmt.Sprintf("sampled with top_p=%.2g, and scored without", fit.TopP)
	switch {
	case fit.TopK > 0:
		how = fmt.Sprintf("sampled with top_k=%d, and scored without", fit.TopK)
	case fit.Temperature > 0:
		how = fmt.Sprintf("sampled at temperature %.2g, and scored at %.2g", fit.Temperature, scored)
		if advice = "Divide the logits by the sampler's temperature."; float64(fit.Temperature) > scored {
			advice += " A sampler with other weights, or with other prompts, looks the same."
		}
	}
	return rule.Found(job.Warning, o.Answers[0].Batch.Pass.CalledAt, "The trained tokens were not sampled from the policy",
		"They fit having been %s. That makes %s 10^%.0f times as likely.\n%s", how, words.Count(gap.Tokens, "token"), float64(fit.Evidence)/math.Ln10, advice)
}
