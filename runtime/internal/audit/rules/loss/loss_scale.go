/*
# loss_scale

The gradient is a wrong multiple of that of the mean loss.

## What it finds

The weights of a step's tokens, or of its rows, should add up to 1. The rule finds:

- a total that is too large, or too small, by the number of micro-batches or ranks;
- an epoch's last, short window of micro-batches that is divided as a whole one is, or that is carried into the next epoch;
- a loss that is divided by a count of the labels from before their shift;
- a policy gradient whose divisor counts prompts or padding, if each group's advantages are scaled to a standard deviation of 1;
- clipping of fp16's gradients while they are still scaled;
- clipping that is given no gradients, as by an iterator that is used up;
- clipping that counts each gradient once for every rank.

## Why it hurts

Adam hides a constant factor from the loss curve. But the gradient's norm is wrong, so clipping acts at the wrong size, and results change with the number of accumulation steps or GPUs.

## Example

Here every micro-batch has the same number of tokens.

```python
for batch in micro_batches:
    loss_of(batch, reduction="mean").backward()
```

Instead:

```python
for batch in micro_batches:
    (loss_of(batch, reduction="mean") / len(micro_batches)).backward()
```

## When it may be a choice

A loss that is a sum over tokens is a warning. So is a short window that weighs too little, unless a library such as Lightning divides it, which is a note. Any other constant factor, as from label smoothing or a weight on the loss, is a note.
*/

package loss

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// totalWeight is what a step's tokens, or its batches' means, weigh together in the gradient. It is 1 for a mean.
type totalWeight struct {
	step            *facts.Step
	value           float64
	tokens, samples int
}

func init() {
	rule.Register(rule.Rule{
		Name: "loss_scale", Area: rule.Loss, Topic: "scale", Watched: rule.Throughout,
		Requires: []facts.Need{facts.FollowedGradients, facts.Recorded(record.OfTokens)}, Check: lossScale,
	})
}

func lossScale(r *facts.Run) rule.Verdict {
	if v := rule.Join(clippedBeforeUnscaling(r), clippedPerRank(r), clipsNothing(r)); v.Findings != nil {
		return v
	}
	if o := objective.Of(r); o.Kind == objective.PolicyGradient {
		return judgeDivisor(o)
	}
	var totals []totalWeight
	var reason string
	for _, s := range r.Finite {
		total, why := totalOf(r, s)
		if reason = cmp.Or(reason, why); why == "" && total.value != 0 {
			totals = append(totals, total)
		}
	}
	if totals == nil {
		return rule.Unchecked("%s", cmp.Or(reason, "no token is supervised"))
	}
	worst := rule.Held
	for _, total := range totals {
		worst = rule.Join(worst, judgeTotal(r, total, totals).During(total.step))
	}
	return withWeighingFault(r, worst)
}

func totalOf(r *facts.Run, s *facts.Step) (total totalWeight, whyNot string) {
	if !s.Gradient.Explained() {
		return total, "the step's gradient is not the sum of its backward passes"
	}
	if s.Gradient.Unreduced {
		return total, "the ranks' gradients are not averaged"
	}
	ranks := s.Ranks
	total.step = s
	hasTokens := facts.TokenWeights(r) == ""
	for _, own := range ranks {
		for _, pass := range own.Passes {
			weight, ok := pass.MeanWeight.Or(0)/pass.LossScale.Or(1), pass.MeanWeight != nil && len(pass.Tokens) == 0 && facts.SameLine(pass, own.Passes[0])
			if hasTokens {
				weight, ok = addUp(r.Text(), pass, &total)
			}
			if !ok {
				return total, whyNoTotal(r)
			}
			// Where some weights no longer show, other tokens have no gradient left at all, and look untrained.
			if rows := facts.RowsOf(r.Text().ByPass[pass]); r.IsLater() && len(facts.MeasuredWeights(rows...)) < facts.SupervisedIn(rows) {
				return total, "the model has become too sure of some tokens for their weights to show"
			}
			total.value += weight * s.Gradient.Scale() / float64(len(ranks))
		}
	}
	return total, ""
}

func whyNoTotal(r *facts.Run) string {
	if len(r.Text().Batches) > 0 {
		return cmp.Or(facts.TokenWeights(r), "the loss is not only a cross entropy over the tokens")
	}
	return "the loss is not one mean over the batch"
}

// addUp sums a pass's token weights. It reports false unless they account for its loss.
func addUp(t *facts.Text, pass *record.Pass, total *totalWeight) (sum float64, ok bool) {
	var shareOfLoss float64
	for _, b := range t.ByPass[pass] {
		typical := numeric.Median(facts.MeasuredWeights(b.Rows...))
		for _, r := range b.Rows {
			measured := facts.MeasuredWeights(r)
			for _, weight := range measured {
				sum += weight
			}
			if unmeasured := r.Supervised() - len(measured); len(measured) > 0 {
				sum += float64(unmeasured) * numeric.Median(measured)
			} else if unmeasured > 0 {
				sum += float64(unmeasured) * typical
			}
			total.tokens, total.samples = total.tokens+r.Supervised(), total.samples+1+len(r.Starts)
		}
		shareOfLoss += b.ShareOfLoss.Or(math.NaN())
	}
	return sum, len(t.ByPass[pass]) > 0 && numeric.IsFinite(sum) && (sum == 0 || numeric.Near(shareOfLoss, 1, 0.25))
}

