/*
# lost_updates

Updates are too small for the precision of the weights.

## What it finds

Rounding swallows every update of some tensor. In bf16, the next value above 1 is 1.0078, so a norm's gain cannot move by a learning rate of 0.001. Losing most updates, over all tensors, is a warning.

## Why it hurts

Those tensors never learn, and the others learn only from their largest updates.

## Example

```python
model = model.to(torch.bfloat16)
```

Instead, keep the weights in fp32, and compute under autocast:

```python
model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
```

## When it may be a choice

Pure bf16 saves memory, and some accept the loss. An optimiser with Kahan summation or stochastic rounding avoids it.
*/

package optimizer

import (
	"maps"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// losses counts a weight's sampled elements that were due to change, and those of them that rounding held back.
type losses struct{ due, lost int }

func init() {
	rule.Register(rule.Rule{
		Name: "lost_updates", Area: rule.Optimizer, Topic: "precision",
		Requires: []facts.Need{facts.Recorded(record.OfUpdates)}, Check: lostUpdates,
	})
}

func lostUpdates(r *facts.Run) rule.Verdict {
	byWeight, whole := map[int]losses{}, losses{}
	var example *facts.Step
	for _, s := range r.Finite {
		own := s.Lead()
		if own.Process != r.Lead {
			continue
		}
		if reason := whyNoFormula(own); reason != "" {
			return rule.Unchecked("%s", reason)
		}
		own, meant, isFollowed := asMeant(own)
		if !isFollowed {
			return rule.Unchecked("the updates are not %s's", own.Family)
		}
		example = s
		countLosses(own, meant, byWeight)
	}
	var stuck []int
	histories := r.Histories()
	for _, weight := range words.SortedKeys(byWeight) {
		l := byWeight[weight]
		whole.due, whole.lost = whole.due+l.due, whole.lost+l.lost
		if l.lost == l.due && !histories[weight].Moved && numeric.IsHalf(r.Lead.Weights[weight].DType) {
			stuck = append(stuck, weight)
		}
	}
	if whole.due == 0 {
		return rule.Unchecked("no update is due: the rate or the gradient is 0")
	}
	percent := 100 * float64(whole.lost) / float64(whole.due)
	const fix = "Keep the weights in fp32 and compute under autocast, or use an optimiser with Kahan summation or stochastic rounding."
	dtype := r.Lead.Weights[example.Lead().Tensors[0].Weight].DType
	switch {
	case stuck != nil:
		w := r.Lead.Weights[stuck[0]]
		typical := float64(slices.Max(w.Initial))
		return rule.Found(rule.ErrorIf(!mayStillWarmUp(r)), example.Lead().At, "Rounding swallows every update of some tensors",
			"No step changes %s. Near %.3g, %s's values lie %.2g apart, and the rate is %.3g. Over all tensors, %.0f%% of the elements' updates are lost.\n%s",
			facts.WeightNames(r.Lead, stuck), typical, numeric.ShortDType(w.DType), numeric.ULP(typical, w.DType), facts.PeakRate(example.Lead(), example.Lead().Tensors[0].Group), percent, fix).OfTensors(r.Lead, stuck...)
	case numeric.IsHalf(dtype) && percent > 50:
		return rule.Found(job.Warning, example.Lead().At, "Rounding swallows most updates",
			"%.0f%% of the elements' updates are too small to change a weight in %s.\n%s", percent, numeric.ShortDType(dtype), fix)
	case percent > 90 && !mayStillWarmUp(r):
		return rule.Found(job.Warning, example.Lead().At, "Rounding swallows most updates",
			"%.0f%% of the elements' updates are too small to change a weight in %s. The rate, %.3g, or the gradient is too low.", percent, numeric.ShortDType(dtype), example.Rate())
	}
	return rule.Held
}

// countLosses judges each update as it would be at the peak rate, since a warmup's first ones are rightly tiny.
func countLosses(own *facts.RankStep, meant formula, byWeight map[int]losses) {
	for _, t := range own.Tensors {
		dtype, atPeak := own.Process.Weights[t.Weight].DType, maps.Clone(own.Groups[t.Group])
		atPeak["lr"] = record.Number(facts.PeakRate(own, t.Group))
		for i, change := range recompute(own, t, func(e element) (float64, float64) {
			e.settings = atPeak
			return meant(e)
		}).changes {
			weight := float64(t.Before.Values[i])
			// What fp32 would lose too is no fault of the type: a bias before a norm has a gradient of pure rounding.
			if change == 0 || dtype == "float64" || numeric.IsHalf(dtype) && numeric.Stored(weight+change, "float32") == weight {
				continue
			}
			l := byWeight[t.Weight]
			if l.due++; numeric.Stored(weight+change, dtype) == weight && t.After.Values[i] == t.Before.Values[i] {
				l.lost++
			}
			byWeight[t.Weight] = l
		}
	}
}

// mayStillWarmUp holds if the rate was rising at the last step, to a peak that no scheduler shows.
func mayStillWarmUp(r *facts.Run) bool {
	last := r.Finite[len(r.Finite)-1]
	rising := last.Previous == nil || last.Rate() > last.Previous.Rate()
	return rising && facts.PeakRate(last.Lead(), last.Lead().Tensors[0].Group) <= last.Rate()
}
