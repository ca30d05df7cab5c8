/*
# wrong_update

The optimiser does not update the weights as it should.

## What it finds

For every optimiser of `torch.optim` but L-BFGS, trainspec works out each step again, from the optimiser's own settings, state and gradients. It does the same for any class that is named Adam, AdamW, SGD or RMSprop.

Any other optimiser, such as Lion, 8-bit Adam or your own, is held to what is true of them all, and so are updates by hand:

- The first step moves the weights against their gradient.
- Every tensor with a gradient moves.
- A step changes with the learning rate. trainspec tries that on a copy of one tensor, as if late in training.

The rule also finds updates that are undone before the next step.

## Why it hurts

A slip in a home-made or patched optimiser changes what the learning rate and the weight decay mean. Training goes on, with settings that you did not choose.

## Example

This step of Adam leaves out the bias correction.

```python
p -= lr * m / (v.sqrt() + eps)
```

Instead:

```python
p -= lr * (m / (1 - beta1**t)) / ((v / (1 - beta2**t)).sqrt() + eps)
```

## When it may be a choice

A subclass or a hook may add to the formula on purpose. That is a warning, unless the numbers are those of a known slip. A rate that is set inside the step is fine, and so is a very small decay that is not multiplied by the rate, as in Composer's AdamW.
*/

package optimizer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_update", Area: rule.Optimizer, Topic: "updates", Watched: rule.Throughout, Origin: record.StepOrigin,
		Requires: []facts.Need{facts.Recorded(record.OfUpdates)}, Check: wrongUpdate,
	})
}

func wrongUpdate(r *facts.Run) (worst rule.Verdict) {
	for _, steps := range facts.BySeries(r.Finite) {
		followsFormula := true
		for _, s := range steps {
			worst = rule.Join(worst, undoneUpdate(s))
			for rank, own := range s.Ranks {
				if rank > 0 && slices.EqualFunc(own.Tensors, s.Lead().Tensors, endAlike) {
					continue
				}
				v := rule.Unchecked("no formula")
				if whyNoFormula(own) == "" {
					v = judgeUpdate(s, rank)
					worst = rule.Join(worst, v)
				}
				followsFormula = followsFormula && v.Holds()
			}
		}
		if moving := lists.Filter(steps, isMeantToMove); moving == nil {
			worst = rule.Join(worst, rule.Unchecked("no step has both a gradient and a learning rate above 0"))
		} else if !followsFormula && r.IsLater() { // late in a run, an update may go against one batch's gradient
			worst = rule.Join(worst, rule.Unchecked("the optimiser's formula is not known"))
		} else if !followsFormula && (worst.Findings == nil || worst.Findings[0].Severity != job.Error) {
			worst = rule.Join(worst, judgeWithoutFormula(r, steps, moving))
		}
	}
	return worst
}

// endAlike spares us working out the same update again for each replica.
func endAlike(a, b *record.UpdatedTensor) bool {
	return a.Weight == b.Weight && a.Digest == b.Digest && numeric.EqualBits(a.Before.Values, b.Before.Values) && numeric.EqualBits(a.After.Values, b.After.Values)
}

func isMeantToMove(s *facts.Step) bool {
	return !s.IsAtRateZero() && slices.ContainsFunc(s.Lead().Tensors, func(t *record.UpdatedTensor) bool { return t.GradientNorm.Or(0) > 0 })
}

func judgeUpdate(s *facts.Step, rank int) rule.Verdict {
	own, meant, isFollowed := asMeant(s.Ranks[rank])
	if isFollowed {
		return rule.Held
	}
	weights, first := wrongTensors(own, meant)
	// A subclass may add to the rule on purpose. It is an error only if it shows a known slip.
	severity, cause := job.Error, "Look for code that replaces a part of torch.optim."
	if slip := knownSlip(own); slip != "" {
		cause = "The numbers are those of an optimiser that " + slip + "."
	} else if own.Customised {
		severity, cause = job.Warning, own.Optimizer+" has a step or hooks of its own, so this may be meant."
	}
	return rule.Found(severity, cmp.Or(own.DefinedAt, own.At), "The update is not the one that "+own.Family+"'s settings give",
		"At %s, that holds for %s. For one element of the first, the %s is %.4g, and should be %.4g.\n%s",
		s.When(rank), facts.WeightNames(own.Process, weights), first.what, first.got, first.want, cause).During(s, rank).OfTensors(own.Process, weights...)
}

// knownSlip completes "an optimiser that …", if one explains every tensor's update.
func knownSlip(own *facts.RankStep) string {
	right := formulaOf(own.Update)
	times := func(factor float64) formula {
		return func(e element) (float64, float64) {
			change, size := right(e)
			return factor * change, size
		}
	}
	without := func(f formula, settings ...string) formula {
		return func(e element) (float64, float64) {
			e.settings = maps.Clone(e.settings)
			for _, setting := range settings {
				delete(e.settings, setting)
			}
			return f(e)
		}
	}
	slips := map[string]formula{
		"leaves the weights as they are": times(0), "climbs the loss": times(-1), "applies its update twice": times(2),
		"ignores its weight_decay": without(right, "weight_decay"),
	}
	if decoupled := own.Family == "AdamW"; decoupled || own.Family == "Adam" {
		if _, isOptional := own.Groups[0]["correct_bias"]; !isOptional {
			slips["leaves out Adam's bias correction"] = adam{decoupled: decoupled, noBiasCorrection: true}.change
		}
		if decoupled {
			slips["adds weight decay to the gradient, as Adam does and AdamW must not"] = without(adam{}.change, "decoupled_weight_decay")
			slips["does not multiply weight decay by the rate"] = adam{decoupled: true, undampedDecay: true}.change
		}
	}
	for _, slip := range words.SortedKeys(slips) {
		if wrong, _ := wrongTensors(own, slips[slip]); wrong == nil {
			return slip
		}
	}
	return ""
}

// undoneUpdate finds weights that are put back after each step. Once may be a rollback, and other changes between
// steps, such as clamping, are a choice.
func undoneUpdate(s *facts.Step) rule.Verdict {
	if s.Previous == nil || s.Previous.Previous == nil {
		return rule.Held
	}
	first := undoneTensors(s.Previous)
	weights := slices.DeleteFunc(undoneTensors(s), func(weight int) bool { return !slices.Contains(first, weight) })
	// A single number, such as a temperature, may be clamped at its limit.
	if !slices.ContainsFunc(weights, func(weight int) bool { return s.Lead().Process.Weights[weight].Size() > 1 }) {
		return rule.Held
	}
	// A script may hold single tensors in place by hand.
	return rule.Found(rule.ErrorIf(2*len(weights) > len(s.Lead().Tensors)), s.Lead().At, "Updates are undone between steps",
		"Steps %d and %d find %s as they were before the step before.\nLook for a load_state_dict or a copy_ inside the loop.",
		s.Previous.Number, s.Number, facts.WeightNames(s.Lead().Process, weights)).During(s.Previous).During(s).OfTensors(s.Lead().Process, weights...)
}

func undoneTensors(s *facts.Step) (weights []int) {
	if s.Previous.Lead().Process != s.Lead().Process {
		return nil
	}
	earlier := s.Previous.Lead().Members()
	for _, t := range s.Lead().Tensors {
		if e := earlier[t.Weight]; e != nil && numeric.EqualBits(t.Before.Values, e.Before.Values) && !numeric.EqualBits(e.Before.Values, e.After.Values) {
			weights = append(weights, t.Weight)
		}
	}
	return weights
}
