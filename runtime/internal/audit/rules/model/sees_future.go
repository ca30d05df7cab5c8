/*
# sees_future

A next-token model can read the tokens that it should predict.

## What it finds

trainspec changes the end of a row, and calls the model again. If the predictions at earlier positions move, information flows backward. The finding names the first module whose output moves.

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

Experts with a limited capacity drop tokens depending on the whole batch, so a leak in them is a warning. A masked language model is not trained on next tokens, and is not checked.
*/

package model

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
)

func init() {
	rule.Register(rule.Rule{Name: "sees_future", Area: rule.Model, Requires: []facts.Need{facts.Targets}, Check: seesFuture})
}

func seesFuture(r *facts.Run) rule.Verdict {
	// Only a model that is trained on its own input may read both ways.
	if r.Text().Ahead == 0 {
		return rule.Unchecked("%s", facts.NextTokens(r))
	}
	leak := r.Lead.Leaks[record.OfFuture]
	switch outcome, measured := r.JudgeLeak(record.OfFuture); outcome {
	case facts.LeakUnknown:
		return rule.Unchecked("%s", measured)
	case facts.NoLeak:
		return rule.Held
	default:
		return rule.Found(rule.ErrorIf(outcome == facts.Leaks), r.LeakLine(leak), "The model sees later tokens",
			"%s\n%s\nThe loss falls because the model reads its answers, which it cannot do when it generates. "+
				"Mask attention to later positions, as with is_causal=True, and look for anything else that mixes positions.",
			r.DescribeProbe(record.OfFuture, measured), "The row: "+r.Text().Excerpt(leak.IDs, min(leak.Start, len(leak.IDs)-1))).Of(facts.WhereItShows(leak))
	}
}
