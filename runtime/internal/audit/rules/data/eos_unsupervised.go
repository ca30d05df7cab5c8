/*
# eos_unsupervised

The model is never trained to predict the end token.

## What it finds

The end token (EOS) follows supervised text, but never has a label itself. The usual cause is a tokenizer that pads with the end token, and labels that are masked by token id. To know the end token, the rule needs a constant such as `EOS` in the script, or a tokenizer of transformers, tiktoken, SentencePiece, LitGPT or torchtune.

## Why it hurts

The model does not learn to stop, so it generates until it reaches the length limit. The loss does not show that.

## Example

```python
# The pad token is the end token.
labels = ids.masked_fill(ids == pad_token_id, -100)
```

Instead:

```python
labels = ids.masked_fill(attention_mask == 0, -100)
```

## When it may be a choice

Only if the model is never meant to end a text. Without an attention mask, the first end token may be mere padding, and the finding is then a warning.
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
	rule.Register(rule.Rule{Name: "eos_unsupervised", Area: rule.Data, AppliesTo: []facts.Need{facts.LanguageModel}, Requires: []facts.Need{facts.NextTokens, facts.Recorded(record.OfVocabulary)}, Check: eosUnsupervised})
}

func eosUnsupervised(r *facts.Run) rule.Verdict {
	t := r.Text()
	if t.EOS == nil {
		return rule.Unchecked("the script has no tokenizer or constant that names its end token")
	}
	var example *facts.Row
	var position, masked int
	isCertain := false
	for _, each := range facts.RowsOf(t.Batches) {
		if slices.Contains(each.Targets, *t.EOS) {
			return rule.Held
		}
		for _, p := range t.MaskedEnds(each, 0, len(each.IDs)) {
			// Without a mask, the first of several end tokens may be padding too.
			isCertain = isCertain || each.Batch.Padding != nil || p == len(each.IDs)-1 || !t.IsEnd(each.IDs[p+1])
			if masked++; example == nil {
				example, position = each, p
			}
		}
	}
	if example == nil {
		return rule.DoesNotApply("no supervised text is followed by the end token")
	}
	fix := "Give it a label."
	if t.Pad == nil || t.IsEnd(*t.Pad) {
		fix = "That happens when it also pads, and labels are masked by token id. Mask by position, with the attention mask, or pad with another token."
	}
	return rule.Found(rule.ErrorIf(isCertain), example.Batch.Pass.CalledAt, "The end token is never a target",
		"%s follows supervised text %s, and is never supervised itself, so the model does not learn to stop.\n%s\n%s",
		t.Quote(*t.EOS), words.Count(masked, "time"), t.Show(example, position), fix).During(example.Batch.Step, example.Batch.Rank)
}
