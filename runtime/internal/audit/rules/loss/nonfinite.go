/*
# nonfinite

A loss, a gradient or a weight is NaN or infinite.

## What it finds

The first number of a step that is not finite, whatever the log says. The finding tells whether it began in the loss, in the gradient or in the update.

## Why it hurts

One NaN spreads to every weight, and the rest of the run is wasted. Logs can hide it: the Trainer's shows a NaN loss as 0.

## Example

```python
penalty = model.norm.bias.square().sum().sqrt()  # its slope at 0 is infinite
```

Instead:

```python
penalty = (model.norm.bias.square().sum() + 1e-12).sqrt()
```

## When it may be a choice

Never. Steps that fp16's loss scaling skips are normal, and do not count.
*/

package loss

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// mostSkippedSteps is more than fp16's loss scale needs to fall from 2¹⁶ to 1.
const mostSkippedSteps = 17

func init() {
	rule.Register(rule.Rule{
		Name: "nonfinite", Area: rule.Loss, Topic: "finite numbers", Watched: rule.Throughout,
		Check: nonfinite, JudgesAnyRun: true,
	})
}

func nonfinite(r *facts.Run) rule.Verdict {
	for _, s := range r.Steps {
		if v := facts.FirstNonfinite(s); v != nil {
			return rule.Found(job.Error, v.At, "A number is not finite", "%s.\n%s", v.What, v.Cause).During(s, v.Rank).OfTensors(s.Ranks[v.Rank].Process, v.Weights...)
		}
	}
	if r.UpdatesNothing {
		return rule.Unchecked("%s", facts.FiniteStep(r))
	}
	if last := r.Steps[len(r.Steps)-1]; len(r.Finite) == 0 {
		if last.Number-r.Lead.StepsBefore < mostSkippedSteps {
			return rule.Unchecked("fp16's loss scaling skipped every step")
		}
		return rule.Found(job.Error, last.Lead().At, "The gradient is never finite",
			"fp16's loss scaling skipped all %d steps, however low its scale fell.\nTry the same steps in fp32 or bf16, under torch.autograd.detect_anomaly().", last.Number-r.Lead.StepsBefore).During(last)
	}
	// The losses alone can show such a number, but cannot show that there is none.
	return rule.Verdict{Reason: facts.Recorded(record.OfUpdates)(r)}
}
