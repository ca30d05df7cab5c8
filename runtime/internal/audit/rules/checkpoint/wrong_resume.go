/*
# wrong_resume

A resumed run does not go on where the first one was.

## What it finds

With [`--resume`](../life.md#resuming), trainspec starts the script again from a checkpoint that it has written. It compares the resumed run's first steps with those that the first run took after saving, and names what was not restored:

| what | severity |
|---|---|
| the weights, each optimiser's state, the schedule, an average of the weights or a target network | error |
| fp16's loss scale, the place in the data, weights that were saved in half precision | warning |
| anything else that changes the loss on the same rows | warning |
| the random state | note |

## Why it hurts

You find out days into a run, when it is first interrupted. The loss may only jump for a while, but the run is no longer the one that you planned.

## Example

```python
optimizer.load_state_dict(saved["optimizer"])
```

Instead:

```python
optimizer.load_state_dict(saved["optimizer"])
scheduler.load_state_dict(saved["scheduler"])
```

## When it may be a choice

Many scripts do not restore the random state, or begin the interrupted epoch again. The run then differs from an unbroken one, but is about as good.
*/

package checkpoint

import (
	"cmp"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_resume", Area: rule.Checkpoint, Topic: "resuming",
		Check: wrongResume,
	})
}

func wrongResume(r *facts.Run) rule.Verdict {
	m := r.Resume
	if m.Unchecked != "" {
		return rule.Unchecked("%s", m.Unchecked)
	} else if m.Resumed == nil {
		return rule.DoesNotApply("--resume was not given")
	}
	recorded := facts.Recorded(record.OfUpdates, record.OfSchedule, record.OfCalls, record.OfCopies, record.OfRandomness, record.OfEpochs)
	if reason := cmp.Or(recorded(r), recorded(m.Saver), recorded(m.Resumed)); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	unrestored := m.Unrestored(r)
	var v rule.Verdict
	for _, each := range unrestored {
		v = rule.Join(v, rule.Found(each.Severity, m.Resumed.Steps[0].Lead().At, "Resuming does not restore "+each.What,
			"The script was started again from %s, saved after step %d. %s\n%s", m.Checkpoint, m.Next.Number-1, each.Evidence, each.Fix).Of(job.Subjects{Tensors: each.Tensors}))
	}
	// Each is a thing of its own to mend, so the lesser ones are named too.
	lesser := lists.Filter(unrestored, func(each facts.Unrestored) bool { return each.Severity != v.Findings[0].Severity })
	if lesser != nil {
		v.Findings[0].Detail += "\nNor does it restore " + english.WordSeries(lists.Map(lesser, func(each facts.Unrestored) string { return each.What }), "or") + "."
	}
	return v
}
