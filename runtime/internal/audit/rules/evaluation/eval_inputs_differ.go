/*
# eval_inputs_differ

Evaluation inputs are prepared on another scale than training's.

## What it finds

trainspec compares the mean and the standard deviation of the real numbers that the model is given, in training and in an evaluation. It reports an evaluation whose every batch spreads 2.5 times more or less than any batch of training, or lies two deviations away from them.

## Why it hurts

The model is scored on inputs of a kind that it has never seen. If the same preparation goes into use, the model fails there too.

## Example

```python
evaluate(images)
```

Instead:

```python
evaluate(normalise(images))
```

## When it may be a choice

The data itself may drift, as a time series does, or the evaluation may be meant to come from elsewhere. So this is a warning.
*/

package evaluation

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "eval_inputs_differ", Area: rule.Evaluation, Topic: "inputs as in training", Watched: rule.UntilJudged,
		AppliesTo: []facts.Need{facts.MayEvaluate, takesRealNumbers}, Requires: []facts.Need{facts.Evaluated}, Check: evalInputsDiffer,
	})
}

// Augmentation, such as mixup or erasing, changes a batch by less than these.
const widestRatio, farthestShift = 2.5, 2

func takesRealNumbers(r *facts.Run) string {
	if slices.ContainsFunc(r.Lead.Passes, func(pass *record.Pass) bool { return pass.Inputs != nil && pass.Inputs.Mean == nil }) {
		return "the model takes ids"
	}
	return ""
}

// scale has the mean and the deviation of each batch.
type scale struct {
	means, deviations []float64
	rows              int
}

func (s *scale) add(inputs *record.Inputs) {
	if inputs != nil && numeric.IsFinite(inputs.Deviation.Or(math.NaN())) {
		s.means, s.deviations, s.rows = append(s.means, inputs.Mean.Or(0)), append(s.deviations, inputs.Deviation.Or(0)), s.rows+len(inputs.Rows)
	}
}

// liesBeyond holds if each of its batches is wider, or higher, than any of another's.
func (s scale) liesBeyond(other scale) bool {
	widest := max(slices.Max(s.deviations), slices.Max(other.deviations))
	return slices.Min(s.deviations) > widestRatio*slices.Max(other.deviations) || slices.Min(s.means)-slices.Max(other.means) > farthestShift*widest
}

func evalInputsDiffer(r *facts.Run) rule.Verdict {
	const fewestRows = 8
	var training scale
	for _, pass := range r.Lead.Passes {
		training.add(pass.Inputs)
	}
	worst, compared := rule.Held, false
	for _, e := range r.Evaluations(r.Lead) {
		var own scale
		for _, inputs := range e.Inputs {
			own.add(&inputs)
		}
		if min(own.rows, training.rows) < fewestRows {
			continue
		}
		if compared = true; own.liesBeyond(training) || training.liesBeyond(own) {
			worst = rule.Join(worst, rule.Found(job.Warning, e.At, "Evaluation inputs are on another scale",
				"In training, the inputs have a mean of %.3g and a standard deviation of %.3g. In this evaluation, they have %.3g and %.3g.\nScale and normalise both in the same way, with the statistics of the training data.",
				numeric.Median(training.means), numeric.Median(training.deviations), numeric.Median(own.means), numeric.Median(own.deviations)))
		}
	}
	if !compared {
		return rule.Unchecked("fewer than %d rows were seen, in training or in an evaluation", fewestRows)
	}
	return worst
}
