/*
# rows_mix

A row's output or gradient depends on its place in the batch, or on its neighbours.

## What it finds

trainspec changes one row of the model's input, and calls the model again. If other rows of the output move, it names the first operation that carries the change into them. The usual causes are:

- a `view` or `reshape` of a tensor whose rows are no longer its first axis;
- a softmax or a normalisation with `dim=0`;
- an LSTM or a Transformer that lacks `batch_first=True`.

If the script has a `DataLoader`, trainspec also [runs its step](../audit.md#experiments) on two rows, in both orders. The gradient must be the same.

## Why it hurts

Each row's prediction is partly made from other rows. The model can still lower the loss, but it gives other answers when the batch changes, as it does in use.

## Example

```python
x = x.permute(1, 0, 2).reshape(len(x), -1)
```

Instead:

```python
x = x.permute(0, 2, 1).reshape(len(x), -1)
```

## When it may be a choice

Batch norm, contrastive losses, mixup and the balancing of experts couple rows on purpose, and raise no alarm. Any other coupling that looks meant, such as a graph's edges or a mean over the batch, is a note. A normalisation over the rows is a warning, and so is a loss that depends on their order.
*/

package model

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "rows_mix", Area: rule.Model, Topic: "independent rows",
		Requires: []facts.Need{facts.Recorded(record.OfMixing)}, Check: rowsMix,
	})
}

// These are PyTorch's names for the operations that are hardly ever meant to cross rows.
var (
	reshaping   = []string{"view", "reshape", "view_as", "reshape_as", "flatten", "unflatten"}
	normalising = []string{"softmax", "log_softmax", "normalize", "norm", "linalg_norm", "linalg_vector_norm", "layer_norm", "cumsum"}
	alongTime   = []string{"multi_head_attention_forward", "scaled_dot_product_attention", "lstm", "gru", "rnn_tanh", "rnn_relu", "conv1d"}
)

func rowsMix(r *facts.Run) rule.Verdict {
	if r.Lead.Mixings == nil {
		return rule.Unchecked(facts.NotProbed)
	}
	worst, isTried := rule.Held, len(r.Lead.Mixings.Calls) > 0
	for _, call := range r.Lead.Mixings.Calls {
		worst = rule.Join(worst, judgeMixing(call))
	}
	for _, e := range r.Experiments() {
		outcome := facts.JudgeRows(e.Trace.Rows)
		// A state that is carried from one batch to the next belongs to a place, and not to a row.
		if outcome == facts.DependsOnPlace && e.Trace.Rows.Outside == nil && !worst.IsAlarm() {
			worst = rule.Join(worst, rule.Found(job.Warning, e.At, "The gradient depends on the order of the rows",
				"The same %d rows in reverse order give a gradient that differs by a relative %.2g.\n"+
					"Unless rows are meant to be paired by their places, look for labels or weights that are laid out in another order than the outputs, as by repeat() in the place of repeat_interleave().",
				e.Trace.Rows.Count, *e.Trace.Rows.Trials.Reversed).ExplainedBy("packs_attend"))
		}
		isTried = isTried || outcome != facts.RowsUnknown
	}
	if reason := facts.Experimented(r); !isTried && reason != "" {
		return rule.Unchecked("%s", reason)
	} else if !isTried {
		return rule.DoesNotApply("no model takes several rows and gives an output for each")
	}
	return worst
}

func judgeMixing(call record.Mixing) rule.Verdict {
	if call.Unchecked != "" {
		return rule.Unchecked("%s: %s", call.Module, call.Unchecked)
	} else if call.Culprit == nil {
		return rule.Held
	}
	severity, fix := job.Note, "That is right for a graph, a set, or a statistic of the batch. Otherwise give that operation the axis that it should work along."
	switch name := call.Culprit.Name; {
	case slices.Contains(reshaping, name):
		severity, fix = job.Error, "It deals one row's values out to several. Keep the rows in the first axis, or move them back there with permute() before you reshape."
	case slices.Contains(normalising, name):
		severity, fix = job.Warning, "It works across the rows. Give it the axis of the features or classes, such as dim=-1."
	case slices.Contains(alongTime, name) && call.MayHoldSequences:
		severity, fix = rule.ErrorIf(call.IsAxisKnown), "It takes the rows for steps in time. Pass batch_first=True, or transpose its input."
	}
	var causes []string
	if call.Culprit.Name == "log_softmax" {
		causes = []string{"wrong_loss_input"}
	}
	return rule.Found(severity, cmp.Or(call.Culprit.At, call.At), "Rows of a batch affect each other",
		"When one row of the input of %s is changed, the other rows of its output move. They first do so in %s().\n%s", call.Module, call.Culprit.Name, fix).Of(job.Subjects{Modules: []string{call.Module}}).ExplainedBy(causes...)
}
