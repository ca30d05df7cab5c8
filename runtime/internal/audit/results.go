package audit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// reported lists the steps that results cover: the first optimiser's, up to the run's max_steps if trainspec stops it.
func (r *Run) reported() []*step {
	steps := slices.DeleteFunc(slices.Clone(r.steps), func(s *step) bool { return !s.primary })
	if o := r.job.Observation; o != nil && o.Stop && r.job.MaxSteps != nil {
		wanted := *r.job.MaxSteps
		if before := r.stepsBefore(); before < wanted {
			wanted -= before
		}
		return steps[:min(len(steps), wanted)]
	}
	return steps
}

// stepsBefore is how many steps the checkpoint that the script was given holds, as far as that shows.
func (r *Run) stepsBefore() int {
	if r.job.ResumeFrom == "" {
		return 0
	}
	first := r.steps[0].lead()
	if first.Trainer != nil {
		return first.Trainer.Done
	}
	before := max(first.StepsLoaded, first.StepsRead)
	for _, t := range first.Tensors {
		before = max(before, int(min(t.Before.Count.Or(0), math.MaxInt32)))
	}
	return before
}

// resumption is nil unless the script was given a checkpoint. The note says what could not be seen.
func (r *Run) resumption() (_ *job.Resumption, notes []string) {
	switch first := r.steps[0].lead(); {
	case r.job.ResumeFrom == "":
		return nil, nil
	case r.stepsBefore() > 0:
		return &job.Resumption{}, nil
	case first.Trainer != nil:
		return &job.Resumption{Restarted: "It was given " + r.job.ResumeFrom + " to resume from, and its Trainer starts at step 1."}, nil
	case first.Family == "Adam" || first.Family == "AdamW":
		return &job.Resumption{Restarted: "It was given " + r.job.ResumeFrom + " to resume from, but loads no optimiser state, and its " + first.Optimizer + " starts at step 1."}, nil
	}
	return &job.Resumption{Unnumbered: true}, []string{"its optimiser counts no steps, so it cannot show whether the script resumed or started again"}
}

// Losses has each step's loss, or is nil if some step's was not seen.
func (r *Run) Losses() (losses []float64) {
	for _, s := range r.reported() {
		loss, seen := s.loss()
		if !seen {
			return nil
		}
		losses = append(losses, loss)
	}
	return losses
}

// loss is what the step's gradient is the gradient of, before clipping.
func (s *step) loss() (loss float64, seen bool) {
	for _, own := range s.ranks {
		passes := own.passes
		if own.ClosureCalls > 1 {
			passes = passes[:len(passes)/own.ClosureCalls]
		}
		if len(passes) == 0 || slices.ContainsFunc(passes, func(pass *record.Pass) bool { return pass.Loss == nil }) {
			return 0, false
		}
		for _, pass := range passes {
			loss += pass.Loss.Or(0) / pass.LossScale.Or(1) / float64(len(s.ranks))
		}
	}
	return loss * s.gradient.scale(), true
}

// together lists the steps of all optimisers that use a step's last pass.
func (r *Run) together(s *step) []*step {
	if len(s.lead().passes) == 0 {
		return []*step{s}
	}
	return slices.DeleteFunc(slices.Clone(r.steps), func(other *step) bool { return len(other.lead().passes) == 0 || lastPass(other) != lastPass(s) })
}

// Result gives what a run of the built-in trainer would, as far as it was seen.
func (r *Run) Result() *job.Result {
	result := &job.Result{
		Loss: r.Losses(), Precision: r.precision(), TrainableParameters: r.trainableParameters(),
		WeightsUnmoved: r.weightsUnmoved(), Audit: r.Audit(), Probes: r.probes(),
		Mutated: slices.ContainsFunc(slices.Concat(r.launches...), func(p *record.Process) bool { return p.Mutated }),
	}
	result.LastStep = r.stepsBefore()
	result.Resumption, result.Notes = r.resumption()
	for _, s := range r.reported() {
		if result.LastStep++; s.lead().Skipped {
			result.SkippedSteps = append(result.SkippedSteps, result.LastStep)
		}
		result.NonfiniteWeights = cmp.Or(result.NonfiniteWeights, s.nonfiniteWeights())
		var norm float64
		for _, each := range r.together(s) {
			norm = math.Hypot(norm, each.gradient.norm())
		}
		if r.opaque() == "" {
			result.GradNorm = append(result.GradNorm, norm)
		}
		if _, hasRate := s.lead().Groups[0]["lr"]; hasRate {
			result.LearningRate = append(result.LearningRate, s.rate())
		}
		result.SupervisedTokens = append(result.SupervisedTokens, r.text.supervisedAt(s))
	}
	if !r.countsTokens() {
		result.SupervisedTokens = nil
	}
	r.summariseData(result)
	return result
}

// Steps counts those that the script's checkpoint held, as far as that shows, and those that it took itself.
func (r *Run) Steps() (before, own int) { return r.stepsBefore(), len(r.reported()) }

// Unclipping is the factor that undoes the clipping of one of the script's own steps, counted from 1.
func (r *Run) Unclipping(number int) (float64, error) {
	steps := r.reported()
	switch {
	case r.opaque() != "":
		return 0, errors.New(r.opaque())
	case number > len(steps):
		return 0, fmt.Errorf("it did not take step %d", number)
	}
	var norm, clipped float64
	for _, each := range r.together(steps[number-1]) {
		norm, clipped = math.Hypot(norm, each.gradient.norm()), math.Hypot(clipped, each.gradient.clippedNorm)
	}
	if clipped == 0 {
		return 1, nil
	}
	return norm / clipped, nil
}

// countsTokens is false where a step without a gradient may still have tokens, as when all its rewards are equal.
func (r *Run) countsTokens() bool {
	for _, s := range r.reported() {
		passes := s.lead().passes
		if len(passes) == 0 || slices.ContainsFunc(passes, func(pass *record.Pass) bool { return len(pass.Tokens) == 0 }) {
			return false
		}
		if r.text.supervisedAt(s) == 0 && !passes[0].Labelled && isFinite(passes[0].Loss.Or(0)) {
			return false
		}
	}
	return true
}

// weightsUnmoved spares a script that trainspec stops at the start of its warmup, and one whose steps fp16 skipped.
func (r *Run) weightsUnmoved() bool {
	if len(r.sound) == 0 || r.lead.Stopped && len(r.sound) == 1 && r.sound[0].rate() == 0 && peakRate(r.sound[0].lead(), 0) > 0 {
		return false
	}
	for _, p := range slices.Concat(r.launches...) {
		if slices.ContainsFunc(histories(p), func(h history) bool { return h.moved }) {
			return false
		}
	}
	return true
}
