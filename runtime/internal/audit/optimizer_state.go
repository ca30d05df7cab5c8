package audit

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

const restoreState = "Save optimizer.state_dict() with the weights, and load it into the optimiser that then trains."

func optimizerState(r *Run) verdict {
	worst, compared, hasState := held, false, false
	for _, s := range r.sound {
		own := s.lead()
		if !slices.ContainsFunc(own.Tensors, func(t *record.UpdatedTensor) bool { return t.After.Count != nil || len(t.After.Moments) > 0 }) {
			continue
		}
		hasState, worst = true, gravest(worst, miscounted(s))
		if earlier := lastTaken(s.previous); earlier != nil {
			compared, worst = true, gravest(worst, brokenState(earlier, s))
		} else if s.primary {
			worst = gravest(worst, r.resumedWithoutState(s))
		}
	}
	switch {
	case !hasState:
		return unchecked("%s shows no moments or step counts", r.sound[0].lead().Optimizer)
	case !compared:
		return gravest(worst, unchecked(oneStep))
	}
	return worst
}

// lastTaken passes over the steps that fp16's loss scaling skipped.
func lastTaken(s *step) *step {
	for s != nil && s.lead().Skipped {
		s = s.previous
	}
	return s
}

func miscounted(s *step) verdict {
	own := s.lead()
	for _, t := range own.Tensors {
		if before := t.Before.Count.Or(0); t.Gradient != nil && t.After.Count != nil && t.After.Count.Or(0) != before+1 && own.ClosureCalls <= 1 {
			return found(errorIf(own.Family != ""), own.At, "The optimiser miscounts its steps",
				"At step %d, the count of %s goes from %g to %g. Adam's bias correction depends on it.", s.number, weightName(own.process, t.Weight), before, t.After.Count.Or(0))
		}
	}
	return held
}

// brokenState matches weights by name and value, since a script may build its model again from a checkpoint.
func brokenState(earlier, s *step) verdict {
	left := map[string]*record.UpdatedTensor{}
	for _, t := range earlier.lead().Tensors {
		left[weightName(earlier.lead().process, t.Weight)] = t
	}
	own := s.lead()
	var restarted, jumped []int
	var counts string
	for _, t := range own.Tensors {
		e := left[weightName(own.process, t.Weight)]
		// Weights that were loaded from elsewhere rightly come with other state.
		if e == nil || !equalBits(e.After.Values, t.Before.Values) || sameState(e.After, t.Before, own.process.Weights[t.Weight].DType) {
			continue
		}
		if hasMoments(t.Before) {
			jumped = append(jumped, t.Weight)
		} else {
			restarted = append(restarted, t.Weight)
		}
		if was, is := e.After.Count.Or(0), t.Before.Count.Or(0); was != is && counts == "" {
			counts = fmt.Sprintf(" The step count goes from %g to %g.", was, is)
		}
	}
	// A new phase of training, with other weights or another rule, may start afresh.
	isSameOptimizer := own.Optimizer == earlier.lead().Optimizer && len(own.Tensors) == len(earlier.lead().Tensors)
	switch {
	case restarted != nil:
		return found(errorIf(isSameOptimizer && len(jumped) == 0 && 2*len(restarted) > len(own.Tensors)), own.At, "The optimiser's moments restart",
			"Between steps %d and %d, the weights carry on, but the moments of %s are lost.%s\nMake the optimiser once. To resume: %s",
			earlier.number, s.number, weightNames(own.process, restarted), counts, restoreState)
	case jumped != nil:
		return found(errorIf(isSameOptimizer && counts != ""), own.At, "The optimiser's state jumps between steps",
			"Step %d does not find the state that step %d left for %s.%s\nIf the script resumes there, its optimiser state is from another step, or in another order.",
			s.number, earlier.number, weightNames(own.process, jumped), counts)
	}
	return held
}

func hasMoments(s record.State) bool {
	for _, moment := range s.Moments {
		if !allZero(moment) {
			return true
		}
	}
	return false
}

// sameState allows for load_state_dict, which casts moments to their weight's type.
func sameState(left, found record.State, dtype string) bool {
	for name, moment := range left.Moments {
		same := slices.EqualFunc(moment, found.Moments[name], func(x, y float32) bool { return x == y || stored(float64(x), dtype) == float64(y) })
		if !same && (found.Moments[name] != nil || !allZero(moment)) {
			return false
		}
	}
	return left.Count.Or(0) == found.Count.Or(0)
}

// resumedWithoutState looks at the first step for signs that the script carries on from an earlier run.
func (r *Run) resumedWithoutState(s *step) verdict {
	own := s.lead()
	steps := 0.0
	for _, t := range own.Tensors {
		if steps = max(steps, t.Before.Count.Or(0)); hasMoments(t.Before) {
			return held
		}
	}
	if !slices.ContainsFunc(own.Tensors, func(t *record.UpdatedTensor) bool { return hasMoments(t.After) }) {
		return held
	}
	var sign string
	severity := job.Error
	switch skipped := s.number - 1; {
	case steps > 1:
		sign = fmt.Sprintf("The optimiser has counted %g steps", steps)
	case own.StepsLoaded > 1:
		sign = fmt.Sprintf("The script loads the state of step %d into an optimiser", own.StepsLoaded)
	case own.Trainer != nil && own.Trainer.Done > skipped:
		sign = fmt.Sprintf("The Trainer resumes after step %d", own.Trainer.Done)
	case r.job.ResumeFrom != "":
		sign = "The run has resume_from"
	case own.Scheduler != nil && float64(own.Scheduler.Position) > float64(s.number*len(s.ranks)*max(1, len(own.passes))):
		sign = fmt.Sprintf("The scheduler is at step %g", own.Scheduler.Position)
	case own.StepsRead > 0:
		// Fine-tuning may take only the weights from a whole checkpoint.
		severity, sign = job.Warning, fmt.Sprintf("The script reads a checkpoint with the optimiser state of step %d", own.StepsRead)
	default:
		return held
	}
	return found(severity, own.At, "The optimiser's moments restart on resuming", "%s, but the first update starts from no moments.\n%s", sign, restoreState)
}