func judgeTotal(r *facts.Run, total totalWeight, all []totalWeight) rule.Verdict {
	s, tolerance := total.step, weightTolerance(r)
	if total.tokens > 0 && facts.LanguageModel(r) == "" && !r.IsHalf() && !slices.ContainsFunc(all, func(other totalWeight) bool { return other.extraTokens() == 0 }) {
		return rule.Found(job.Error, s.LastPass().At, "The loss is divided by too many tokens",
			"At step %d, %s are supervised, but each weighs 1/%d.\nThe labels are counted before they are shifted, which includes each row's first. Count labels[:, 1:].",
			s.Number, words.Count(total.tokens, "token"), total.tokens+total.extraTokens())
	}
	if numeric.Near(total.value, 1, tolerance) {
		return rule.Held
	}
	what := fmt.Sprintf("At step %d, the tokens' weights add up to %.4g, and not to 1.", s.Number, total.value)
	if total.tokens == 0 {
		what = fmt.Sprintf("At step %d, the gradient is that of %.4g times the mean loss.", s.Number, total.value)
	}
	if v := unevenWindow(r, total, tolerance); v.Findings != nil {
		return v
	}
	// Autoencoders and diffusion over tokens sum their losses, or weigh them by the step, by design.
	isNextToken := total.tokens > 0 && facts.LanguageModel(r) == ""
	if isNextToken && (numeric.Near(total.value*float64(len(s.Ranks)), float64(total.tokens), tolerance) || numeric.Near(total.value, float64(total.tokens), tolerance)) {
		return rule.Found(job.Warning, s.LastPass().At, "The loss is a sum over tokens",
			"%s The gradient then grows with the batch, which changes what clipping and the rate do. If that is not meant, divide by the step's supervised tokens.", what)
	}
	if cause, fix := miscount(total, tolerance); cause != "" {
		// Passes from two lines are two losses. Without tokens, a loss may be scaled on purpose.
		sameLines := !slices.ContainsFunc(s.Lead().Passes, func(pass *record.Pass) bool { return !facts.SameLine(pass, s.LastPass()) })
		isCertain := sameLines && !s.Gradient.ClippedByHand && (total.tokens > 0 || s.Gradient.Scale() != 1)
		at := s.LastPass().At
		if s.Gradient.Scale() != 1 {
			at, what = s.Lead().At, fmt.Sprintf("%s The gradients are multiplied by %.4g between the backward pass and the step.", what, s.Gradient.Scale())
		}
		return rule.Found(rule.ErrorIf(isCertain), at, "The loss is "+cause, "%s\nAdam hides that from the loss, but it changes the gradient's norm and its clipping. %s", what, fix)
	}
	for _, each := range shares(r.Text(), s.Ranks) {
		if _, _, differ := facts.HasOwnWeights(tolerance, each.rows...); differ {
			return rule.Unchecked("tokens have weights of their own, which need not add up to 1")
		}
	}
	if slices.ContainsFunc(all, func(other totalWeight) bool {
		return other.step.Primary == s.Primary && len(other.step.Lead().Passes) == len(s.Lead().Passes) && !numeric.Near(other.value, total.value, smoothingSpread)
	}) {
		if !isNextToken {
			return rule.Unchecked("the loss is weighed anew at each step")
		}
		return rule.Found(job.Warning, s.LastPass().At, "The loss's scale changes from step to step",
			"%s\nThat happens when a masked loss is divided by all positions, padding included. If that is not meant, divide by the step's supervised tokens.", what)
	}
	if r.IsLater() {
		return rule.Unchecked("a constant factor cannot be told from a short step, in so few")
	}
	causes := "Label smoothing or a weight on the loss does that."
	if r.IsHalf() && numeric.Near(total.value, 1, 0.1) {
		causes += " In half precision, it may also be only the rounding of large logits, such as GPT-2's."
	}
	return rule.Found(job.Note, s.LastPass().At, "The loss is scaled by a constant", "%s %s", what, causes)
}

// extraTokens is by how many the divisor exceeds the supervised tokens, if that is at most one for each sample.
func (t totalWeight) extraTokens() int {
	extra := float64(t.tokens)/t.value - float64(t.tokens)
	if whole := math.Round(extra); whole >= 1 && whole <= float64(t.samples) && math.Abs(extra-whole) < 0.01+2e-6*float64(t.tokens) {
		return int(whole)
	}
	return 0
}

// miscount names the count that a total equals, or whose inverse it does.
func miscount(total totalWeight, tolerance float64) (cause, fix string) {
	passes, ranks := float64(len(total.step.Lead().Passes)), float64(len(total.step.Ranks))
	candidates := []struct {
		name  string
		count float64
	}{{"micro-batches", passes}, {"ranks", ranks}, {"micro-batches times the ranks", passes * ranks}}
	if passes == ranks {
		candidates[0].name = "micro-batches, or of ranks"
	}
	for _, c := range candidates {
		advice := "Each loss should be divided by that number once."
		if c.name == "ranks" {
			advice = "DDP and FSDP already take the mean over ranks: a loss that is divided by all ranks' tokens should be multiplied by the ranks once, and the gradients left alone."
		}
		switch {
		case c.count > 1 && numeric.Near(total.value, c.count, tolerance):
			return "multiplied by the number of " + c.name, advice
		case c.count > 1 && numeric.Near(total.value, 1/c.count, tolerance):
			return "divided once too often by the number of " + c.name, advice
		}
	}
	return "", ""
}
