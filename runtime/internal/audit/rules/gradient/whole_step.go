package gradient

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// wholeStep is wrong_gradient's check of the loss that the script computes from the model's outputs.
func wholeStep(r *facts.Run) (worst rule.Verdict) {
	for _, c := range r.Contrasts() {
		// A rank that computes the loss of all rows gives its own their whole gradient.
		if c.Cut != nil && c.Rows < c.GatheredRows {
			worst = rule.Join(worst, rule.Found(job.Warning, cmp.Or(c.Cut.At, c.Function.At), "A gather cuts the gradient off",
				"Each rank scores its own %d rows against the %d of all ranks, which all_gather() gives without a gradient. So no row learns from the other ranks' losses.\n"+
					"Gather with torch.distributed.nn.functional.all_gather, or put each rank's own rows back and compute the loss of all rows on every rank.", c.Rows, c.GatheredRows))
		}
	}
	for _, e := range r.Experiments() {
		for _, cut := range e.Trace.DeadTerms {
			how := cut.Name + "()"
			isCopied := slices.Contains([]string{"tensor", "as_tensor", "item"}, cut.Name)
			if !isCopied && cut.Name != "detach" && cut.Name != "data" {
				how += " under no_grad"
			}
			worst = rule.Join(worst, rule.Found(rule.ErrorIf(isCopied), cmp.Or(cut.At, e.At), "A term of the loss has no gradient",
				"The term depends on the weights, but loses its gradient in %s. It shows in the loss, and trains nothing.\nKeep it a tensor of the graph, and join several with torch.stack() or sum().", how))
		}
	}
	return worst
}

func slopeOfStep(e *record.Experiment) rule.Verdict {
	for _, trial := range e.Trace.Slope {
		// A loss levels off, so a nudge that is too large gives slopes that are all small, and unlike each other.
		outcome, estimate := judgeTrial(trial)
		if outcome == disagrees && numeric.Near(float64(slices.Min(trial.Estimates)), float64(slices.Max(trial.Estimates)), 0.2) {
			return rule.Found(job.Warning, e.At, "The gradient is not the slope of the loss",
				"Against finite differences of the loss that the script computes, the gradient of %s is off (%.3g times).\n"+
					"Look for a gradient hook, a write to .data, or a loss that calls the model again in its backward pass, with other inputs or dropout masks.",
				trial.Subject, float64(trial.Claimed)/estimate).Of(job.Subjects{Tensors: []string{trial.Subject}}).ExplainedBy("no_gradient")
		}
	}
	return rule.Held
}
