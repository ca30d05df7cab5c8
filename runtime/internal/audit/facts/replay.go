package facts

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// GradientTolerance is how far a backward pass may be from finite differences.
const GradientTolerance = 0.02

// Replay is how the built-in trainer's repeat of a step compares with the script's.
type Replay struct {
	Step *Step
	// AsTrained is in the script's precision. Decisive is that too, unless fp32 shows a bug that its noise hid.
	AsTrained, Decisive *job.TensorComparison
	failure             string
}

// Replayer has the built-in trainer repeat the step that a process has left.
type Replayer func(step *record.Replay, pid int) (*job.TensorComparison, error)

// AddReplay calls replay if the script has left a step.
func (r *Run) AddReplay(replay Replayer) {
	if NextTokens(r) != "" || r.Lead.Replay == nil {
		return
	}
	first := r.Lead.Passes[r.Lead.Replay.PassNumber]
	i := slices.IndexFunc(r.Finite, func(s *Step) bool { return slices.Contains(s.Lead().Passes, first) })
	if i < 0 {
		r.Replay.failure = "the last step has numbers that are not finite"
		return
	}
	c, err := replay(r.Lead.Replay, r.Lead.PID)
	if err != nil {
		r.Replay.failure = "the built-in trainer could not replay a step: " + err.Error()
		return
	}
	r.Replay, c.Step = Replay{Step: r.Finite[i], AsTrained: c, Decisive: c}, r.Finite[i].Number
	if precise := c.InFP32; precise != nil {
		if precise.Step = c.Step; showsHiddenBug(precise, c) {
			r.Replay.Decisive = precise
		}
	}
}

// Replayed needs the built-in trainer to have repeated a step.
func Replayed(r *Run) string {
	return cmp.Or(NextTokens(r), r.Lead.Gaps[record.OfReplay], r.Replay.failure, unless(r.Replay.Step != nil, "no step was replayed"))
}

// showsHiddenBug discounts a small difference in the forward pass. That may come of half precision itself,
// as when RoPE's frequencies are stored in it.
func showsHiddenBug(precise, noisy *job.TensorComparison) bool {
	wrongBackward := IsBackwardOnly(precise) &&
		slices.ContainsFunc(precise.Beyond(job.Gradient), func(d job.TensorDistance) bool { return d.Distance > GradientTolerance })
	return precise.Outcome == job.Differ && (precise.Fault != "" || wrongBackward || exceedsNoise(precise, noisy))
}

// IsBackwardOnly is true if the forward passes agree.
func IsBackwardOnly(c *job.TensorComparison) bool {
	return c.Beyond(job.Activation, job.LogProbability) == nil
}

// exceedsNoise reports whether some distance is beyond even the tolerance of a noisier comparison.
func exceedsNoise(c, noisy *job.TensorComparison) bool {
	return slices.ContainsFunc(c.Tensors, func(d job.TensorDistance) bool {
		i := slices.IndexFunc(noisy.Tensors, func(n job.TensorDistance) bool { return n.Kind == d.Kind && n.Name == d.Name })
		return i >= 0 && d.Distance > noisy.Tolerance*noisy.Tensors[i].Floor
	})
}
