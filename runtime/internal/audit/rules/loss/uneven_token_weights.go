/*
# uneven_token_weights

Tokens of one step count unequally, depending on how the batch is split.

## What it finds

Each micro-batch, or each rank, takes the mean over its own tokens, and those means are then averaged. A token in a short micro-batch weighs more than one in a long micro-batch. That holds for masked language models too.

Any other loss, such as that of a tagger, is judged by [running the step](../audit.md#experiments) on two rows, together and apart. That needs a `DataLoader`. The finding is then a warning for micro-batches, and a note for ranks.

## Why it hurts

The gradient changes with the number of accumulation steps or GPUs, although the batch is the same. Short samples get too much weight.

## Example

```python
for batch in micro_batches:
    (loss_of(batch, reduction="mean") / len(micro_batches)).backward()
```

Instead:

```python
tokens = sum((labels[:, 1:] != -100).sum() for _, labels in micro_batches)
for batch in micro_batches:
    (loss_of(batch, reduction="sum") / tokens).backward()
```

## When it may be a choice

Some recipes give each sequence the same weight, which is a warning. Weights that differ from token to token, as under class weights or a focal loss, are a note.
*/

package loss

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "uneven_token_weights", Area: rule.Loss, Topic: "even weights", Watched: rule.Throughout,
		Check: unevenTokenWeights,
	})
}

func unevenTokenWeights(r *facts.Run) rule.Verdict {
	if reason := facts.CrossEntropy(r); reason != "" {
		return unevenRows(r, reason)
	} else if reason := facts.TokenWeights(r); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	worst := rule.Held
	for _, s := range r.Finite {
		shares := shares(r.Text(), s.Ranks)
		var within rule.Verdict
		for _, each := range shares {
			within = rule.Join(within, unevenWithin(r, each))
		}
		if within.Findings == nil && !s.Gradient.Unreduced {
			within = unevenAcross(r, s, shares)
		}
		worst = rule.Join(worst, within)
	}
	return withWeighingFault(r, worst)
}

// unevenRows judges any other loss. Two rows weigh the same in their gradient, unless the loss is a mean over what they hold.
func unevenRows(r *facts.Run, noTokens string) rule.Verdict {
	s := r.Finite[0]
	for _, e := range r.Experiments() {
		passes := lists.Count(s.Lead().Passes, func(pass *record.Pass) bool { return facts.SamePlace(pass.At, e.At) })
		if rows := e.Trace.Rows; passes*len(s.Ranks) < 2 || facts.JudgeRows(rows) != facts.Independent || len(rows.Trials.Shares) != 2 || rows.Trials.IsHalf || rows.Trials.Draws {
			continue
		}
		short, long := float64(e.Trace.Rows.Trials.Shares[0]), float64(e.Trace.Rows.Trials.Shares[1])
		if min(short, long) <= 0 || !numeric.Near(short+long, 1, 0.01) || numeric.Near(short, long, smoothingSpread) {
			return rule.Held
		}
		severity, parts := job.Warning, "micro-batch"
		if passes < 2 {
			severity, parts = job.Note, "rank"
		}
		return rule.Found(severity, e.At, "The gradient depends on how the batch is split",
			"Two rows weigh %.2g and %.2g in one batch, and the same as each other when they are apart. So each %s takes the mean over its own tokens, or class weights.\n"+
				"Sum the losses, and divide by the count of the whole step, on all ranks.", short, long, parts)
	}
	return rule.DoesNotApply("%s", noTokens)
}

func extremes(shares []share) (lightest, heaviest share) {
	byWeight := func(a, b share) int { return cmp.Compare(a.weight, b.weight) }
	return slices.MinFunc(shares, byWeight), slices.MaxFunc(shares, byWeight)
}

// haveEqualTotals holds where each part is a mean over its own tokens.
func haveEqualTotals(shares []share, tolerance float64) bool {
	return !slices.ContainsFunc(shares, func(s share) bool { return !numeric.Near(s.total(), shares[0].total(), tolerance) })
}

