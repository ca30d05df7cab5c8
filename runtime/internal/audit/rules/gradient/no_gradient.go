/*
# no_gradient

A trainable tensor gets no gradient.

## What it finds

No backward pass reaches a tensor that has `requires_grad`, although the model computes with it. Look for a `detach()`, a `no_grad` block, or reentrant gradient checkpointing whose inputs need no gradient. A matrix whose gradient is exactly zero at every step is a warning.

## Why it hurts

That part of the model never learns. The rest still does, so the loss falls.

## Example

Here `x` comes from a frozen embedding, as it does under LoRA.

```python
return checkpoint(self.body, x, use_reentrant=True)
```

Instead:

```python
return checkpoint(self.body, x, use_reentrant=False)
```

## When it may be a choice

A spare head, or an expert that got no token, does not affect the loss, and is only a note. If a tensor is meant to stay as it is, set its `requires_grad` to `False`.
*/

package gradient

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "no_gradient", Area: rule.Gradient, Topic: "reaches every tensor",
		Requires: []facts.Need{facts.ReachedWeights, facts.Recorded(record.OfUpdates, record.OfInfluence)}, Check: noGradient,
	})
}

func noGradient(r *facts.Run) rule.Verdict {
	inUse := r.ModelsInUse()
	// A tensor that only an optimiser holds is not_in_optimizer's to report, and a model that waits its turn nobody's.
	starved := r.WeightsWhere(func(w *record.Weight, h facts.History) bool {
		return w.Trainable && inUse[w.Model] && r.IsOptimized(w) && !h.Reached && !h.Nonzero
	})
	if starved == nil {
		return zeroGradients(r)
	}
	var matter, unsure []int
	for _, number := range starved {
		switch probe := starvedProbe(r, number); {
		case probe.Matters != nil && *probe.Matters:
			matter = append(matter, number)
		// LoRA's A does not matter for as long as its B is starved too.
		case probe.Called && strings.Contains(r.Lead.Weights[number].Name, "lora_") && (probe.Matters == nil || mattersAny(r, starved)):
			matter = append(matter, number)
		case probe.Matters == nil && probe.Called:
			unsure = append(unsure, number)
		}
	}
	at, steps := r.Lead.Passes[0].At, words.Count(r.Finite[len(r.Finite)-1].Number, "step")
	const fix = "Look for a detach(), a no_grad block, or reentrant checkpointing whose inputs need no gradient; for that, pass use_reentrant=False. " +
		"If they are meant to stay, set requires_grad to False."
	switch {
	case matter != nil:
		return rule.Found(job.Error, at, "Trainable tensors get no gradient",
			"In %s, no backward pass reaches %s, although the model computes with them.\n%s", steps, facts.WeightNames(r.Lead, matter), fix).OfTensors(r.Lead, matter...)
	case unsure != nil:
		return rule.Found(job.Warning, at, "Trainable tensors get no gradient",
			"In %s, no backward pass reaches %s, although their modules run.\n%s", steps, facts.WeightNames(r.Lead, unsure), fix).OfTensors(r.Lead, unsure...)
	}
	return rule.Found(job.Note, nil, "Some trainable tensors go unused",
		"In %s, the loss does not depend on %s. That is right for a spare head, or for an expert that got no token.", steps, facts.WeightNames(r.Lead, starved)).OfTensors(r.Lead, starved...)
}

func mattersAny(r *facts.Run, weights []int) bool {
	return slices.ContainsFunc(r.Lead.Influence.Starved, func(s record.Starved) bool {
		return s.Matters != nil && *s.Matters && slices.Contains(weights, s.Weight)
	})
}

func starvedProbe(r *facts.Run, weight int) record.Starved {
	if checks := r.Lead.Influence; checks != nil {
		if i := slices.IndexFunc(checks.Starved, func(s record.Starved) bool { return s.Weight == weight }); i >= 0 {
			return checks.Starved[i]
		}
	}
	return record.Starved{Called: true}
}

// zeroGradients waits for some updates, because LoRA's A has no gradient until its B has moved.
func zeroGradients(r *facts.Run) rule.Verdict {
	dead := r.WeightsWhere(func(w *record.Weight, h facts.History) bool {
		return w.Model >= 0 && len(w.Shape) > 1 && h.Reached && h.Stepped && !h.Nonzero && !facts.ExpertsName.MatchString(w.Name)
	})
	unsupervised := len(r.Text().Batches) > 0 && facts.SupervisedIn(facts.RowsOf(r.Text().Batches)) == 0
	updates := lists.Count(r.Finite, func(s *facts.Step) bool { return s.Primary && s.Rate() != 0 })
	if dead == nil || updates < 3 || unsupervised {
		return rule.Held
	}
	if reason := facts.Recorded(record.OfTokens)(r); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	if slices.ContainsFunc(r.Contrasts(), func(c record.Contrast) bool { return c.Cut != nil && c.Rows < c.GatheredRows }) {
		return rule.Unchecked("wrong_gradient reports the likely cause")
	}
	return rule.Found(job.Warning, r.Lead.Passes[0].At, "Gradients are exactly zero",
		"That holds for %s, at every step.\nTwo factors that both start at zero, as LoRA's A and B may, never move. Nor does a network whose outputs pass only through all_gather().", facts.WeightNames(r.Lead, dead)).OfTensors(r.Lead, dead...).ExplainedBy("wrong_accumulation")
}
