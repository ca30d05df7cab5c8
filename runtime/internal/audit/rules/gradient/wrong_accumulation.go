/*
# wrong_accumulation

The optimiser does not get the sum of the step's backward passes.

## What it finds

trainspec adds up what each backward pass gives, and compares that with the gradient that the optimiser gets. They differ if gradients are never zeroed, are zeroed too early, or are clipped between micro-batches.

## Why it hurts

The step follows old gradients, or only a part of its batch. The loss usually still falls, only more slowly or more noisily.

## Example

```python
loss.backward()
optimizer.step()
```

Instead:

```python
loss.backward()
optimizer.step()
optimizer.zero_grad()
```

## When it may be a choice

Some methods edit gradients on purpose, with noise, masks or clipping for each tensor. Such edits are a warning. Setting some tensors' gradients to `None`, to hold them still, is a note.
*/

package gradient

import (
	"cmp"
	"fmt"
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

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_accumulation", Area: rule.Gradient, Topic: "accumulation", Watched: rule.Throughout, Origin: record.StepOrigin,
		Requires: []facts.Need{facts.WholeGradients}, Check: wrongAccumulation,
	})
}

func wrongAccumulation(r *facts.Run) rule.Verdict {
	worst, followed := rule.Held, false
	for _, s := range r.Finite {
		if s.Gradient.Followed {
			worst, followed = rule.Join(worst, judgeAccumulation(r, s).During(s)), true
		} else if own := s.Lead(); facts.AllRanks(r) != "" && own.Passes != nil && !own.Passes[0].Returned && !own.InsidePass {
			worst = rule.Join(worst, staleGradient(s).During(s)) // one rank alone shows that
		}
	}
	switch lead := r.Finite[0].Lead(); {
	case facts.AllRanks(r) != "":
		return rule.Join(worst, rule.Unchecked("%s", facts.AllRanks(r)))
	case followed && len(facts.PrimarySteps(r.Finite)) < 2:
		return rule.Join(worst, rule.Unchecked(facts.OneStep))
	case followed:
		return worst
	case lead.ClosureCalls > 1:
		return rule.Unchecked("%s evaluates the model several times in a step", lead.Optimizer)
	case lead.InsidePass:
		return rule.Unchecked("the optimiser steps inside the backward pass")
	}
	return rule.Unchecked("%s", cmp.Or(facts.BackwardPasses(r), "the backward passes do not reach the optimiser's tensors"))
}

// staleGradient finds the last step's gradient still in place when this one's first pass begins.
func staleGradient(s *facts.Step) rule.Verdict {
	if s.Previous == nil || s.Previous.Lead().Process != s.Lead().Process || s.Lead().Cleared() > 0 || s.Lead().Passes[0].Returned && s.Gradient.Explained() {
		return rule.Held
	}
	own, earlier := s.Lead(), s.Previous.Lead().Members()
	var stale []int
	for _, c := range own.Passes[0].Gradients {
		if t := earlier[c.Weight]; t != nil && t.NormLeft.Or(0) > 0 && numeric.Near(c.NormBefore, t.NormLeft.Or(0), 1e-4) && numeric.IsFinite(t.NormLeft.Or(0)) {
			stale = append(stale, c.Weight)
		}
	}
	if stale == nil {
		return rule.Held
	}
	slices.Sort(stale)
	share := ""
	if s.Gradient.Followed {
		share = fmt.Sprintf(" A share of %.2g of the step's gradient is no multiple of its own passes' sum.", s.Gradient.Residual)
	}
	return rule.Found(job.Error, own.At, "Gradients are never zeroed",
		"Step %d's first backward pass adds to what step %d left in %s.%s\n"+
			"Call optimizer.zero_grad() after each optimizer.step().", s.Number, s.Previous.Number, facts.WeightNames(own.Process, stale), share).OfTensors(own.Process, stale...)
}

