/*
# padding_attended

Padding changes what is supervised.

## What it finds

Padding only fills short rows up, so the loss should not depend on it. trainspec [runs the step again](../audit.md#experiments), and finds:

- a gradient that reaches the embeddings of pad tokens. The attention mask is then missing or inverted, or something such as a mean over positions ignores it. The finding names the first module whose output changes with the padding.
- a short row whose gradient changes when a longer row joins its batch, whatever that row holds. This needs a `DataLoader`, and also finds a loss that counts padded slots.

In a pipeline, it changes the padded positions of each stage's input, and looks for a change at the real ones.

## Why it hurts

The model learns from how its batches happen to be padded. It then gives other answers for the same text in another batch, or alone.

## Example

```python
logits = model(ids, attention_mask=None)
```

Instead:

```python
logits = model(ids, attention_mask=attention_mask)
```

## When it may be a choice

It is an error if the model takes a mask, and gets none or a wrong one. Any other model gets a warning. Convolutions over text read their padding by convention, and text-to-image models are conditioned on it, so those get a note.
*/

package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "padding_attended", Area: rule.Model, Topic: "no attention to padding",
		Requires: []facts.Need{facts.Recorded(record.OfVocabulary)}, Check: paddingAttended,
	})
}

// leastShare is far above what a mask of -10000 lets through. A router's balancing loss may count padding, and gives more.
const leastShare, leastShareWithExperts = 1e-6, 0.05

func paddingAttended(r *facts.Run) rule.Verdict {
	if len(r.Lead.Mesh.Pipeline) > 0 {
		return paddingInStages(r)
	}
	worst, isTried := rule.Verdict{Reason: facts.Experimented(r)}, false
	for _, e := range r.Experiments() {
		var own rule.Verdict
		for _, padding := range e.Trace.Padding {
			if isTried = true; !own.IsAlarm() {
				own = rule.Join(own, judgePadding(r, padding))
			}
		}
		if !e.Trace.WentBackward && hasModule(r, "Embedding") {
			own = rule.Unchecked("the step could not go backward again on one rank")
		}
		outcome := facts.JudgeRows(e.Trace.Rows)
		if outcome == facts.DependsOnLength && own.Findings == nil {
			own = rule.Found(job.Warning, e.At, "A row's gradient depends on the length of its neighbours",
				"The gradient of a short and a long row together differs by a relative %.2g from any blend of theirs alone. The long row's share stays the same, so only padding can do that.\n"+
					"Leave the padded places out of each softmax, sum and mean, in the loss as well as in the model.", *e.Trace.Rows.Trials.Apart).ExplainedBy("padding_supervised")
		}
		worst, isTried = rule.Join(worst, own), isTried || outcome == facts.Independent
	}
	if !isTried && worst.Holds() {
		return rule.DoesNotApply("no row that was tried is padded")
	}
	return worst
}

// paddingInStages goes by whether any stage of a pipeline carries padding into a real token's output.
func paddingInStages(r *facts.Run) rule.Verdict {
	leak := r.Lead.Leaks[record.AboutPadding]
	outcome, measured := r.JudgeLeak(record.AboutPadding)
	isPadded := func(row *facts.Row) bool { return slices.Contains(row.Padding, true) }
	switch gap := r.Lead.Gaps[record.OfNeighbours]; {
	case leak == nil && gap != "":
		return rule.Unchecked("%s", gap)
	case leak == nil && (slices.ContainsFunc(facts.RowsOf(r.Text().Batches), isPadded) || r.Text().Batches == nil && hasModule(r, "Embedding")):
		return rule.Unchecked("no padded row could be tried in every stage of the pipeline")
	case leak == nil:
		return rule.DoesNotApply("no row that was tried is padded")
	case outcome == facts.LeakUnknown:
		return rule.Unchecked("%s", measured)
	case outcome == facts.NoLeak:
		return rule.Held
	}
	return rule.Found(rule.ErrorIf(outcome == facts.Leaks && leak.MarkedBy != ""), r.LeakLine(leak), "Padding changes the loss",
		"When a row's padding is changed, then at its real tokens %s.\nGive every stage of the pipeline the attention mask, and use it in each attention.",
		measured).Of(facts.WhereItShows(leak)).ExplainedBy("sees_future", "rows_mix")
}

func hasModule(r *facts.Run, class string) bool {
	return slices.ContainsFunc(r.Lead.Weights, func(w *record.Weight) bool { return strings.Contains(w.Owner, class) })
}

func judgePadding(r *facts.Run, padding record.PaddingShare) rule.Verdict {
	least := leastShare
	if slices.ContainsFunc(r.Lead.Weights, func(w *record.Weight) bool { return facts.ExpertsName.MatchString(w.Name) }) {
		least = leastShareWithExperts
	}
	if float64(padding.Share) < least {
		return rule.Held
	}
	isMasked := padding.Shown.Or(1) == 0
	hasTarget := slices.ContainsFunc(facts.RowsOf(r.Text().Batches), func(row *facts.Row) bool {
		return slices.ContainsFunc(lists.Range(0, len(row.IDs)), func(p int) bool { return row.Padding[p] && row.Trains(p) })
	})
	if hasTarget && !padding.Conditions && (isMasked || len(padding.Moved) == 0) {
		return rule.Unchecked("padded positions have targets")
	}
	severity, at, where := job.Warning, padding.At, ""
	fix := "Leave the padded positions out wherever positions are mixed: with a mask in attention and pooling, and with pack_padded_sequence in a recurrent layer."
	switch {
	case padding.Conditions:
		severity, fix = job.Note, "That is usual where another model is conditioned on this one's output. Otherwise mask the padded positions in that model too."
	case padding.Shown == nil && !padding.TakesMask && hasModule(r, "Conv"):
		severity, fix = job.Note, "That is usual for a convolution over text. To avoid it, mask the padded positions before pooling."
	case len(padding.Moved) == 0 && padding.Shown.Or(0) == 0:
		fix = "No module carries it into a real token's output, so it is the loss, or a pooling before it, that counts the padded positions. Mask them there."
	case padding.Shown.Or(0) > 0:
		severity, fix = job.Error, "The model's attention_mask lets the padding through. It must be 1 at real tokens, and 0 at padding."
	case padding.Shown == nil && padding.TakesMask:
		severity, fix = job.Error, "Give the model its attention mask."
	}
	subjects := job.Subjects{Modules: []string{padding.Table}}
	for _, first := range padding.Moved {
		at, subjects.Modules = cmp.Or(first.At, at), []string{first.Module}
		where = fmt.Sprintf(" The padding first changes a real token's output in %s (%s).", first.Module, first.Kind)
	}
	return rule.Found(severity, at, "Padding changes the loss",
		"A share of %.2g of the gradient of %s reaches the pad tokens.%s\n%s", padding.Share, padding.Table, where, fix).Of(subjects).ExplainedBy("padding_supervised", "sees_future", "rows_mix")
}
