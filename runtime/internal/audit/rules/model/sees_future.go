/*
# sees_future

A model can read the tokens or values that it should predict.

## What it finds

trainspec changes the end of a row, and calls the model again. If the predictions at earlier positions move, information flows backward. The finding names the first module whose output moves.

The same holds for a sequence of real numbers, such as a time series, where the target is the input shifted along one axis.

## Why it hurts

The model reads its answers, so the training loss is excellent. When it generates, there are no later tokens to read, and it fails.

## Example

```python
return F.scaled_dot_product_attention(q, k, v)
```

Instead:

```python
return F.scaled_dot_product_attention(q, k, v, is_causal=True)
```

## When it may be a choice

Experts with a limited capacity drop tokens depending on the whole batch, so a leak in them is a warning. So is a leak that passes only through a summary of the whole row. That is a note if the loss has a second term, as a VAE's has. A masked language model is not trained on next tokens, and is not checked.
*/

package model

import (
	"cmp"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "sees_future", Area: rule.Model, Topic: "no look ahead",
		Check: seesFuture,
	})
}

func seesFuture(r *facts.Run) rule.Verdict {
	if e := lists.Find(r.Experiments(), func(e *record.Experiment) bool { return e.Trace.LookAhead != nil }); e != nil {
		return seesLaterValues(r, e)
	} else if reason := facts.LanguageModel(r); reason != "" {
		return rule.DoesNotApply("%s", reason)
	} else if reason := facts.Targets(r); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	return seesLaterTokens(r)
}

func seesLaterValues(r *facts.Run, e *record.Experiment) rule.Verdict {
	probe, rounding := e.Trace.LookAhead, 1e-4
	if r.IsHalf() {
		rounding = 2e-2
	}
	if probe.Noise > 0 {
		return rule.Unchecked("the model gives other outputs each time")
	} else if float64(probe.Distance) < rounding || len(probe.Moved) == 0 {
		return rule.Held
	}
	first := probe.Moved[0]
	return rule.Found(job.Error, cmp.Or(first.At, e.At), "The model sees later values",
		"The target is the input, shifted along axis %d. When the input's second half is changed, the predictions for its first half move by a relative %.2g. It first shows in the output of %s (%s).\n"+
			"The model reads its answers, which it cannot do when it forecasts. Pad convolutions on the left only, mask attention to later positions, and normalise by earlier values alone.",
		probe.Axis, probe.Distance, first.Module, first.Kind).Of(job.Subjects{Modules: []string{first.Module}})
}

func seesLaterTokens(r *facts.Run) rule.Verdict {
	// Only a model that is trained on its own input may read both ways.
	if own, _ := r.JudgeLeak(record.OfOwnToken); r.Text().Ahead == 0 && own != facts.NoLeak {
		return rule.Unchecked("%s", facts.NextTokens(r))
	}
	leak := r.Lead.Leaks[record.OfFuture]
	switch outcome, measured := r.JudgeLeak(record.OfFuture); outcome {
	case facts.LeakUnknown:
		return rule.Unchecked("%s", measured)
	case facts.NoLeak:
		return rule.Held
	default:
		if facts.IsOnlyThroughSummary(leak) {
			return throughSummary(r, leak, measured)
		}
		return rule.Found(rule.ErrorIf(outcome == facts.Leaks), r.LeakLine(leak), "The model sees later tokens",
			"%s\n%s\nThe loss falls because the model reads its answers, which it cannot do when it generates. "+
				"Mask attention to later positions, as with is_causal=True, and look for anything else that mixes positions.",
			r.DescribeProbe(record.OfFuture, measured), "The row: "+r.Text().Excerpt(leak.IDs, min(leak.Start, len(leak.IDs)-1))).Of(facts.WhereItShows(leak))
	}
}

// throughSummary takes a second term in the loss for a sign that the summary is a VAE's latent code.
func throughSummary(r *facts.Run, leak *record.Leak, measured string) rule.Verdict {
	severity := job.Warning
	if leak.OutputsUsed > 1 || r.Text().Batches[0].ShareOfLoss.Or(1) < 0.999 && !r.IsHalf() {
		severity = job.Note
	}
	return rule.Found(severity, r.LeakLine(leak), "The model sees later tokens through a summary of the row",
		"%s\nThat is right for a VAE, whose latent code holds the whole row. Otherwise look for a pooling over all positions.",
		r.DescribeProbe(record.OfFuture, measured)).Of(facts.WhereItShows(leak))
}
