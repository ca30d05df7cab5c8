/*
# eos_unsupervised

The model is never trained to predict the end token.

## What it finds

The end token (EOS) follows supervised text, but never has a label itself. The usual cause is a tokenizer that pads with the end token, and labels that are masked by token id. That also holds for sampled answers and for distillation, whatever the loss. To know the end token, the rule needs a constant such as `EOS` in the script, or a tokenizer of transformers, tiktoken, SentencePiece, LitGPT or torchtune.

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

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "eos_unsupervised", Area: rule.Data, Topic: "trained end token",
		AppliesTo: []facts.Need{unlessDistilled(facts.LanguageModel)}, Requires: []facts.Need{unlessDistilled(facts.NextTokens), facts.Recorded(record.OfVocabulary)}, Check: eosUnsupervised,
	})
}

// unlessDistilled spares a student, whose gradient shows which positions are trained, but no targets.
func unlessDistilled(need facts.Need) facts.Need {
	return func(r *facts.Run) string {
		if objective.Of(r).Kind == objective.Distillation {
			return ""
		}
		return need(r)
	}
}

// endsOf lists the end tokens that follow a trained token, by whether they are trained too.
func endsOf(t *facts.Text, o *objective.Objective) (trained, masked []*objective.Answer) {
	for _, a := range lists.Filter(o.Answers, func(a *objective.Answer) bool { return a.Trained != nil }) {
		last, ids := a.Trained[len(a.Trained)-1], a.Row.IDs
		// A mask that hides the pad token hides an end token that was sampled too.
		isReal := last+2 < len(ids) && (!a.Row.Padding[last+2] || slices.Contains(a.Drawn, last+1))
		if slices.ContainsFunc(a.Trained, func(p int) bool { return p+1 < len(ids) && t.IsEnd(ids[p+1]) }) {
			trained = append(trained, a)
		} else if isReal && t.IsEnd(ids[last+2]) {
			masked = append(masked, a)
		}
	}
	return trained, masked
}

func eosUnsupervised(r *facts.Run) rule.Verdict {
	t := r.Text()
	if t.EOS == nil {
		return rule.Unchecked("the script has no tokenizer or constant that names its end token")
	}
	if o := objective.Of(r); o.IsSampled || o.Kind == objective.Distillation {
		return sampledEnds(t, o)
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

func sampledEnds(t *facts.Text, o *objective.Objective) rule.Verdict {
	switch trained, masked := endsOf(t, o); {
	case len(masked) > len(trained):
		a := masked[0]
		return rule.Found(job.Error, a.Batch.Pass.CalledAt, "The end token is never a target",
			"%s ends %s, and gets no weight, so the model does not learn when to stop.\n%s\nKeep each row's first end token in the loss. If it also pads, mask by position and not by token id.",
			t.Quote(*t.EOS), words.Count(len(masked), "trained answer"), t.Show(a.Row, a.Trained[len(a.Trained)-1]+2)).During(a.Batch.Step, a.Batch.Rank)
	case trained == nil:
		return rule.DoesNotApply("no supervised text is followed by the end token")
	}
	return rule.Held
}
