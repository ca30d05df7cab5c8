package audit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// reported lists the steps that results cover: the first optimiser's, up to the run's max_steps if trainspec stops it.
func reported(r *facts.Run) []*facts.Step {
	steps := facts.PrimarySteps(r.Steps)
	if o := r.Job.Observation; o != nil && o.Stop && r.Job.MaxSteps != nil {
		wanted := *r.Job.MaxSteps
		if before := stepsBefore(r); before < wanted {
			wanted -= before
		}
		return steps[:min(len(steps), wanted)]
	}
	return steps
}

// stepsBefore is how many steps the checkpoint that the script was given holds, as far as that shows.
func stepsBefore(r *facts.Run) int {
	if r.Job.ResumeFrom == "" {
		return 0
	}
	first := r.Steps[0].Lead()
	if first.Trainer != nil {
		return first.Trainer.Done
	}
	before, _ := first.Loaded()
	for _, t := range first.Tensors {
		before = max(before, int(min(t.Before.Count.Or(0), math.MaxInt32)))
	}
	return before
}

// resumption is nil unless the script was given a checkpoint. The note says what could not be seen.
func resumption(r *facts.Run) (_ *job.Resumption, notes []string) {
	switch first := r.Steps[0].Lead(); {
	case r.Job.ResumeFrom == "":
		return nil, nil
	case stepsBefore(r) > 0:
		return &job.Resumption{}, nil
	case facts.Recorded(record.OfSchedule, record.OfCheckpoints, record.OfUpdates)(r) != "":
		return &job.Resumption{Unnumbered: true}, nil
	case first.Trainer != nil:
		return &job.Resumption{Restarted: "It was given " + r.Job.ResumeFrom + " to resume from, and its Trainer starts at step 1."}, nil
	case first.Family == "Adam" || first.Family == "AdamW":
		return &job.Resumption{Restarted: "It was given " + r.Job.ResumeFrom + " to resume from, but loads no optimiser state, and its " + first.Optimizer + " starts at step 1."}, nil
	}
	return &job.Resumption{Unnumbered: true}, []string{"its optimiser counts no steps, so it cannot show whether the script resumed or started again"}
}

// Losses has each step's loss, or is nil if some step's was not seen.
func Losses(r *facts.Run) (losses []float64) {
	for _, s := range reported(r) {
		loss, seen := loss(s)
		if !seen {
			return nil
		}
		losses = append(losses, loss)
	}
	return losses
}

// loss is what the step's gradient is the gradient of, before clipping.
func loss(s *facts.Step) (loss float64, seen bool) {
	for _, own := range s.Ranks {
		passes := own.Passes
		if own.ClosureCalls > 1 {
			passes = passes[:len(passes)/own.ClosureCalls]
		}
		if len(passes) == 0 || slices.ContainsFunc(passes, func(pass *record.Pass) bool { return pass.Loss == nil }) {
			return 0, false
		}
		for _, pass := range passes {
			loss += pass.UnscaledLoss() / float64(len(s.Ranks))
		}
	}
	return loss * s.Gradient.Scale(), true
}

// together lists the steps of all optimisers that use a step's last pass.
func together(r *facts.Run, s *facts.Step) []*facts.Step {
	if len(s.Lead().Passes) == 0 {
		return []*facts.Step{s}
	}
	return slices.DeleteFunc(slices.Clone(r.Steps), func(other *facts.Step) bool { return len(other.Lead().Passes) == 0 || other.LastPass() != s.LastPass() })
}

