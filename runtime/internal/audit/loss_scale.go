package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// totalWeight is what a step's tokens, or its batches' means, weigh together in the gradient. It is 1 for a mean.
type totalWeight struct {
	step            *step
	value           float64
	tokens, samples int
}

func lossScale(r *Run) verdict {
	if reason := r.opaque(); reason != "" {
		return unchecked("%s", reason)
	}
	if v := gravest(clippedBeforeUnscaling(r), clippedPerRank(r)); v.finding != nil {
		return v
	}
	var totals []totalWeight
	var reason string
	for _, s := range r.sound {
		total, why := r.totalWeight(s)
		if reason = cmp.Or(reason, why); why == "" && total.value != 0 {
			totals = append(totals, total)
		}
	}
	if totals == nil {
		return unchecked("%s", cmp.Or(reason, "no token is supervised"))
	}
	worst := held
	for _, total := range totals {
		worst = gravest(worst, r.judgeTotal(total, totals))
	}
	return worst
}

func (r *Run) totalWeight(s *step) (total totalWeight, whyNot string) {
	if !s.gradient.explained() {
		return total, "the step's gradient is not the sum of its backward passes"
	}
	if s.gradient.unreduced {
		return total, "the ranks' gradients are not averaged"
	}
	ranks := s.ranks
	total.step = s
	hasTokens := r.text.whyNoWeights() == ""
	for _, own := range ranks {
		for _, pass := range own.passes {
			weight, ok := pass.MeanWeight.Or(0)/pass.LossScale.Or(1), pass.MeanWeight != nil && len(pass.Tokens) == 0 && sameLine(pass, own.passes[0])
			if hasTokens {
				weight, ok = r.text.addUp(pass, &total)
			}
			if !ok {
				return total, r.whyNoTotal()
			}
			total.value += weight * s.gradient.scale() / float64(len(ranks))
		}
	}
	return total, ""
}

func (r *Run) whyNoTotal() string {
	if len(r.text.batches) > 0 {
		return cmp.Or(r.text.whyNoWeights(), "the loss is not only a cross entropy over the tokens")
	}
	return "the loss is not one mean over the batch"
}

// addUp sums a pass's token weights. It reports false unless they account for its loss.
func (t *text) addUp(pass *record.Pass, total *totalWeight) (sum float64, ok bool) {
	var shareOfLoss float64
	for _, b := range t.of[pass] {
		typical := median(measuredWeights(b.rows...))
		for _, r := range b.rows {
			measured := measuredWeights(r)
			for _, weight := range measured {
				sum += weight
			}
			if unmeasured := r.supervised() - len(measured); len(measured) > 0 {
				sum += float64(unmeasured) * median(measured)
			} else if unmeasured > 0 {
				sum += float64(unmeasured) * typical
			}
			total.tokens, total.samples = total.tokens+r.supervised(), total.samples+1+len(r.starts)
		}
		shareOfLoss += b.ShareOfLoss.Or(1)
	}
	return sum, len(t.of[pass]) > 0 && isFinite(sum) && (sum == 0 || near(shareOfLoss, 1, 0.25))
}

func (r *Run) judgeTotal(total totalWeight, all []totalWeight) verdict {
	s, tolerance := total.step, r.weightTolerance()
	if total.tokens > 0 && !r.isHalf() && !slices.ContainsFunc(all, func(other totalWeight) bool { return other.extraTokens() == 0 }) {
		return found(job.Error, lastPass(s).At, "The loss is divided by too many tokens",
			"At step %d, %s are supervised, but each weighs 1/%d.\nThe labels are counted before they are shifted, which includes each row's first. Count labels[:, 1:].",
			s.number, count(total.tokens, "token"), total.tokens+total.extraTokens())
	}
	if near(total.value, 1, tolerance) {
		return held
	}
	what := fmt.Sprintf("At step %d, the tokens' weights add up to %.4g, and not to 1.", s.number, total.value)
	if total.tokens == 0 {
		what = fmt.Sprintf("At step %d, the gradient is that of %.4g times the mean loss.", s.number, total.value)
	}
	if total.tokens > 0 && near(total.value*float64(len(s.ranks)), float64(total.tokens), tolerance) || near(total.value, float64(total.tokens), tolerance) {
		return found(job.Warning, lastPass(s).At, "The loss is a sum over tokens",
			"%s The gradient then grows with the batch, which changes what clipping and the rate do. If that is not meant, divide by the step's supervised tokens.", what)
	}
	if cause, fix := miscount(total, tolerance); cause != "" {
		// Passes from two lines are two losses. Without tokens, a loss may be scaled on purpose.
		sameLines := !slices.ContainsFunc(s.lead().passes, func(pass *record.Pass) bool { return !sameLine(pass, lastPass(s)) })
		isCertain := sameLines && !s.gradient.clippedByHand && (total.tokens > 0 || s.gradient.scale() != 1)
		at := lastPass(s).At
		if s.gradient.scale() != 1 {
			at, what = s.lead().At, fmt.Sprintf("%s The gradients are multiplied by %.4g between the backward pass and the step.", what, s.gradient.scale())
		}
		return found(errorIf(isCertain), at, "The loss is "+cause, "%s\nAdam hides that from the loss, but it changes the gradient's norm and its clipping. %s", what, fix)
	}
	if slices.ContainsFunc(all, func(other totalWeight) bool {
		return other.step.primary == s.primary && !near(other.value, total.value, smoothingSpread)
	}) {
		return found(job.Warning, lastPass(s).At, "The loss's scale changes from step to step",
			"%s\nThat happens when a masked loss is divided by all positions, padding included. If that is not meant, divide by the step's supervised tokens.", what)
	}
	causes := "Label smoothing or a weight on the loss does that."
	if r.isHalf() && near(total.value, 1, 0.1) {
		causes += " In half precision, it may also be only the rounding of large logits, such as GPT-2's."
	}
	return found(job.Note, lastPass(s).At, "The loss is scaled by a constant", "%s %s", what, causes)
}

