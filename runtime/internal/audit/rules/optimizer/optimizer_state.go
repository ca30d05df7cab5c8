/*
# optimizer_state

The optimiser loses its state.

## What it finds

The optimiser's moments (its running averages of the gradient) or its step count restart or jump. The usual causes are a resume that loads only the weights, and an optimiser that is made again in each epoch.

## Why it hurts

Without its moments, Adam moves every weight by the full learning rate. The loss spikes, and the run is not the one that you would have had without the break.

## Example

```python
model.load_state_dict(checkpoint["model"])
```

Instead:

```python
model.load_state_dict(checkpoint["model"])
optimizer.load_state_dict(checkpoint["optimizer"])
```

## When it may be a choice

A new phase of training may start afresh, and fine-tuning may take only the weights from a checkpoint. Those get a warning.
*/

package optimizer

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

const restoreState = "Save optimizer.state_dict() with the weights, and load it into the optimiser that then trains."

func init() {
	rule.Register(rule.Rule{
		Name: "optimizer_state", Area: rule.Optimizer, Topic: "state", Watched: rule.Throughout,
		Requires: []facts.Need{facts.Recorded(record.OfUpdates, record.OfSchedule, record.OfCheckpoints)}, Check: optimizerState,
	})
}

func optimizerState(r *facts.Run) rule.Verdict {
	worst, compared, hasState := rule.Held, false, false
	for _, s := range r.Finite {
		own := s.Lead()
		if !slices.ContainsFunc(own.Tensors, func(t *record.UpdatedTensor) bool { return t.After.Count != nil || len(t.After.Moments) > 0 }) {
			continue
		}
		hasState, worst = true, rule.Join(worst, miscounted(s))
		if earlier := lastTaken(s.Previous); earlier != nil {
			compared, worst = true, rule.Join(worst, brokenState(earlier, s))
		} else if s.Primary {
			worst = rule.Join(worst, resumedWithoutState(r, s))
		}
	}
	switch {
	case !hasState:
		return rule.DoesNotApply("no optimiser keeps moments or step counts")
	case !compared:
		return rule.Join(worst, rule.Unchecked(facts.OneStep))
	}
	return worst
}

// lastTaken passes over the steps that fp16's loss scaling skipped.
func lastTaken(s *facts.Step) *facts.Step {
	for s != nil && s.Lead().Skipped {
		s = s.Previous
	}
	return s
}

func miscounted(s *facts.Step) rule.Verdict {
	own := s.Lead()
	for _, t := range own.Tensors {
		if before := t.Before.Count.Or(0); t.Gradient != nil && t.After.Count != nil && t.After.Count.Or(0) != before+1 && own.ClosureCalls <= 1 {
			return rule.Found(rule.ErrorIf(own.Family != ""), own.At, "The optimiser miscounts its steps",
				"At step %d, the count of %s goes from %g to %g. Adam's bias correction depends on it.", s.Number, facts.WeightName(own.Process, t.Weight), before, t.After.Count.Or(0)).During(s).OfTensors(own.Process, t.Weight)
		}
	}
	return rule.Held
}

// brokenState matches weights by name and value, since a script may build its model again from a checkpoint.
func brokenState(earlier, s *facts.Step) rule.Verdict {
	left := map[string]*record.UpdatedTensor{}
	for _, t := range earlier.Lead().Tensors {
		left[facts.WeightName(earlier.Lead().Process, t.Weight)] = t
	}
	own := s.Lead()
	var restarted, jumped []int
	var counts string
	for _, t := range own.Tensors {
		e := left[facts.WeightName(own.Process, t.Weight)]
		// Weights that were loaded from elsewhere rightly come with other state.
		if e == nil || !numeric.EqualBits(e.After.Values, t.Before.Values) || facts.SameState(e.After, t.Before, own.Process.Weights[t.Weight].DType) {
			continue
		}
		if facts.HasMoments(t.Before) {
			jumped = append(jumped, t.Weight)
		} else {
			restarted = append(restarted, t.Weight)
		}
		if was, is := e.After.Count.Or(0), t.Before.Count.Or(0); was != is && counts == "" {
			counts = fmt.Sprintf(" The step count goes from %g to %g.", was, is)
		}
	}
	// A new phase of training, with other weights or another rule, may start afresh.
	isSameOptimizer := own.Optimizer == earlier.Lead().Optimizer && len(own.Tensors) == len(earlier.Lead().Tensors)
	switch {
	case restarted != nil:
		return rule.Found(rule.ErrorIf(isSameOptimizer && len(jumped) == 0 && 2*len(restarted) > len(own.Tensors)), own.At, "The optimiser's moments restart",
			"Between steps %d and %d, the weights carry on, but the moments of %s are lost.%s\nMake the optimiser once. To resume: %s",
			earlier.Number, s.Number, facts.WeightNames(own.Process, restarted), counts, restoreState).During(s).OfTensors(own.Process, restarted...)
	case jumped != nil:
		return rule.Found(rule.ErrorIf(isSameOptimizer && counts != ""), own.At, "The optimiser's state jumps between steps",
			"Step %d does not find the state that step %d left for %s.%s\nIf the script resumes there, its optimiser state is from another step, or in another order.",
			s.Number, earlier.Number, facts.WeightNames(own.Process, jumped), counts).During(s).OfTensors(own.Process, jumped...)
	}
	return rule.Held
}

// resumedWithoutState looks at the first step for signs that the script carries on from an earlier run.
func resumedWithoutState(r *facts.Run, s *facts.Step) rule.Verdict {
	own := s.Lead()
	if !own.StartsWithoutMoments() {
		return rule.Held
	}
	steps := 0.0
	for _, t := range own.Tensors {
		steps = max(steps, t.Before.Count.Or(0))
	}
	read, given := own.Loaded()
	var sign string
	severity := job.Error
	switch skipped := s.Number - 1; {
	case r.IsLater() && !slices.ContainsFunc(own.Tensors, func(t *record.UpdatedTensor) bool {
		return !numeric.EqualBits(t.Before.Values, own.Process.Weights[t.Weight].Initial)
	}):
		return rule.Held // it is a new model, as in cross-validation
	case r.IsLater():
		return rule.Found(job.Warning, own.At, "The optimiser's moments restart",
			"Step %d starts from no moments.\nUnless a new phase of training begins there, make the optimiser once. To resume: %s", s.Number, restoreState).During(s)
	case steps > 1:
		sign = fmt.Sprintf("The optimiser has counted %g steps", steps)
	case given > 1:
		sign = fmt.Sprintf("The script loads the state of step %d into an optimiser", given)
	case own.Trainer != nil && own.Trainer.Done > skipped:
		sign = fmt.Sprintf("The Trainer resumes after step %d", own.Trainer.Done)
	case r.Job.ResumeFrom != "":
		sign = "The run has resume_from"
	case own.Scheduler != nil && float64(own.Scheduler.Position) > float64(s.Number*len(s.Ranks)*max(1, len(own.Passes))):
		sign = fmt.Sprintf("The scheduler is at step %g", own.Scheduler.Position)
	case read > 0:
		// Fine-tuning may take only the weights from a whole checkpoint.
		severity, sign = job.Warning, fmt.Sprintf("The script reads a checkpoint with the optimiser state of step %d", read)
	default:
		return rule.Held
	}
	return rule.Found(severity, own.At, "The optimiser's moments restart on resuming", "%s, but the first update starts from no moments.\n%s", sign, restoreState).During(s)
}
