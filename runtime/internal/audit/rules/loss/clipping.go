package loss

import (
	"math"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// These are the ways in which clipping changes the scale, for loss_scale.

func clippedBeforeUnscaling(r *facts.Run) rule.Verdict {
	for _, s := range r.Finite {
		g := s.Gradient
		if g.Clip == nil || len(s.Lead().Passes) == 0 || !g.Explained() && !g.Clip.ByValue || s.LastPass().LossScale.Or(1) < 16 {
			continue
		}
		var seen float64
		for _, norm := range g.Clip.Norms {
			seen = math.Hypot(seen, float64(norm.Before))
		}
		scale, norm, limit := s.LastPass().LossScale.Or(1), g.Norm(), g.ClippedNorm
		if g.Clip.ByValue {
			norm, limit = unclippedNorm(s), largestElement(g.Values)
		}
		// A round limit shows that the script has multiplied it by the loss scale.
		if seen > norm*scale/8 && g.ClippedNorm < 0.99*norm && !numeric.IsRound(limit) {
			return rule.Found(job.Error, g.Clip.At, "Gradients are clipped before they are unscaled",
				"At step %d, clipping sees a norm of %.4g, which includes fp16's loss scale of %g. The optimiser gets a norm of %.3g, where the true one is %.3g.\n"+
					"Call scaler.unscale_(optimizer) before clipping.", s.Number, seen, scale, g.ClippedNorm, norm).During(s)
		}
	}
	return rule.Held
}

// unclippedNorm is that which the last pass left, without the loss scale.
func unclippedNorm(s *facts.Step) (norm float64) {
	for _, c := range s.LastPass().Gradients {
		norm = math.Hypot(norm, c.NormAfter/s.LastPass().LossScale.Or(1))
	}
	return norm
}

func largestElement(v numeric.Vector) (largest float64) {
	for _, sample := range v {
		for _, x := range sample {
			largest = max(largest, math.Abs(x))
		}
	}
	return largest
}

func clippedPerRank(r *facts.Run) rule.Verdict {
	for _, s := range r.Finite {
		g, ranks := s.Gradient, len(s.Ranks)
		limit := g.ClippedNorm * math.Sqrt(float64(ranks))
		if ranks > 1 && g.Explained() && g.ClippedNorm < 0.99*g.Norm() && !numeric.IsRound(g.ClippedNorm) && numeric.IsRound(limit) && clipsTwiceTo(r, g.ClippedNorm) {
			at := s.Lead().At
			if g.Clip != nil {
				at = g.Clip.At
			}
			return rule.Found(job.Error, at, "Clipping counts each gradient once for every rank",
				"At step %d, a norm of %.4g is clipped to %.4g, which is %.2g over the root of the %d ranks.\nSum squared norms across ranks only for gradients that are sharded.",
				s.Number, g.Norm(), g.ClippedNorm, limit, ranks).During(s)
		}
	}
	return rule.Held
}

func clipsTwiceTo(r *facts.Run, norm float64) bool {
	return lists.Count(r.Finite, func(s *facts.Step) bool { return numeric.Near(s.Gradient.ClippedNorm, norm, 1e-4) }) >= 2
}

// clipsNothing finds a call that is given no gradient at any step, while the optimiser gets some.
func clipsNothing(r *facts.Run) rule.Verdict {
	isIdle := func(c *record.Clip) bool { return c.Found.Or(1) == 0 }
	first := r.Finite[0]
	if first.Gradient.Clip == nil || !(first.Gradient.Norm() > 0) || lists.Count(r.Lead.Clips, isIdle) < len(r.Lead.Clips) {
		return rule.Held
	}
	return rule.Found(job.Error, first.Gradient.Clip.At, "Clipping is given no gradients",
		"At step %d, it finds a norm of 0, where the optimiser gets %.3g, so nothing is ever clipped.\n"+
			"Give it a list of the trained tensors. An iterator, such as filter() makes, is empty once the optimiser has read it.", first.Number, first.Gradient.Norm()).During(first)
}
