/*
# eval_overlap

Evaluation rows are training rows.

## What it finds

trainspec compares the rows that an evaluation gives the model with those that the watched steps have trained on. Where two loaders draw on one list, tensor or dataset, it also compares all their indices, so it finds an overlap among rows that were never loaded.

## Why it hurts

The score measures what the model has memorised. It looks better than the model is, and it hides overfitting.

## Example

```python
train_rows, held_out = rows, rows[:8]
```

Instead:

```python
train_rows, held_out = rows[8:], rows[:8]
```

## When it may be a choice

A script may score its training rows too. That raises no alarm if it also evaluates on rows of their own. A quick test may reuse its rows, so this is a warning. Copies that are augmented, or that lie beyond the watched rows in another container, are missed.
*/

package evaluation

import (
	"cmp"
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
		Name: "eval_overlap", Area: rule.Evaluation, Topic: "held-out rows", Watched: rule.UntilJudged,
		AppliesTo: []facts.Need{facts.MayEvaluate}, Requires: []facts.Need{facts.Evaluated, facts.Recorded(record.OfEpochs)}, Check: evalOverlap,
	})
}

// Real data has a few rows that are alike by chance.
const leastShared = 0.05

func evalOverlap(r *facts.Run) rule.Verdict {
	evaluations := r.Evaluations(r.Lead)
	trained := trainedRows(r)
	// A reference's scores may be computed once, on the training rows.
	if kind := objective.Of(r).Kind; kind == objective.Preference && evaluations[0].Order < r.Lead.Passes[0].Order {
		return rule.Unchecked("the rows that are scored before training may be the reference's")
	}
	if len(trained) == 0 {
		return rule.Unchecked("%s", facts.NoRowsSeen)
	}
	least := leastOverlap(byContent(evaluations, trained))
	if r.Lead.Epochs != nil && len(r.Lead.Epochs.Overlaps) > 0 {
		if byIndex := leastOverlap(r.Lead.Epochs.Overlaps); share(byIndex) > share(least) {
			least = byIndex
		}
	}
	switch {
	case least.Rows == 0:
		return rule.Unchecked("%s", facts.NoRowsSeen)
	case share(least) < leastShared || least.Shared < 2:
		return rule.Held
	}
	return rule.Found(job.Warning, evaluations[0].At, "Evaluation rows are training rows",
		"Of %s that an evaluation takes, %d are also trained on.\nSplit the data once, before anything copies or shuffles it, and train on neither the rows that are held out nor their duplicates.",
		words.Count(least.Rows, "row"), least.Shared)
}

// trainedRows is empty where the inputs are so few that they come up again and again, as a game's states do.
func trainedRows(r *facts.Run) map[int64]bool {
	rows := map[int64]bool{}
	for _, pass := range lists.FlatMap(r.Processes(), func(p *record.Process) []*record.Pass { return p.Passes }) {
		if pass.Inputs == nil {
			continue
		}
		if own := pass.Inputs.Rows; len(own) > 4 && 4*len(lists.SortedSet(own)) < 3*len(own) {
			return nil
		}
		for _, digest := range pass.Inputs.Rows {
			rows[digest] = true
		}
	}
	return rows
}

func byContent(evaluations []*record.Evaluation, trained map[int64]bool) (overlaps []record.Overlap) {
	for _, e := range evaluations {
		rows := lists.SortedSet(lists.FlatMap(e.Inputs, func(each record.Inputs) []int64 { return each.Rows }))
		overlap := record.Overlap{Rows: len(rows), Shared: lists.Count(rows, func(digest int64) bool { return trained[digest] })}
		// Without loaders, one line may score some training rows and then others.
		if !e.FromLoader && slices.ContainsFunc(e.Inputs, func(each record.Inputs) bool {
			return !slices.ContainsFunc(each.Rows, func(digest int64) bool { return trained[digest] })
		}) {
			overlap.Shared = 0
		}
		if overlap.Rows > 0 {
			overlaps = append(overlaps, overlap)
		}
	}
	return overlaps
}

func leastOverlap(overlaps []record.Overlap) record.Overlap {
	if len(overlaps) == 0 {
		return record.Overlap{}
	}
	return slices.MinFunc(overlaps, func(a, b record.Overlap) int { return cmp.Compare(share(a), share(b)) })
}

func share(o record.Overlap) float64 { return float64(o.Shared) / float64(max(1, o.Rows)) }
