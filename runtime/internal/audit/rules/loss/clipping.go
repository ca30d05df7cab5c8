package loss

import (
	"math"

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
		if g.Clip == nil || !g.Explained() || g.Clip.ByValue || s.LastPass().LossScale.Or(1) < 16 {
			continue
		}
		var seen float64
		for _, norm := range g.Clip.Norms {
			seen = math.Hypot(seen, float64(norm.Before))
		}
		if scale := s.LastPass().LossScale.Or(1); seen > g.Norm()*scale/8 && g.ClippedNorm < 0.99*g.Norm() {
			return rule.Found(job.Error, g.Clip.At, "Gradients are clipped before they are unscaled",
				"At step %d, clipping sees a norm of %.4g, which includes fp16's loss scale of %g. The optimiser gets a norm of %.3g, where the true one is %.3g.\n"+
					"Call scaler.unscale_(optimizer) before clipping.", s.Number, seen, scale, g.ClippedNorm, g.Norm()).During(s)
		}
	}
	return rule.Held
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
