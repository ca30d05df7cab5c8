/*
# differs_from_record

The run departs from the one that `--record` kept.

## What it finds

With [`--against FILE`](../records.md), trainspec compares each step with the record of an earlier run. It names the first thing that differs, in the order in which data flows:

1. the rows;
2. the tokens that are trained;
3. their weights in the loss;
4. the tensors that are trained, and the weights that the model starts from;
5. a layer's output;
6. the gradients, and their clipping;
7. the optimiser's settings, for each tensor;
8. the update.

It also lists the packages whose versions have changed. A difference that rounding could make is no finding.

## Why it hurts

Many bugs come with a library's release, and break no general rule: the script still trains, only not as it did when you checked it.

## Example

The record was made with PyTorch's default for `eps`, and this run has another:

```python
optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-6)
```

To train as before:

```python
optimizer = torch.optim.Adam(model.parameters(), 1e-3, eps=1e-8)
```

## When it may be a choice

You meant to change the training, or the release has fixed a bug. Record the run again.
*/

// Package comparison holds the rule that compares a run with an earlier one.
package comparison

import (
	"cmp"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{Name: "differs_from_record", Area: rule.Comparison, Topic: "same training as in the record", Check: differsFromRecord, JudgesAnyRun: true})
}

func differsFromRecord(r *facts.Run) rule.Verdict {
	a := r.Against
	switch {
	case a == nil:
		return rule.DoesNotApply("--against was not given")
	case a.Departure == nil:
		return rule.Verdict{Reason: a.Unchecked}
	}
	d, packages := a.Departure, "No package's version has changed."
	if a.Packages != nil {
		packages = "Packages that have changed: " + strings.Join(a.Packages, ", ") + "."
	}
	at := d.Step.Lead().At
	if len(d.Step.Lead().Passes) > 0 && d.Origin == record.LossOrigin {
		at = d.Step.LastPass().At
	} else if len(d.Step.Lead().Passes) > 0 && (d.Origin == record.CallOrigin || d.Origin == record.CollatorOrigin) {
		at = cmp.Or(d.Step.LastPass().CalledAt, at)
	}
	return rule.Found(job.Error, at, "The run differs from its record in "+d.What, "This first shows at step %d. %s\n%s\nIf this run is the right one, record it again.",
		d.Step.Number, d.Evidence, packages).During(d.Step).Of(d.Subjects).From(d.Origin)
}
