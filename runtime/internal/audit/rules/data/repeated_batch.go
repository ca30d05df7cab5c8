/*
# repeated_batch

Step after step gets the same rows.

## What it finds

Two steps in a row train on the same rows. The usual causes are an iterator that is made again at each step, and a seed that is set again. A batch that comes back at a later step is a note.

## Why it hurts

The model memorises one batch. The loss falls quickly, and the rest of the data is never seen.

## Example

```python
for _ in range(steps):
    train_step(next(iter(loader)))
```

Instead:

```python
batches = iter(loader)
for _ in range(steps):
    train_step(next(batches))
```

## When it may be a choice

Fitting a single batch is a common test of a new model, so this is only a warning. It is a note where all the data is one tensor, as for a graph, and where a policy's samples serve several steps.
*/

package data

import (
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "repeated_batch", Area: rule.Data, Topic: "new rows at each step", Watched: rule.Throughout, Origin: record.LoaderOrigin,
		Requires: []facts.Need{facts.Recorded(record.OfCalls)}, Check: repeatedBatch,
	})
}

func repeatedBatch(r *facts.Run) rule.Verdict {
	worst, compared := rule.Held, 0
	latest := map[string]*facts.Step{}
	for _, s := range r.Finite {
		keys := r.Text().RowKeys(s.Ranks...)
		if !s.Primary || keys == nil {
			continue
		}
		key := strings.Join(words.Sorted(keys), "")
		earlier := latest[key]
		latest[key], compared = s, compared+1
		// Over a long run, a few rows come twice by chance.
		if earlier == nil || r.IsLater() && len(keys) < fewestIndices {
			continue
		}
		at, rows := s.LastPass().CalledAt, words.Count(len(keys), "row")
		switch {
		case earlier.Number == s.Number-1 && (s.LastPass().HasOneBatch || r.LearnsFromSamples()):
			worst = rule.Join(worst, rule.Found(job.Note, at, "Steps get the same rows",
				"Steps %d and %d take the same %s. That is usual where all the data is one batch, and where a policy's samples serve several steps.",
				earlier.Number, s.Number, rows).During(earlier).During(s))
		case earlier.Number == s.Number-1:
			worst = rule.Join(worst, rule.Found(job.Warning, at, "Steps get the same rows",
				"Steps %d and %d take the same %s.%s\nUnless one batch is meant to be fitted, look for an iterator that is made anew at each step, or a seed that is set again.",
				earlier.Number, s.Number, rows, r.Text().FirstRow(s.Lead())).During(earlier).During(s))
		default:
			worst = rule.Join(worst, rule.Found(job.Note, at, "A batch comes round again",
				"Steps %d and %d take the same %s. If an epoch lies between them, the rows are not shuffled anew.", earlier.Number, s.Number, rows).During(earlier).During(s).ExplainedBy("repeated_order"))
		}
	}
	switch compared {
	case 0:
		return rule.Unchecked(facts.NoRowsSeen)
	case 1:
		return rule.Unchecked(facts.OneStep)
	}
	return worst
}
