/*
# padding_supervised

The model is trained to predict padding.

## What it finds

Pad tokens, which only fill short rows up, have labels that count in the loss.

## Why it hurts

Padding is easy to predict, so the loss looks lower than it is. The real tokens also get less weight, by an amount that changes with each batch.

## Example

```python
labels = ids.clone()
```

Instead:

```python
labels = ids.masked_fill(attention_mask == 0, -100)
```

## When it may be a choice

Hardly ever. If the script names no pad token and gives no attention mask, trainspec guesses the token from the ends of the rows, and the finding is a warning.
*/

package data

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func init() {
	rule.Register(rule.Rule{
		Name: "padding_supervised", Area: rule.Data, Topic: "no loss on padding", Watched: rule.Throughout,
		AppliesTo: []facts.Need{facts.PredictsTokens}, Requires: []facts.Need{facts.SupervisedTokens, facts.Recorded(record.OfVocabulary)}, Check: paddingSupervised,
	})
}

func paddingSupervised(r *facts.Run) rule.Verdict {
	t := r.Text()
	// A masked language model's target lies at its own position.
	isMasked := facts.LanguageModel(r) != ""
	if reason := facts.NextTokens(r); reason != "" && !isMasked {
		return rule.Unchecked("%s", reason)
	}
	var example *facts.Row
	var position, padded int
	rows := facts.RowsOf(t.Batches)
	for _, each := range rows {
		for p := 1; p < len(each.IDs); p++ {
			// The first pad may serve as the end token.
			endsSample := !each.Padding[p-1] && (t.IsEnd(each.IDs[p]) || t.EOS == nil && t.Pad == nil)
			isTarget := each.IsTarget(p) && !endsSample
			if isMasked {
				isTarget = each.Padding[p-1] && each.Batch.Padding != nil && t.FitsTargets() && t.Pad != nil && each.Targets[p] == *t.Pad
			}
			if each.Padding[p] && isTarget {
				if padded++; example == nil {
					example, position = each, p
				}
			}
		}
	}
	if example == nil {
		if !slices.ContainsFunc(rows, func(each *facts.Row) bool { return slices.Contains(each.Padding, true) }) {
			return rule.DoesNotApply("no row is padded")
		}
		return rule.Held
	}
	pad := example.IDs[position]
	if isMasked {
		pad = *t.Pad
	}
	isCertain := !t.PadGuessed || len(example.Batch.Padding) > 0
	return rule.Found(rule.ErrorIf(isCertain), example.Batch.Pass.CalledAt, "Padding is a target",
		"%d of the %s are the pad token, %s. They are easy to predict, so the loss looks lower than it is.\n%s\n"+
			"Set the labels of padding to -100, or to the loss's ignore_index.",
		padded, words.Count(facts.SupervisedIn(rows), "supervised token"), t.Quote(pad), t.Show(example, position)).During(example.Batch.Step, example.Batch.Rank)
}
