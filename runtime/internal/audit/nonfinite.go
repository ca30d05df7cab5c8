package audit

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// mostSkippedSteps is more than fp16's loss scale needs to fall from 2¹⁶ to 1.
const mostSkippedSteps = 17

// nonfiniteValue is a number that is NaN or infinite, and what usually causes that.
type nonfiniteValue struct {
	what, cause string
	at          *job.SourceLine
}

func nonfinite(r *Run) verdict {
	for _, s := range r.steps {
		if v := firstNonfinite(s); v != nil {
			return found(job.Error, v.at, "A number is not finite", "%s.\n%s", v.what, v.cause)
		}
	}
	if last := r.steps[len(r.steps)-1]; len(r.sound) == 0 {
		if last.number < mostSkippedSteps {
			return unchecked("fp16's loss scaling skipped every step")
		}
		return found(job.Error, last.lead().At, "The gradient is never finite",
			"fp16's loss scaling skipped all %d steps, however low its scale fell.\nTry the same steps in fp32 or bf16, under torch.autograd.detect_anomaly().", last.number)
	}
	return held
}

// firstNonfinite goes through a step in its order. In one that fp16's loss scaling skips, only the loss counts.
func firstNonfinite(s *step) *nonfiniteValue {
	for _, look := range []func(*step, int) *nonfiniteValue{nonfiniteLoss, nonfiniteGradient, nonfiniteWeight} {
		for rank := range s.ranks {
			if v := look(s, rank); v != nil {
				return v
			}
		}
		if s.lead().Skipped {
			break
		}
	}
	return nil
}

func nonfiniteLoss(s *step, rank int) *nonfiniteValue {
	own := s.ranks[rank]
	for i, pass := range own.passes {
		// A loss in fp16 may itself overflow under the scale.
		if loss := pass.Loss.Or(0); isFinite(loss) || own.Skipped && loss > 0 {
			continue
		}
		v := &nonfiniteValue{at: pass.At, what: fmt.Sprintf("At %s, the loss of micro-batch %d is %g", s.when(rank), i+1, pass.Loss.Or(0))}
		v.cause = "Look for a rate that is too high, an overflow in half precision, or the log or root of zero. A log may hide it: the Trainer's shows NaN as 0."
		if len(pass.Tokens) > 0 && !slices.ContainsFunc(pass.Tokens, hasTarget) {
			v.cause = "It has no supervised token, so its mean is 0/0. Truncation may have cut off every answer."
		}
		return v
	}
	return nil
}

func hasTarget(t *record.Tokens) bool {
	return slices.ContainsFunc(t.Targets, func(target int) bool { return target != record.NoTarget })
}

func nonfiniteGradient(s *step, rank int) *nonfiniteValue {
	own := s.ranks[rank]
	var weights []int
	// Clipping spreads a NaN to every tensor, so the passes say best where it began.
	for _, pass := range own.passes {
		for _, c := range pass.Gradients {
			if !isFinite(c.NormAfter.Or(0)) && !slices.Contains(weights, c.Weight) {
				weights = append(weights, c.Weight)
			}
		}
	}
	atStep := tensorsWhere(own, func(t *record.UpdatedTensor) bool { return !isFinite(t.GradientNorm.Or(0)) })
	if atStep == nil {
		return nil
	}
	at := own.At
	if weights == nil {
		weights = atStep
	} else {
		at = own.passes[0].At
	}
	return &nonfiniteValue{
		at: at, what: fmt.Sprintf("At %s, the loss is finite, but not the gradient of %s", s.when(rank), weightNames(own.process, weights)),
		cause: "Look for a root, a norm or a division at zero, also in the branch of a torch.where that is not taken. torch.autograd.detect_anomaly() names the operation.",
	}
}

// spoilt lists the weights that are not finite after the step, and were at the start.
func spoilt(own *rankStep) []int {
	return tensorsWhere(own, func(t *record.UpdatedTensor) bool {
		wasFinite := !slices.ContainsFunc(own.process.Weights[t.Weight].Initial, func(x float32) bool { return !isFinite(float64(x)) })
		return wasFinite && !isFinite(float64(t.Norm))
	})
}

// nonfiniteWeights names them, or is "".
func (s *step) nonfiniteWeights() string {
	for _, own := range s.ranks {
		if weights := spoilt(own); weights != nil {
			return weightNames(own.process, weights)
		}
	}
	return ""
}

func nonfiniteWeight(s *step, rank int) *nonfiniteValue {
	own := s.ranks[rank]
	weights := spoilt(own)
	if weights == nil {
		return nil
	}
	return &nonfiniteValue{
		at: own.At, what: fmt.Sprintf("At %s, the gradients are finite, but the update makes %s NaN or infinite", s.when(rank), weightNames(own.process, weights)),
		cause: "Look at the rate. With weights in fp16, Adam's epsilon and second moment round to 0: keep the weights in fp32.",
	}
}

func tensorsWhere(own *rankStep, test func(*record.UpdatedTensor) bool) (weights []int) {
	for _, t := range own.Tensors {
		if test(t) {
			weights = append(weights, t.Weight)
		}
	}
	return weights
}
