package optimizer

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// judgeWithoutFormula is wrong_update's check of what holds for any optimiser. moving are the steps that should move its weights.
func judgeWithoutFormula(r *facts.Run, steps, moving []*facts.Step) rule.Verdict {
	if first := moving[0].Lead(); first.ClosureCalls > 1 {
		return rule.Unchecked("%s", whyNoFormula(first))
	}
	return rule.Join(goesDownhill(moving), movesEveryTensor(moving), followsRate(r, steps))
}

// goesDownhill goes by signs, since optimisers weigh elements very differently. Later steps may overshoot by their momentum.
func goesDownhill(steps []*facts.Step) rule.Verdict {
	for _, s := range steps {
		own := s.Lead()
		var up, down float64
		for _, t := range own.Tensors {
			for i, g := range t.Gradient {
				if slope := float64(g) * float64(t.After.Values[i]-t.Before.Values[i]); slope != 0 && slope > 0 == (own.Groups[t.Group]["maximize"] == 0) {
					up++
				} else if slope != 0 {
					down++
				}
			}
		}
		// That is five standard deviations of a coin's tosses.
		switch read, _ := own.Loaded(); {
		case up+down == 0:
			continue
		case up > 2*down && up-down > 5*math.Sqrt(up+down):
			// A script that updates by hand may have a reward in the place of a loss.
			return rule.Found(rule.ErrorIf(read == 0 && !own.ByHand), cmp.Or(own.DefinedAt, own.At), "The update climbs the loss",
				"At step %d, %.0f%% of the elements that change move along their gradient, and not against it.\nSubtract the update from the weights.",
				s.Number, 100*up/(up+down)).During(s).OfTensors(own.Process, own.Weights...)
		case up >= down:
			return rule.Unchecked("too few elements move against their gradient to show the direction of %s's step", own.Optimizer)
		}
		return rule.Held
	}
	return rule.Unchecked("%s changed no sampled element", steps[0].Lead().Optimizer)
}

// movesEveryTensor finds a tensor that stays as it is, though a step like those of the others of its group would survive rounding.
func movesEveryTensor(steps []*facts.Step) rule.Verdict {
	due, moved := map[int]int{}, map[int]bool{}
	for _, s := range steps {
		own := s.Lead()
		smallest := smallestSteps(own.Tensors)
		for _, t := range own.Tensors {
			weight, rate := own.Process.Weights[t.Weight], float64(own.Groups[t.Group]["lr"])
			moved[t.Weight] = moved[t.Weight] || t.Digest != weight.Digest
			for i, g := range t.Gradient {
				if min(smallest[t.Group], rate*min(1, math.Abs(float64(g)))) > 16*numeric.ULP(float64(t.Before.Values[i]), weight.DType) {
					due[t.Weight]++
					break
				}
			}
		}
	}
	own := steps[len(steps)-1].Lead()
	var still []int
	verdict := rule.Held
	for _, t := range own.Tensors {
		switch {
		case moved[t.Weight]:
		case due[t.Weight] >= 2:
			still = append(still, t.Weight)
		case slices.ContainsFunc(t.Gradient, func(g float32) bool { return g != 0 }):
			verdict = rule.Unchecked("%s's steps are too small to show that it moves %s", own.Optimizer, facts.WeightName(own.Process, t.Weight))
		}
	}
	if still == nil {
		return verdict
	}
	return rule.Found(job.Error, cmp.Or(own.DefinedAt, own.At), "The optimiser leaves some of its tensors as they are",
		"In %s, %s never changes %s, although they have gradients and it changes others of their group.\nLook at the loop over the group's tensors.",
		words.Count(len(steps), "step"), own.Optimizer, facts.WeightNames(own.Process, still)).OfTensors(own.Process, still...)
}

// smallestSteps gives, for each group, the median change of the tensor that moves least, of those that move.
// The rate does not tell it, since some optimisers find their own step size, and some do so for each tensor.
func smallestSteps(tensors []*record.UpdatedTensor) map[int]float64 {
	smallest := map[int]float64{}
	for _, t := range tensors {
		var changes []float64
		for i, g := range t.Gradient {
			if g != 0 {
				changes = append(changes, math.Abs(float64(t.After.Values[i]-t.Before.Values[i])))
			}
		}
		if changes == nil || slices.Max(changes) == 0 {
			continue
		}
		median := numeric.Median(changes)
		if least, ok := smallest[t.Group]; !ok || median < least {
			smallest[t.Group] = median
		}
	}
	return smallest
}

// followsRate reads the observer's trials of one step at two learning rates.
func followsRate(r *facts.Run, steps []*facts.Step) (v rule.Verdict) {
	own := steps[len(steps)-1].Lead()
	if !steps[0].HasRate() || !own.Customised {
		return rule.Held
	}
	trials := lists.Filter(r.Lead.RateTrials, func(t record.RateTrial) bool {
		return slices.Contains(own.Weights, t.Weight) && t.Size > 0 && numeric.Near(float64(t.Again), float64(t.Size), 1e-3)
	})
	if trials == nil {
		return rule.Unchecked("%s", cmp.Or(r.Lead.Gaps[record.OfRates], own.Optimizer+"'s formula is not known, and its step could not be tried at another learning rate"))
	}
	for _, t := range trials {
		if numeric.Near(float64(t.Raised), float64(t.Size), 1e-3) {
			rates := facts.Rates(steps)
			v = rule.Join(v, rule.Found(rule.ErrorIf(slices.Min(rates) < slices.Max(rates)), cmp.Or(own.DefinedAt, own.At), "The update ignores the learning rate",
				"With 64 times the rate in its parameter group, %s moves %s exactly as far. No scheduler can then reach it.\nRead group[\"lr\"] at each step.",
				own.Optimizer, facts.WeightName(own.Process, t.Weight)).OfTensors(own.Process, t.Weight))
		}
	}
	return v
}
