/*
# input_ignored

A part of the batch does not reach the loss, or a stale one stands in for it.

## What it finds

trainspec [runs the step again](../audit.md#experiments), and follows each tensor to the loss. It finds:

- an argument of the model that its outputs do not depend on, such as a diffusion model's time step;
- placeholders for images or audio in the ids, where the model is given no image or audio;
- values that are looked up by the step's number, such as cached latents, while the `DataLoader` shuffles the rows that they belong to.

## Why it hurts

The model learns the task without that input, or from inputs that do not belong together. The loss still falls, to a higher floor that nobody knows.

## Example

```python
def forward(self, x, time):
    self.time(time)
    return self.body(x)
```

Instead:

```python
def forward(self, x, time):
    return self.body(x + self.time(time))
```

## When it may be a choice

Models that share one signature may each ignore some argument, so that is a warning. A batch often has fields that a script does not need, such as the classes of a GAN's images. Those are a note if they hold real numbers, and are otherwise passed over.
*/

package data

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "input_ignored", Area: rule.Data, Topic: "use of every input",
		Check: inputIgnored,
	})
}

// bookkeeping matches the arguments that only describe others, and that a model may well not need.
var bookkeeping = regexp.MustCompile(`(?i)mask|len|pos|type|index|idx|label|target|^y$`)

func inputIgnored(r *facts.Run) rule.Verdict {
	worst := rule.Join(missingMedia(r), unusedArguments(r))
	for _, e := range r.Experiments() {
		worst = rule.Join(worst, unusedFields(e))
	}
	return worst
}

func unusedArguments(r *facts.Run) (v rule.Verdict) {
	if r.Lead.Arguments == nil || len(r.Lead.Arguments.Calls) == 0 {
		return rule.Unchecked("%s", cmp.Or(r.Lead.Gaps[record.OfArguments], facts.Experimented(r), facts.NotProbed))
	}
	for _, call := range r.Lead.Arguments.Calls {
		v.Reason = cmp.Or(v.Reason, call.Unchecked)
		for _, each := range call.Unused {
			if (each.IsReal || each.IsDeclared) && !bookkeeping.MatchString(each.Name) {
				v = rule.Join(v, rule.Found(job.Warning, call.At, "The model ignores its argument "+each.Name,
					"%s is given %s, and its outputs stay exactly the same when that is changed.\nLook for a result that is computed and dropped, or for a misspelt name that falls into **kwargs.",
					call.Module, each.Name).Of(job.Subjects{Modules: []string{call.Module}}).ExplainedBy("no_gradient", "packs_attend"))
			}
		}
	}
	return v
}

func unusedFields(e *record.Experiment) rule.Verdict {
	rows := e.Trace.Rows
	if rows == nil {
		return rule.Held
	}
	var names []string
	for _, field := range rows.Unused {
		if field.IsReal && !bookkeeping.MatchString(field.Name) {
			names = append(names, "batch"+field.Name)
		}
	}
	switch {
	case names == nil:
		return rule.Held
	case facts.JudgeRows(rows) == facts.DependsOnPlace && rows.Outside != nil && rows.Shuffles:
		return rule.Found(job.Error, cmp.Or(rows.Outside.At, e.At), "A row's fields come from different samples",
			"The loss does not depend on %s. In its place, %s() takes rows from outside the batch, which stay where they are when the batch's rows are reversed. The loader shuffles, so they belong to other samples.\n"+
				"Look cached values up by each row's index in the dataset, and not by the step.", words.Listed(names), rows.Outside.Name)
	}
	return rule.Found(job.Note, e.At, "A field of the batch goes unused", "The loss does not depend on %s.", words.Listed(names))
}

func missingMedia(r *facts.Run) rule.Verdict {
	t := r.Text()
	for _, row := range facts.RowsOf(t.Batches) {
		if p := slices.IndexFunc(row.IDs, func(id int) bool { return t.Placeholders[id] != "" }); p >= 0 && !row.Batch.HasRealInput && !row.Padding[p] {
			kind := t.Placeholders[row.IDs[p]]
			return rule.Found(job.Error, row.Batch.Pass.CalledAt, "The model gets placeholders, and no "+kind,
				"%s stands for a part of some %s, but the model is given nothing to put in its place.\n%s\nSee that the dataset and the collator keep that column, and that the call passes it on. The Trainer drops columns unless remove_unused_columns is False.",
				t.Quote(row.IDs[p]), kind, t.Show(row, p)).During(row.Batch.Step, row.Batch.Rank)
		}
	}
	return rule.Held
}