func lastPass(s *step) *record.Pass { return s.lead().passes[len(s.lead().passes)-1] }

// extraTokens is by how many the divisor exceeds the supervised tokens, if that is at most one for each sample.
func (t totalWeight) extraTokens() int {
	extra := float64(t.tokens)/t.value - float64(t.tokens)
	if whole := math.Round(extra); whole >= 1 && whole <= float64(t.samples) && math.Abs(extra-whole) < 0.01+2e-6*float64(t.tokens) {
		return int(whole)
	}
	return 0
}

// miscount names the count that a total equals, or whose inverse it does.
func miscount(total totalWeight, tolerance float64) (cause, fix string) {
	passes, ranks := float64(len(total.step.lead().passes)), float64(len(total.step.ranks))
	candidates := []struct {
		name  string
		count float64
	}{{"micro-batches", passes}, {"ranks", ranks}, {"micro-batches times the ranks", passes * ranks}}
	if passes == ranks {
		candidates[0].name = "micro-batches, or of ranks"
	}
	for _, c := range candidates {
		advice := "Each loss should be divided by that number once."
		if c.name == "ranks" {
			advice = "DDP and FSDP already take the mean over ranks: a loss that is divided by all ranks' tokens should be multiplied by the ranks once, and the gradients left alone."
		}
		switch {
		case c.count > 1 && near(total.value, c.count, tolerance):
			return "multiplied by the number of " + c.name, advice
		case c.count > 1 && near(total.value, 1/c.count, tolerance):
			return "divided once too often by the number of " + c.name, advice
		}
	}
	return "", ""
}

func clippedBeforeUnscaling(r *Run) verdict {
	for _, s := range r.sound {
		g := s.gradient
		if g.clip == nil || !g.explained() || g.clip.ByValue || lastPass(s).LossScale.Or(1) < 16 {
			continue
		}
		var seen float64
		for _, norm := range g.clip.Norms {
			seen = math.Hypot(seen, float64(norm.Before))
		}
		if scale := lastPass(s).LossScale.Or(1); seen > g.norm()*scale/8 && g.clippedNorm < 0.99*g.norm() {
			return found(job.Error, g.clip.At, "Gradients are clipped before they are unscaled",
				"At step %d, clipping sees a norm of %.4g, which includes fp16's loss scale of %g. The optimiser gets a norm of %.3g, where the true one is %.3g.\n"+
					"Call scaler.unscale_(optimizer) before clipping.", s.number, seen, scale, g.clippedNorm, g.norm())
		}
	}
	return held
}

func clippedPerRank(r *Run) verdict {
	for _, s := range r.sound {
		g, ranks := s.gradient, len(s.ranks)
		limit := g.clippedNorm * math.Sqrt(float64(ranks))
		if ranks > 1 && g.explained() && g.clippedNorm < 0.99*g.norm() && !isRound(g.clippedNorm) && isRound(limit) && r.clipsTwiceTo(g.clippedNorm) {
			at := s.lead().At
			if g.clip != nil {
				at = g.clip.At
			}
			return found(job.Error, at, "Clipping counts each gradient once for every rank",
				"At step %d, a norm of %.4g is clipped to %.4g, which is %.2g over the root of the %d ranks.\nSum squared norms across ranks only for gradients that are sharded.",
				s.number, g.norm(), g.clippedNorm, limit, ranks)
		}
	}
	return held
}

func (r *Run) clipsTwiceTo(norm float64) bool {
	times := 0
	for _, s := range r.sound {
		if near(s.gradient.clippedNorm, norm, 1e-4) {
			times++
		}
	}
	return times >= 2
}
