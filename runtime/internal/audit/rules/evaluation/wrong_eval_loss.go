/*
# wrong_eval_loss

The reported evaluation loss is not the mean over what was evaluated.

## What it finds

trainspec adds up the losses that PyTorch's loss functions compute during an evaluation, and takes their mean over all tokens or rows, on all ranks. It then looks for that number, or its perplexity, in what the script prints, and in the text, JSON, CSV and TensorBoard logs that it writes. If it finds the result of a wrong formula in its place, it names that:

| the script reports | severity |
|---|---|
| only the last batch, a sum of the batches' means over the number of rows, or a multiple of the mean by the number of ranks | error |
| the mean of the batches' means, where their rows differ in their tokens | warning |
| the same, where only the last batch is short, or where a library such as Lightning takes the mean | note |
| the mean of the first rank's rows alone | note |

If it finds neither, the rule is not checked.

## Why it hurts

The number changes with the batch size or the number of GPUs, so runs cannot be compared, and the wrong checkpoint may be kept.

## Example

```python
loss = sum(total / count for total, count in parts) / len(parts)
```

Instead:

```python
loss = sum(total for total, _ in parts) / sum(count for _, count in parts)
```

## When it may be a choice

A mean for each sequence is a choice where every batch holds one, and is then a note.
*/

package evaluation

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/reported"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_eval_loss", Area: rule.Evaluation, Topic: "reported loss", Watched: rule.UntilJudged,
		AppliesTo: []facts.Need{facts.MayEvaluate}, Requires: []facts.Need{facts.Evaluated}, Check: wrongEvalLoss,
	})
}

// formula is one way to sum an evaluation up. The right ones have no severity.
type formula struct {
	value    float64
	severity job.Severity
	name     string
}

func wrongEvalLoss(r *facts.Run) rule.Verdict {
	if r.Lead.IsWindow {
		return rule.Unchecked("a real run's output is not read")
	}
	var numbers []reported.Number
	if r.Reported != nil {
		numbers = r.Reported()
	}
	worst, hasLosses, isMatched := rule.Held, false, false
	for i, e := range r.Evaluations(r.Lead) {
		if len(e.Losses) == 0 {
			continue
		}
		hasLosses = true
		formulas := formulasFor(e, onAllRanks(r, i), slices.ContainsFunc(r.Lead.Passes, func(pass *record.Pass) bool { return pass.ByLibrary }))
		for _, f := range formulas {
			if shown := lists.Find(numbers, func(n reported.Number) bool { return shows(r, n, f.value) }); shown.Label != "" {
				// A number of few digits may fit by chance.
				if isMatched = true; f.severity != "" && shown.Rounding < 1e-3*shown.Value {
					worst = rule.Join(worst, rule.Found(f.severity, e.At, "The reported evaluation loss is not the mean",
						"The script reports %q as %.6g, which is %s. The mean over all that it evaluated is %.6g.\nAdd up the losses and count their targets, over all batches and ranks, and divide once.",
						shown.Label, shown.Value, f.name, formulas[0].value))
				}
				break
			}
		}
	}
	switch {
	case !hasLosses:
		return rule.Unchecked("no evaluation was seen to call one of PyTorch's loss functions")
	case !isMatched:
		return rule.Unchecked("the evaluation's loss was not found in what the script prints or logs")
	}
	return worst
}

func shows(r *facts.Run, n reported.Number, value float64) bool {
	rounding := 2e-6
	if r.IsHalf() {
		rounding = 4e-3
	}
	return math.Abs(n.Value-value) <= n.Rounding+rounding*value || math.Abs(n.Value-math.Exp(value)) <= n.Rounding+rounding*value*n.Value
}

// onAllRanks gives each rank's losses in the same evaluation, of the function that the first rank calls first.
func onAllRanks(r *facts.Run, number int) (ranks [][]record.BatchLoss) {
	function := r.Evaluations(r.Lead)[number].Losses[0].Function
	for _, own := range r.Steps[0].Ranks {
		if all := r.Evaluations(own.Process); number < len(all) {
			ranks = append(ranks, lists.Filter(all[number].Losses, func(b record.BatchLoss) bool { return b.Function == function && b.Count > 0 }))
		}
	}
	return ranks
}

// sums has the totals of some batches.
type sums struct{ loss, targets, rows, batches, means, meansByRows float64 }

func sumOf(batches []record.BatchLoss) (s sums) {
	for _, b := range batches {
		mean := float64(b.Total) / float64(b.Count)
		s = sums{s.loss + float64(b.Total), s.targets + float64(b.Count), s.rows + float64(b.Rows), s.batches + 1, s.means + mean, s.meansByRows + mean*float64(b.Rows)}
	}
	return s
}

// formulasFor lists the right ones first, and then the others from the mildest on.
func formulasFor(e *record.Evaluation, ranks [][]record.BatchLoss, byLibrary bool) []formula {
	batches := slices.Concat(ranks...)
	if len(batches) == 0 || len(ranks[0]) == 0 {
		return nil
	}
	all, own, last := sumOf(batches), sumOf(ranks[0]), sumOf(ranks[0][len(ranks[0])-1:])
	mean, averaged := all.loss/all.targets, job.Note
	if slices.ContainsFunc(batches, func(b record.BatchLoss) bool { return b.Count*batches[0].Rows != batches[0].Count*b.Rows }) && all.rows > all.batches && !byLibrary {
		averaged = job.Warning
	}
	formulas := []formula{{mean, "", ""}, {all.loss / all.rows, "", ""}}
	// A script may divide by its dataset's length, of which a cut epoch gives only a part.
	rows := all.rows
	if e.DatasetRows != nil {
		rows = float64(*e.DatasetRows)
		formulas = append(formulas, formula{all.loss / rows, "", ""}, formula{mean * all.rows / rows, "", ""})
	}
	const overRows = "the sum of the batches' means, divided by the number of rows"
	return append(formulas,
		formula{all.meansByRows / all.rows, averaged, "a mean of the batches' means that does not weigh them by their tokens"},
		formula{own.loss / own.targets, job.Note, "the mean of the first rank's rows alone"},
		formula{all.means / all.batches, averaged, "the mean of the batches' means"},
		formula{own.means / own.batches, averaged, "the mean of the batches' means on the first rank"},
		formula{last.means, job.Error, "the loss of the last batch alone"},
		formula{all.means / rows, job.Error, overRows}, formula{all.means / all.rows, job.Error, overRows},
		formula{mean * float64(len(ranks)), job.Error, "the mean times the number of ranks"},
		formula{mean / float64(len(ranks)), job.Error, "the mean divided by the number of ranks"},
	)
}
