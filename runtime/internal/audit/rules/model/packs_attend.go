/*
# packs_attend

Samples that are packed into one row can see each other.

## What it finds

trainspec changes the first sample of a packed row, and calls the model again. The predictions for the later samples must not move. It learns where samples start from the position ids, or from a like argument such as `cu_seqlens`. Learned positions that do not restart at each sample are a warning.

## Why it hurts

Each sample is trained with an unrelated context, which it will never have in use. Its loss then depends on how the data happened to be packed.

## Example

```python
mask = causal
```

Instead:

```python
mask = causal & (sample_ids[:, :, None] == sample_ids[:, None, :])
```

## When it may be a choice

Pretraining often joins documents with end tokens alone, and lets attention cross them. If no argument marks the samples, the finding is only a note.
*/

package model

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "packs_attend", Area: rule.Model, Topic: "packed samples kept apart",
		AppliesTo: []facts.Need{facts.LanguageModel}, Requires: []facts.Need{facts.NextTokens, facts.Recorded(record.OfVocabulary)}, Check: packsAttend,
	})
}

func packsAttend(r *facts.Run) rule.Verdict {
	leak := r.Lead.Leaks[record.OfNeighbours]
	if leak == nil && r.Text().FirstPack() == nil {
		return rule.DoesNotApply(facts.NoPacks)
	} else if leak == nil {
		return rule.Unchecked("%s", cmp.Or(r.Lead.Gaps[record.OfNeighbours], "no pack on rank 0 could be probed"))
	}
	outcome, measured := r.JudgeLeak(record.OfNeighbours)
	if future, _ := r.JudgeLeak(record.OfFuture); outcome >= facts.Leaks && future >= facts.Leaks {
		return rule.Unchecked("the model sees the whole row")
	}
	switch {
	case outcome == facts.LeakUnknown:
		return rule.Unchecked("%s", measured)
	case outcome == facts.NoLeak:
		return positionsRunOn(r)
	case leak.MarkedBy == "" && (r.Text().Chat != nil || objective.Of(r).IsSampled):
		return rule.DoesNotApply("%s, as far as its arguments show", facts.NoPacks)
	case leak.MarkedBy == "":
		return rule.Found(job.Note, r.LeakLine(leak), "Text attends across end tokens",
			"%s\nThat is usual in pretraining. If the rows are packs of separate samples, mask attention between them.", r.DescribeProbe(record.OfNeighbours, measured)).Of(facts.WhereItShows(leak))
	}
	return rule.Found(rule.ErrorIf(outcome == facts.Leaks), r.LeakLine(leak), "Packed samples attend to each other",
		"%s\nThe row, whose samples are marked by %s: %s\nGive attention a mask with a block for each sample. "+
			"transformers makes one from position_ids only if it is given no attention_mask and keeps no cache.",
		r.DescribeProbe(record.OfNeighbours, measured), leak.MarkedBy, r.Text().Excerpt(leak.IDs, min(leak.End, len(leak.IDs)-1))).Of(facts.WhereItShows(leak))
}

func positionsRunOn(r *facts.Run) rule.Verdict {
	pack := r.Text().FirstPack()
	if pack == nil || !pack.Batch.PositionsRunOn {
		return rule.Held
	}
	// Pretraining may mask between documents and still count on.
	return rule.Found(job.Warning, pack.Batch.Pass.CalledAt, "Positions do not restart within a pack",
		"A sample that starts at position %d reads the learned positions from there on, so its loss depends on the length of its neighbours.\n%s\n"+
			"Restart the position ids at each sample.", pack.Starts[0], r.Text().Show(pack, pack.Starts[0])).During(pack.Batch.Step, pack.Batch.Rank)
}