func judgeAccumulation(r *facts.Run, s *facts.Step) rule.Verdict {
	if stale := staleGradient(s); !stale.Holds() {
		return stale
	}
	g, own := s.Gradient, s.Lead()
	if g.Explained() && g.Multiple > 0 {
		return droppedGradients(s)
	}
	passes := len(own.Passes)
	switch rescaled := slices.IndexFunc(own.Carried(), func(share float64) bool { return !numeric.Near(share, 1, 1e-4) }); {
	case g.ClippedNorm == 0:
		return rule.Found(job.Error, own.At, "Gradients are zeroed before the step",
			"At step %d, the optimiser finds no gradient, although %s made one.\nCall optimizer.zero_grad() after optimizer.step(), not before it.",
			s.Number, words.Count(passes, "backward pass"))
	case own.Cleared() > 0:
		// Once may be a batch that the script threw away, on purpose, for its loss or its norm.
		always := !slices.ContainsFunc(r.Finite, func(other *facts.Step) bool { return other.Primary == s.Primary && other.Lead().Cleared() == 0 })
		return rule.Found(rule.ErrorIf(always), own.Passes[own.Cleared()].At, "Micro-batches are lost before the step",
			"At step %d, the gradients are zeroed after %d of the %d backward passes, so only the rest reach the optimiser. "+
				"A share of %.2g of the gradient is no multiple of their sum.\nCall zero_grad() once for each optimiser step, outside the loop over micro-batches.",
			s.Number, own.Cleared(), passes, g.Residual)
	case rescaled > 0 && (len(s.Ranks) == 1 || len(own.ClipsBetween(own.Passes[0].Order, own.Passes[passes-1].Order)) > 0):
		at := own.Passes[rescaled].At
		clips := own.ClipsBetween(own.Passes[rescaled-1].Order, own.Passes[rescaled].Order)
		if len(clips) > 0 {
			at = clips[0].At
		}
		return rule.Found(rule.ErrorIf(len(clips) > 0 || own.Carried()[rescaled] < 1), at, "Gradients are rescaled between micro-batches",
			"At step %d, what the first %d of %d backward passes left is multiplied by %.3g before the next, so earlier micro-batches count for less. "+
				"A share of %.2g of the gradient is no multiple of their sum.\nClip or scale once, after the last micro-batch.",
			s.Number, rescaled, passes, own.Carried()[rescaled], g.Residual)
	case g.Clip != nil && g.Clip.ByValue:
		return rule.Unchecked("gradients are clipped by value")
	case g.Residual < 0.02 && g.Multiple > 0:
		return rule.Held // as when gradients travel between ranks in half precision
	}
	worst := worstFitted(s)
	return rule.Found(job.Warning, own.At, "The gradient is not the sum of the backward passes",
		"At step %d, the nearest multiple of that sum, %.3g, leaves a share of %.2g unexplained, most of it in %s.\n"+
			"That is right if the script edits its gradients on purpose, with noise, masks or clipping for each tensor.",
		s.Number, g.Multiple, g.Residual, facts.WeightName(own.Process, worst)).OfTensors(own.Process, worst).ExplainedBy("ranks_diverge", "wrong_clipping", "ranks_disagree_on_data")
}

func worstFitted(s *facts.Step) (worst int) {
	sum, largest := facts.SumOfPasses(s.Ranks, s.Lead()), -1.0
	worst = s.Lead().Tensors[0].Weight
	for _, t := range s.Lead().Tensors {
		var distance float64
		for i, x := range s.Gradient.Values[t.Weight] {
			if i < len(sum[t.Weight]) {
				x -= s.Gradient.Multiple * sum[t.Weight][i]
			}
			distance = math.Hypot(distance, x)
		}
		if distance > largest {
			worst, largest = t.Weight, distance
		}
	}
	return worst
}

func droppedGradients(s *facts.Step) rule.Verdict {
	own, members := s.Lead(), s.Lead().Members()
	dropped := lists.Filter(s.LastPass().Reached, func(weight int) bool { return members[weight] != nil && members[weight].Gradient == nil })
	if dropped == nil {
		return rule.Held
	}
	return rule.Found(job.Note, own.At, "Some gradients are dropped before the step",
		"At step %d, the gradient of %s is set to None. That holds a layer still for a while, as DINO does.", s.Number, facts.WeightNames(own.Process, dropped)).OfTensors(own.Process, dropped...)
}