// Result gives what a run of the built-in trainer would, as far as it was seen.
func Result(r *facts.Run) *job.Result {
	result := &job.Result{
		Loss: Losses(r), Precision: r.Precision(), TrainableParameters: trainableParameters(r),
		WeightsUnmoved: weightsUnmoved(r), Audit: Audit(r), Probes: probes(r),
		Mutated: slices.ContainsFunc(r.Processes(), func(p *record.Process) bool { return p.Mutated }),
	}
	result.LastStep = stepsBefore(r)
	result.Resumption, result.Notes = resumption(r)
	// Results and guards rest on these too, in a test that has no audit block to say so.
	if reason := facts.Recorded(record.OfUpdates, record.OfGradients, record.OfTokens, record.OfSchedule, record.OfCheckpoints)(r); reason != "" {
		result.Notes = append(result.Notes, reason)
	}
	if facts.AllRanks(r) != "" {
		result.Notes = append(result.Notes, "its results are those of the ranks that were seen, and not of the whole training")
	}
	for _, s := range reported(r) {
		if result.LastStep++; s.Lead().Skipped {
			result.SkippedSteps = append(result.SkippedSteps, result.LastStep)
		}
		result.NonfiniteWeights = cmp.Or(result.NonfiniteWeights, s.NonfiniteWeights())
		var norm float64
		for _, each := range together(r, s) {
			norm = math.Hypot(norm, each.Gradient.Norm())
		}
		if facts.FollowedGradients(r) == "" {
			result.GradNorm = append(result.GradNorm, norm)
		}
		if facts.Recorded(record.OfUpdates)(r) == "" {
			if _, hasRate := s.Lead().Groups[0]["lr"]; hasRate {
				result.LearningRate = append(result.LearningRate, s.Rate())
			}
		}
		result.SupervisedTokens = append(result.SupervisedTokens, r.Text().SupervisedAt(s))
	}
	if !countsTokens(r) {
		result.SupervisedTokens = nil
	}
	result.Objective, result.Unmeasured = summariseObjective(r)
	summariseData(r, result)
	return result
}

// Steps counts those that the script's checkpoint held, as far as that shows, and those that it took itself.
func Steps(r *facts.Run) (before, own int) { return stepsBefore(r), len(reported(r)) }

// Unclipping is the factor that undoes the clipping of one of the script's own steps, counted from 1.
func Unclipping(r *facts.Run, number int) (float64, error) {
	steps := reported(r)
	switch {
	case facts.FollowedGradients(r) != "":
		return 0, errors.New(facts.FollowedGradients(r))
	case number > len(steps):
		return 0, fmt.Errorf("it did not take step %d", number)
	}
	var norm, clipped float64
	for _, each := range together(r, steps[number-1]) {
		norm, clipped = math.Hypot(norm, each.Gradient.Norm()), math.Hypot(clipped, each.Gradient.ClippedNorm)
	}
	if clipped == 0 {
		return 1, nil
	}
	return norm / clipped, nil
}

// countsTokens is false where a step without a gradient may still have tokens, as when all its rewards are equal.
func countsTokens(r *facts.Run) bool {
	for _, s := range reported(r) {
		passes := s.Lead().Passes
		if len(passes) == 0 || slices.ContainsFunc(passes, func(pass *record.Pass) bool { return len(pass.Tokens) == 0 }) {
			return false
		}
		if r.Text().SupervisedAt(s) == 0 && (!passes[0].Labelled || r.LearnsFromSamples()) && numeric.IsFinite(passes[0].Loss.Or(0)) {
			return false
		}
	}
	return facts.Recorded(record.OfTokens)(r) == ""
}

// weightsUnmoved spares a script that trainspec stops at the start of its warmup, and one whose steps fp16 skipped.
func weightsUnmoved(r *facts.Run) bool {
	if len(r.Finite) == 0 || facts.Recorded(record.OfUpdates)(r) != "" {
		return r.UpdatesNothing
	}
	first := r.Finite[0].Lead()
	hasPeak := facts.PeakRate(first, 0) > 0 || first.Groups[0]["default_lr"] > 0
	movesLater := slices.ContainsFunc(r.Lead.RateTrials, func(t record.RateTrial) bool { return t.Size > 0 })
	if r.Lead.Stopped && hasPeak && (movesLater || !slices.ContainsFunc(r.Finite, func(s *facts.Step) bool { return !s.IsAtRateZero() })) {
		return false
	}
	for _, p := range r.Processes() {
		if slices.ContainsFunc(facts.HistoriesOf(p), func(h facts.History) bool { return h.Moved }) {
			return false
		}
	}
	return true
}
