/*
# loss_broadcast

A column and a row meet in the loss, and give a square.

## What it finds

One tensor has the shape (N, 1), and the other (N). PyTorch broadcasts them to (N, N), which pairs every row with every other. trainspec [runs the step again](../audit.md#experiments), and finds such a square if it is only averaged into the loss.

## Why it hurts

Each prediction is compared with all the targets, so the model learns to give their mean. The loss falls, and settles at the targets' variance.

## Example

```python
loss = (model(x) - y).square().mean()
```

Instead:

```python
loss = (model(x).squeeze(1) - y).square().mean()
```

## When it may be a choice

Ranking and kernel losses pair all rows on purpose. They raise no alarm if a tensor is paired with itself, or if the square goes on into anything but a mean or a sum. Where both sides come from the model it is a warning, unless the script has just added the axis. Otherwise give both tensors two axes, as in `a[:, None] - b[None, :]`, to say that it is meant.
*/

package loss

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func init() {
	rule.Register(rule.Rule{
		Name: "loss_broadcast", Area: rule.Loss, Topic: "shapes",
		Check: lossBroadcast,
	})
}

func lossBroadcast(r *facts.Run) rule.Verdict {
	worst := rule.Verdict{Reason: facts.Experimented(r)}
	for _, e := range r.Experiments() {
		if !e.Trace.IsWhole {
			worst = rule.Join(worst, rule.Unchecked("only the model's call could be run again"))
		}
		for _, b := range e.Trace.Broadcasts {
			worst = rule.Join(worst, rule.Found(rule.ErrorIf(!b.AreBothTrained), cmp.Or(b.Operation.At, e.At), "Broadcasting pairs every row with every other",
				"%s() takes the shapes %s and %s, and gives %s, which is averaged into the loss.\nGive both the same shape, with squeeze() or unsqueeze().",
				b.Operation.Name, words.Shape(b.Left), words.Shape(b.Right), words.Shape(b.Result)))
		}
	}
	return worst
}
