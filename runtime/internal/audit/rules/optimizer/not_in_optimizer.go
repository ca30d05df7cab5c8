/*
# not_in_optimizer

A tensor gets gradients, but is not trained by exactly one optimiser.

## What it finds

A tensor has a gradient and never changes, because it is in no optimiser. That happens when the optimiser is made before a layer is replaced, or before FSDP wraps the model. The rule also finds:

- an optimiser that is never stepped, and backward passes that update nothing at all;
- a tensor that two optimisers update from one gradient;
- a parameter group that has a learning rate of its own and no tensor, which is a warning.

## Why it hurts

That tensor keeps its initial values. Its gradient is also never zeroed, so it grows, and shrinks the other gradients through clipping.

## Example

```python
optimizer = torch.optim.Adam(model.parameters())
model.head = nn.Linear(16, 24)
```

Instead:

```python
model.head = nn.Linear(16, 24)
optimizer = torch.optim.Adam(model.parameters())
```

## When it may be a choice

Leaving most of a model out is one way to train only its head, and is a warning. Setting `requires_grad` to `False` says so clearly, and saves time. A network that runs in eval mode, or that began as a copy of the trained one, is taken for a teacher or a target network, and gets a note. An optimiser that has not stepped when trainspec stops the script may be meant to start later, which is a warning.
*/

package optimizer

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "not_in_optimizer", Area: rule.Optimizer, Topic: "holds every tensor", Watched: rule.Throughout,
		Requires: []facts.Need{facts.FollowedGradients, facts.BackwardPasses}, Check: notInOptimizer, JudgesAnyRun: true,
	})
}

func notInOptimizer(r *facts.Run) rule.Verdict {
	if r.UpdatesNothing && !r.Lead.HasOptimizer {
		return rule.Found(job.Error, r.Lead.Passes[0].At, "No optimiser holds a trainable weight",
			"The script makes %s, and nothing is updated.\nUnfreeze the weights before the optimiser is made. peft loads an adapter frozen, unless it is given is_trainable=True.",
			words.Count(len(r.Lead.Passes), "backward pass"))
	} else if r.UpdatesNothing {
		return rule.Found(job.Error, r.Lead.Passes[0].At, "Backward passes update nothing",
			"The script makes %s, and never changes a weight.\nCall optimizer.step() after the backward pass.", words.Count(len(r.Lead.Passes), "backward pass"))
	} else if reason := facts.FiniteStep(r); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	return rule.Join(leftOut(r), neverStepped(r), steppedTwice(r), emptyGroups(r))
}

func neverStepped(r *facts.Run) rule.Verdict {
	waiting := r.WeightsWhere(func(w *record.Weight, h facts.History) bool { return h.Reached && w.Optimized && !h.InStep && !h.Moved })
	if waiting == nil {
		return rule.Held
	}
	// In a script that was stopped, the optimiser may be meant to start later.
	return rule.Found(rule.ErrorIf(!r.Lead.Stopped), r.Finite[0].Lead().At, "An optimiser is never stepped",
		"Gradients reach %s, whose optimiser takes no step while another takes %d.\nCall step() on every optimiser.",
		facts.WeightNames(r.Lead, waiting), len(facts.PrimarySteps(r.Finite))).OfTensors(r.Lead, waiting...)
}

// steppedTwice finds a step that gets the very gradient which an earlier step has used.
func steppedTwice(r *facts.Run) (v rule.Verdict) {
	left := map[int]float64{}
	for _, s := range r.Finite {
		own := s.Lead()
		var again []int
		for _, t := range own.Tensors {
			if len(own.Passes) == 0 && !own.InsidePass && t.GradientNorm.Or(0) > 0 && t.GradientNorm.Or(0) == left[t.Weight] {
				again = append(again, t.Weight)
			}
			left[t.Weight] = t.NormLeft.Or(0)
		}
		if again != nil {
			v = rule.Join(v, rule.Found(job.Error, own.At, "One gradient updates a tensor twice",
				"%s updates %s from gradients that another step has just used.\nGive each tensor to one optimiser, and step that once.",
				own.Optimizer, facts.WeightNames(own.Process, again)).During(s).OfTensors(own.Process, again...))
		}
	}
	return v
}

