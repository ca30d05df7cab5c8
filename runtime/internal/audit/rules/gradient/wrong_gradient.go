/*
# wrong_gradient

A backward pass does not match its forward pass.

## What it finds

trainspec nudges the inputs of each custom autograd function or operator, and measures how its output changes. The slope that its `backward` gives must be within 2% of that. The whole model is tried in the same way, in fp32. One that is quantised, or has more than 600 million parameters, is tried one layer at a time. A layer is then left out if an earlier one has passed with the same operations, and all of those are PyTorch's own, with no hook and nothing detached.

trainspec also [runs the script's step again](../audit.md#experiments), and finds:

- a term that is added to the loss after `torch.tensor()`, `item()` or `detach()` has cut its gradient off;
- a contrastive loss over ranks that loses a part of its gradient in `all_gather`;
- a gradient that is not the slope of the loss. That is measured for up to 30 million parameters, or 600 million if the loss caches its gradients, and not where the script stops a gradient.

Under `torch.compile`, the compiled gradients are also compared with those of the same call without it. That needs one rank and PyTorch 2.6 or later. A call with dropout cannot be compared, since the compiler draws its own masks. The report's header says how it went.

## Why it hurts

The loss is computed correctly, so no log shows the bug. The model just learns worse than it could.

## Example

This is the `backward` of a function whose `forward` returns `x * x.sigmoid()`.

```python
return upstream * x.sigmoid()
```

Instead:

```python
return upstream * x.sigmoid() * (1 + x * (1 - x.sigmoid()))
```

## When it may be a choice

A stop-gradient or a straight-through estimator is meant to differ. So a difference in the whole model is only a warning, and is left out for a model with `x + (q - x).detach()`, or with a function that only rounds its input or passes it on. A `detach()` inside an installed library is taken as meant.
*/

package gradient

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// trialOutcome is what finite differences say of a slope.
type trialOutcome int

const (
	inconclusive trialOutcome = iota
	agrees
	// flat is for outputs that do not change, as after rounding, where a straight-through estimator gives a slope.
	flat
	disagrees
)

// judgeTrial believes finite differences only if those of several sizes agree with each other.
func judgeTrial(t record.Trial) (outcome trialOutcome, estimate float64) {
	var estimates []float64
	for _, e := range t.Estimates {
		if numeric.Near(float64(t.Claimed), float64(e), facts.GradientTolerance) {
			return agrees, float64(e)
		}
		estimates = append(estimates, float64(e))
	}
	estimate = numeric.Median(estimates)
	gap := math.Abs(estimate - float64(t.Claimed))
	switch {
	// At a kink, such as ReLU's at 0, the slopes on the two sides differ, and backward may give either.
	case len(estimates) < 3 || !(slices.Max(estimates)-slices.Min(estimates) < gap/4) || math.Abs(t.Asymmetry.Or(0)) > gap/2:
		return inconclusive, estimate
	case t.Asymmetry != nil && math.Abs(estimate) < 0.01*math.Abs(float64(t.Claimed)):
		return flat, estimate
	}
	return disagrees, estimate
}

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_gradient", Area: rule.Gradient, Topic: "slope of the loss",
		Check: wrongGradient,
	})
}

func wrongGradient(r *facts.Run) rule.Verdict {
	if r.Lead.GradientChecks == nil {
		return rule.Unchecked("%s", cmp.Or(r.Lead.Gaps[record.OfFiniteDifferences], facts.NotProbed))
	}
	checks := r.Lead.GradientChecks.Checks
	standIn := slices.IndexFunc(checks, func(c record.GradientCheck) bool { return c.StandsIn })
	worst := rule.Join(compiledGradients(r), wholeStep(r))
	for _, check := range checks {
		switch v := judgeGradientCheck(check); {
		case check.StandsIn:
		case check.IsModel && v.Findings != nil && standIn >= 0:
			worst = rule.Join(worst, rule.Unchecked("the backward of %s stands in for a gradient, on purpose", checks[standIn].Name))
		case check.IsModel && v.Findings != nil && slices.ContainsFunc(r.Experiments(), func(e *record.Experiment) bool { return e.Trace.PassesStraightThrough }):
			worst = rule.Join(worst, rule.Unchecked("the model has a straight-through estimator, whose gradient is meant to differ"))
		case check.IsModel && (facts.Replayed(r) == "" && facts.IsBackwardOnly(r.Replay.Decisive) || facts.LayersDifferOnlyBackward(r)):
			worst = rule.Join(worst, v.ExplainedBy("no_gradient", "differs_from_reference"))
		case check.IsModel:
			worst = rule.Join(worst, v.ExplainedBy("no_gradient"))
		default:
			worst = rule.Join(worst, v)
		}
	}
	for _, e := range r.Experiments() {
		if worst.Findings == nil && standIn < 0 {
			worst = rule.Join(worst, slopeOfStep(e))
		}
	}
	if worst.Holds() && !slices.ContainsFunc(checks, func(c record.GradientCheck) bool { return c.IsModel }) {
		return rule.Unchecked("the model cannot be run again in fp32 on one rank; %s agreed with finite differences", words.Count(len(checks), "custom autograd function"))
	}
	return worst
}

func judgeGradientCheck(check record.GradientCheck) rule.Verdict {
	if check.Unchecked != "" {
		return rule.Unchecked("%s: %s", check.Name, check.Unchecked)
	}
	var wrong, subjects []string
	outcomes := map[string]trialOutcome{}
	for _, trial := range check.Trials {
		outcome, estimate := judgeTrial(trial)
		if outcome == disagrees && outcomes[trial.Subject] != disagrees {
			subjects = append(subjects, trial.Subject)
			wrong = append(wrong, fmt.Sprintf("%s (%.3g times)", trial.Subject, float64(trial.Claimed)/estimate))
		}
		outcomes[trial.Subject] = max(outcomes[trial.Subject], outcome)
	}
	switch {
	case wrong != nil && check.IsModel:
		return rule.Found(job.Warning, check.At, "The model's gradient is not that of its outputs",
			"Against finite differences, the slope that backward gives is off for %s.\n"+
				"That is right for a stop-gradient. Otherwise look for a detach(), a write to .data, a gradient hook, "+
				"checkpointing that draws other dropout masks when it recomputes, or a fused attention kernel that loses digits.", words.Listed(wrong)).Of(job.Subjects{Modules: []string{check.Name}, Tensors: subjects})
	case wrong != nil:
		return rule.Found(job.Error, check.At, "A backward pass disagrees with its forward pass",
			"Against finite differences of %s's forward, the slope that its backward gives is off for %s.\nThe loss is right, so nothing else shows this. "+
				"Mend the backward, and test it with torch.autograd.gradcheck.", check.Name, words.Listed(wrong)).Of(job.Subjects{Modules: []string{check.Name}, Tensors: subjects})
	}
	for _, subject := range words.SortedKeys(outcomes) {
		switch outcomes[subject] {
		case inconclusive:
			return rule.Unchecked("%s: finite differences are too noisy for %s", check.Name, subject)
		case flat:
			return rule.Unchecked("%s: the gradient of %s passes through a rounding, as a straight-through estimator's does", check.Name, subject)
		}
	}
	return rule.Held
}