func unevenAcross(r *facts.Run, s *facts.Step, shares []share) rule.Verdict {
	if len(shares) < 2 {
		return rule.Held
	}
	light, heavy := extremes(shares)
	if numeric.Near(heavy.weight, light.weight, weightTolerance(r)) {
		return rule.Held
	}
	a, b := heavy.rows[0].Batch, light.rows[0].Batch
	parts := "micro-batch"
	if len(shares) == len(s.Ranks) || a.Rank != b.Rank && haveEqualWeightsOnEachRank(shares, weightTolerance(r)) {
		parts = "rank"
	}
	// Passes from two lines are two losses, which may well be weighed apart.
	isMeanOfMeans := facts.SameLine(a.Pass, b.Pass) && a.Pass != b.Pass && (parts == "rank" || haveEqualTotals(shares, weightTolerance(r)))
	if parts == "rank" {
		isMeanOfMeans = isMeanOfMeans && haveEqualTotals(byRank(shares), weightTolerance(r))
		light, heavy = extremes(byRank(shares))
	}
	if !isMeanOfMeans && numeric.Near(heavy.weight, light.weight, smoothingSpread) {
		return rule.Held
	}
	if s.Number > 1 && len(heavy.rows) < len(light.rows) && heavy.tokens*len(light.rows) == light.tokens*len(heavy.rows) {
		return rule.Found(job.Note, a.Pass.At, "A short batch counts as much as a whole one",
			"At %s, a batch of %s weighs as much as one of %d. That is usual at an epoch's end.", s.When(a.Rank), words.Count(len(heavy.rows), "row"), len(light.rows)).During(s, a.Rank)
	}
	fix := "If that is not meant, divide each summed loss by the supervised tokens of the whole step."
	if isMeanOfMeans {
		fix = "Each " + parts + " takes the mean over its own tokens, so the gradient depends on how the batch is split. " +
			"Sum the tokens' losses, and divide by the supervised tokens of the whole step, on all ranks."
	}
	return rule.Found(rule.ErrorIf(isMeanOfMeans), a.Pass.At, "Tokens weigh differently from one "+parts+" to another",
		"At %s, each of a %s's %s weighs %.3g. At %s, each of another's %d weighs %.3g. That is a factor of %.3g.\n%s",
		s.When(a.Rank), parts, words.Count(heavy.tokens, "token"), heavy.weight, s.When(b.Rank), light.tokens, light.weight, heavy.weight/light.weight, fix).During(s, a.Rank, b.Rank)
}

func byRank(shares []share) (ranks []share) {
	rows := map[int][]*facts.Row{}
	for _, s := range shares {
		rank := s.rows[0].Batch.Rank
		rows[rank] = append(rows[rank], s.rows...)
	}
	for _, rank := range words.SortedKeys(rows) {
		ranks = append(ranks, newShare(rows[rank]...))
	}
	return ranks
}

func haveEqualWeightsOnEachRank(shares []share, tolerance float64) bool {
	first := map[int]float64{}
	for _, s := range shares {
		rank := s.rows[0].Batch.Rank
		if first[rank] = cmp.Or(first[rank], s.weight); !numeric.Near(s.weight, first[rank], tolerance) {
			return false
		}
	}
	return true
}

func unevenWithin(r *facts.Run, whole share) rule.Verdict {
	var rows []share
	for _, each := range whole.rows {
		if s := newShare(each); !math.IsNaN(s.weight) {
			rows = append(rows, s)
		}
	}
	b := whole.rows[0].Batch
	light, heavy := extremes(rows)
	// One token's weight is less exact than a median.
	tolerance := weightTolerance(r)
	if min(light.tokens, heavy.tokens) < 5 {
		tolerance *= 3
	}
	if !numeric.Near(heavy.weight, light.weight, tolerance) && haveEqualTotals(rows, tolerance) {
		return rule.Found(job.Warning, b.Pass.At, "The loss is a mean for each sequence",
			"At %s, a token of a row with %d weighs %.3g times as much as one of a row with %d.\n"+
				"If that is not meant, sum the tokens' losses and divide by the supervised tokens of the whole step.",
			b.Step.When(b.Rank), heavy.tokens, heavy.weight/light.weight, light.tokens).During(b.Step, b.Rank)
	}
	if low, high, differ := facts.HasOwnWeights(tolerance, whole.rows...); differ {
		return rule.Found(job.Note, b.Pass.At, "Tokens have weights of their own",
			"At %s, they run from %.3g to %.3g within a micro-batch, as they do under class weights, a focal loss or rewards.", b.Step.When(b.Rank), low, high).During(b.Step, b.Rank)
	}
	return rule.Held
}
