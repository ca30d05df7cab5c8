/*
# not_in_optimizer

A tensor gets gradients, but no optimiser holds it.

## What it finds

A tensor has a gradient and never changes, because it is in no optimiser. That happens when the optimiser is made before a layer is replaced, or before FSDP wraps the model.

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

Leaving most of a model out is one way to train only its head, and is a warning. Setting `requires_grad` to `False` says so clearly, and saves time.
*/

package optimizer

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{Name: "not_in_optimizer", Area: rule.Optimizer, Requires: []facts.Need{facts.FollowedGradients, facts.BackwardPasses}, Check: notInOptimizer})
}

func notInOptimizer(r *facts.Run) rule.Verdict {
	// One that moves all the same is trained by hand, through a copy, or by another rank.
	left := r.WeightsWhere(func(w *record.Weight, h facts.History) bool { return h.Reached && !w.Optimized && !h.Moved })
	if left == nil {
		return rule.Held
	}
	if copies := r.WeightsWhere(func(_ *record.Weight, h facts.History) bool { return h.Stepped && !h.Reached }); copies != nil {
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
	}
	return rule.Found(rule.ErrorIf(forgotten != nil), at, "Tensors get gradients, but are in no optimiser",
		"No step changes %s.\nAdd them to the optimiser. If they are meant to stay, set requires_grad to False, which also keeps their gradients out of clipping.",
		facts.WeightNames(r.Lead, left)).OfTensors(r.Lead, left...)
}