func emptyGroups(r *facts.Run) (v rule.Verdict) {
	for _, steps := range facts.BySeries(r.Finite) {
		// A warmup may start every group at 0.
		own := steps[len(steps)-1].Lead()
		for number, group := range own.Groups {
			if !slices.ContainsFunc(own.Groups, func(other map[string]record.Number) bool { return other["params"] > 0 && other["lr"] == group["lr"] }) {
				v = rule.Join(v, rule.Found(job.Warning, own.At, "A parameter group has a learning rate of its own, and no tensor",
					"Group %d of %s has a rate of %.3g, which applies to nothing.\nIf some tensors were meant to get that rate, the filter that picks them has missed them.",
					number, own.Optimizer, facts.PeakRate(own, number)))
			}
		}
	}
	return v
}

func leftOut(r *facts.Run) rule.Verdict {
	// One that moves all the same is trained by hand, through a copy, or by another rank.
	left := r.WeightsWhere(func(w *record.Weight, h facts.History) bool {
		return h.Reached && !w.Optimized && !h.Moved && w.Model >= 0
	})
	if left == nil {
		return rule.Held
	}
	if copies := r.WeightsWhere(func(_ *record.Weight, h facts.History) bool { return h.Nonzero && !h.Reached }); copies != nil {
		return rule.Unchecked("the optimiser trains copies of the weights")
	}
	at, inUse := r.Finite[0].Lead().At, r.ModelsInUse()
	stale := r.WeightsWhere(func(w *record.Weight, h facts.History) bool {
		return w.Optimized && !h.Reached && !inUse[w.Model] && slices.ContainsFunc(left, func(i int) bool { return r.Lead.Weights[i].Size() == w.Size() })
	})
	if stale != nil {
		return rule.Found(job.Error, at, "The optimiser holds tensors that the model no longer uses",
			"Gradients reach %s, which no optimiser holds and no step changes. The optimiser holds %s of the same sizes, which get none.\n"+
				"Make the optimiser last: after wrapping the model in FSDP, copying it or replacing its layers.",
			facts.WeightNames(r.Lead, left), words.Count(len(stale), "tensor")).OfTensors(r.Lead, left...)
	}
	// Leaving out most of a model is a way to train only its head, and all of one a way to use it as a teacher.
	var forgotten []int
	for model := range r.Lead.Models {
		own := slices.DeleteFunc(slices.Clone(left), func(i int) bool { return r.Lead.Weights[i].Model != model })
		trained := r.WeightsWhere(func(w *record.Weight, _ facts.History) bool { return w.Model == model && w.Optimized })
		if len(own) < len(trained) {
			forgotten = append(forgotten, own...)
		}
	}
	if forgotten != nil {
		left = forgotten
	} else if !slices.ContainsFunc(left, func(weight int) bool { return !isFixedOnPurpose(r, r.Lead.Weights[weight]) }) {
		return rule.Found(job.Note, at, "A fixed network gets gradients",
			"No step changes %s, which is right for a teacher, a target network or a frozen backbone.\nTo save time, set requires_grad to False, or call it under no_grad.",
			facts.WeightNames(r.Lead, left)).OfTensors(r.Lead, left...)
	}
	return rule.Found(rule.ErrorIf(forgotten != nil), at, "Tensors get gradients, but are in no optimiser",
		"No step changes %s.\nAdd them to the optimiser. If they are meant to stay, set requires_grad to False, which also keeps their gradients out of clipping.",
		facts.WeightNames(r.Lead, left)).OfTensors(r.Lead, left...)
}

// isFixedOnPurpose is true for a weight of a model that runs in eval mode, or that began as a copy of a trained one.
func isFixedOnPurpose(r *facts.Run, w *record.Weight) bool {
	calls := lists.Filter(r.Lead.Calls, func(c *record.Calls) bool {
		return c.Gradients && slices.ContainsFunc(r.Lead.Weights, func(first *record.Weight) bool { return first.Address == c.FirstWeight && first.Model == w.Model })
	})
	return calls != nil && !slices.ContainsFunc(calls, func(c *record.Calls) bool { return c.Training }) ||
		slices.ContainsFunc(r.Lead.Weights, func(other *record.Weight) bool {
			return other.Optimized && other.Name == w.Name && other.Digest == w.Digest
		})
}
