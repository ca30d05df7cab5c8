package facts

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// NonfiniteValue is a number that is NaN or infinite, and what usually causes that.
type NonfiniteValue struct {
	What, Cause string
	At          *job.SourceLine
	Rank        int
	// Weights is nil for a loss.
	Weights []int
}

// FirstNonfinite goes through a step in its order. In one that fp16's loss scaling skips, only the loss counts.
func FirstNonfinite(s *Step) *NonfiniteValue {
	for _, look := range []func(*Step, int) *NonfiniteValue{nonfiniteLoss, nonfiniteGradient, nonfiniteWeight} {
		for rank := range s.Ranks {
			if v := look(s, rank); v != nil {
				v.Rank = rank
				return v
			}
		}
		if s.Lead().Skipped {
			break
		}
	}
	return nil
}

func nonfiniteLoss(s *Step, rank int) *NonfiniteValue {
	own := s.Ranks[rank]
	for i, pass := range own.Passes {
		// A pass from several numbers has no loss, and shows only in its gradients. A loss in fp16 may itself overflow under the scale.
		if loss := pass.Loss.Or(0); numeric.IsFinite(loss) || own.Skipped && loss > 0 {
			continue
		}
		v := &NonfiniteValue{At: pass.At, What: fmt.Sprintf("At %s, the loss of micro-batch %d is %g", s.When(rank), i+1, pass.Loss.Or(0))}
		v.Cause = "Look for a rate that is too high, an overflow in half precision, or the log or root of zero. A log may hide it: the Trainer's shows NaN as 0."
		if len(pass.Tokens) > 0 && !slices.ContainsFunc(pass.Tokens, hasTarget) {
			v.Cause = "It has no supervised token, so its mean is 0/0. Truncation may have cut off every answer."
		}
		return v
	}
	return nil
}

func hasTarget(t *record.Tokens) bool {
	return slices.ContainsFunc(t.Targets, func(target int) bool { return target != record.NoTarget })
}

func nonfiniteGradient(s *Step, rank int) *NonfiniteValue {
	own := s.Ranks[rank]
	var weights []int
	// Clipping spreads a NaN to every tensor, so the passes say best where it began.
	for _, pass := range own.Passes {
		for _, c := range pass.Gradients {
			if !numeric.IsFinite(c.NormAfter) && !slices.Contains(weights, c.Weight) {
				weights = append(weights, c.Weight)
			}
		}
	}
	atStep := tensorsWhere(own, func(t *record.UpdatedTensor) bool { return !numeric.IsFinite(t.GradientNorm.Or(0)) })
	if atStep == nil {
		return nil
	}
	at := own.At
	if weights == nil {
		weights = atStep
	} else {
		at = own.Passes[0].At
	}
	return &NonfiniteValue{
		At: at, Weights: weights, What: fmt.Sprintf("At %s, the loss is finite, but not the gradient of %s", s.When(rank), WeightNames(own.Process, weights)),
		Cause: "Look for a root, a norm or a division at zero, also in the branch of a torch.where that is not taken. torch.autograd.detect_anomaly() names the operation.",
	}
}

// spoilt lists the weights that are not finite after the step, and were at the start.
func spoilt(own *RankStep) []int {
	return tensorsWhere(own, func(t *record.UpdatedTensor) bool {
		wasFinite := !slices.ContainsFunc(own.Process.Weights[t.Weight].Initial, func(x float32) bool { return !numeric.IsFinite(float64(x)) })
		return wasFinite && !numeric.IsFinite(float64(t.Norm))
	})
}

// NonfiniteWeights names them, or is "".
func (s *Step) NonfiniteWeights() string {
	for _, own := range s.Ranks {
		if weights := spoilt(own); weights != nil {
			return WeightNames(own.Process, weights)
		}
	}
	return ""
}

func nonfiniteWeight(s *Step, rank int) *NonfiniteValue {
	own := s.Ranks[rank]
	weights := spoilt(own)
	if weights == nil {
		return nil
	}
	return &NonfiniteValue{
		At: own.At, Weights: weights, What: fmt.Sprintf("At %s, the gradients are finite, but the update makes %s NaN or infinite", s.When(rank), WeightNames(own.Process, weights)),
		Cause: "Look at the rate. With weights in fp16, Adam's epsilon and second moment round to 0: keep the weights in fp32.",
	}
}

func tensorsWhere(own *RankStep, test func(*record.UpdatedTensor) bool) (weights []int) {
	for _, t := range own.Tensors {
		if test(t) {
			weights = append(weights, t.Weight)
		}
	}
	return weights
}
