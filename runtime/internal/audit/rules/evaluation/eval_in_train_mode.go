/*
# eval_in_train_mode

An evaluation runs with dropout, or moves batch norm's statistics.

## What it finds

The script evaluates a model that is still in training mode. An evaluation is a call without gradients that serves no step, and that takes the rows of another `DataLoader` or leads to a loss.

trainspec also calls the model in eval mode, and finds dropout that stays on there. `F.dropout` does unless it is given `training=self.training`, and `scaled_dot_product_attention` always applies its `dropout_p`.

## Why it hurts

The score is noisy and too low, so the wrong checkpoint may be kept. Batch norm also learns from the evaluation's rows, which then leak into the model.

## Example

```python
evaluate(model)
```

Instead:

```python
evaluate(model.eval())
model.train()
```

## When it may be a choice

Monte Carlo dropout, and the prenet of some speech models, stay on by design. So dropout that ignores eval mode is a warning.
*/

package evaluation

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "eval_in_train_mode", Area: rule.Evaluation, Topic: "eval mode", Watched: rule.Throughout,
		Check: evalInTrainMode,
	})
}

func evalInTrainMode(r *facts.Run) rule.Verdict {
	worst := dropoutStaysOn(r)
	for _, e := range r.Evaluations(r.Lead) {
		var effects []string
		if len(e.DropsOut) > 0 {
			effects = append(effects, "Dropout is on in "+words.Listed(e.DropsOut)+".")
		}
		if len(e.MovesStatistics) > 0 {
			effects = append(effects, "Its rows change the running statistics of "+words.Listed(e.MovesStatistics)+".")
		}
		if effects != nil {
			worst = rule.Join(worst, rule.Found(job.Error, e.At, "An evaluation runs in training mode",
				"%s\nCall model.eval() before it, and model.train() afterwards.", strings.Join(effects, " ")).Of(job.Subjects{Modules: slices.Concat(e.DropsOut, e.MovesStatistics)}))
		}
	}
	if reason := facts.MayEvaluate(r); reason != "" && worst.Findings == nil {
		return rule.DoesNotApply("%s", reason)
	}
	return rule.Join(rule.Verdict{Reason: facts.Evaluated(r)}, worst)
}

func dropoutStaysOn(r *facts.Run) rule.Verdict {
	probe := r.Lead.EvalDropout
	if probe == nil && !r.Lead.IsWindow {
		return rule.Unchecked("%s", cmp.Or(r.Lead.Gaps[record.OfEvalDropout], facts.NotProbed))
	} else if probe == nil || len(probe.StaysOn) == 0 { // a real run is judged by its evaluations alone
		return rule.Held
	}
	return rule.Found(job.Warning, probe.StaysOn[0].At, "Dropout stays on in eval mode",
		"After model.eval(), %s() still draws its masks, so the model gives another answer each time.\nPass training=self.training to F.dropout, and a dropout_p of 0 to attention unless self.training is set.", probe.StaysOn[0].Name)
}
