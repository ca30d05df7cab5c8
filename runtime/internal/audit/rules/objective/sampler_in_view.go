package objective

import (
	"fmt"
	"math"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func judgeNetwork(r *facts.Run, sampler *objective.Network) rule.Verdict {
	fresh := sampler.Fresh()
	c := sampler.Compare(fresh)
	if isStale := !sampler.IsPolicy() && len(sampler.Digests()) == 1 && movedBefore(r, fresh[len(fresh)-1].Batch.Step) >= 2; isStale {
		return rule.Found(job.Warning, sampler.At, "The sampler keeps its first weights",
			"The policy has taken %s, and the %s that samples has not changed. The loss does not correct for that.\n"+
				"Copy the weights into it before each rollout, or weigh each token by the policy's probability over the sampler's.",
			words.Count(movedBefore(r, fresh[len(fresh)-1].Batch.Step), "step"), sampler.Module)
	}
	if !c.Differs {
		return rule.Held
	}
	first := c.Differing[0]
	what := fmt.Sprintf("In %d of %s, the sampler's logits differ from the policy's, by up to a relative %.2g.", len(c.Differing), words.Count(len(fresh), "row"), c.Distance)
	v := rule.Found(job.Error, sampler.At, "The sampler computes other logits than the policy, with the same weights",
		"%s\nLook at what only one of them does: the KV cache, the attention mask, or the position ids.", what)
	isPadded := func(s objective.Scored) bool { return s.Start > 0 }
	switch {
	case sampler.DrawsNoise:
		v = rule.Found(job.Warning, sampler.At, "The sampler runs with dropout", "%s\nSet the model to eval mode while it samples.", what)
	case first.Batch.Policy.DrawsNoise:
		v = rule.Found(job.Warning, first.Batch.Pass.CalledAt, "The policy runs with dropout, and its sampler without",
			"%s The probabilities that are trained are not those that drew the answers.\nSet the policy's dropout to 0.", what)
	case !sampler.IsPolicy():
		v = rule.Found(job.Warning, sampler.At, "The sampler is another network than the policy",
			"%s The loss does not correct for that.\nCopy all the weights into it before each rollout, or weigh each token by the policy's probability over the sampler's.", what)
	case lists.Count(c.Differing, isPadded) == len(c.Differing) && len(c.Differing) < len(fresh):
		v = v.Also("Only rows with left padding differ. Give both calls the mask, and position ids that count only real tokens.")
	}
	return v.During(first.Batch.Step, first.Batch.Rank)
}

// movedBefore counts the earlier steps that changed the weights.
func movedBefore(r *facts.Run, s *facts.Step) int {
	return lists.Count(r.Finite, func(each *facts.Step) bool {
		return each.Primary && each.Number < s.Number && !each.IsAtRateZero() && each.Gradient.Norm() > 0
	})
}

func judgeDraws(o *objective.Objective, sampler *objective.Network) rule.Verdict {
	fresh, gap := sampler.Fresh(), o.Gap()
	rollout := fresh[0].Sampled.Rollout
	// The logits' scale also shows a division that the gradient does not, because it is made in place.
	sampled, scored := rollout.Temperature.Or(1), sampler.Compare(fresh).Scale
	_, isKnown := o.Temperature()
	hasOtherTemperature := numeric.IsFinite(sampled) && !rollout.IsReshaped && !numeric.Near(sampled, scored, 0.05)
	switch {
	case gap.Nats < leastGap && (!hasOtherTemperature || !isKnown):
		return rule.Held
	case !isKnown:
		return rule.Unchecked("the gradient does not show the temperature of the loss")
	case hasOtherTemperature && gap.Nats < sampler.Noise():
		return rule.Unchecked("the logits are too flat to show the temperature of the loss")
	case hasOtherTemperature:
		// Online preference training samples only to get its pairs.
		severity := map[bool]job.Severity{false: job.Error, true: job.Note}[o.GroupSize == 2]
		return rule.Found(severity, fresh[0].Batch.Pass.CalledAt, "The sampler has another temperature than the loss",
			"The answers are sampled at temperature %.2g, and scored at %.2g.\nDivide the logits by the sampler's temperature wherever the loss takes log-probabilities.", sampled, scored)
	case gap.Nats < leastGap+sampler.Noise():
		return rule.Held
	case *rollout.Choices < rollout.Vocabulary*9/10:
		return rule.Found(job.Warning, rollout.At, "The sampler cuts off tokens that the loss counts",
			"It draws among %d of %s, as top_k and top_p do. That makes its tokens %.2f times as likely as the loss takes them to be.\n"+
				"Sample with top_k=0 and top_p=1. transformers' generate() takes both from the model's generation config if they are not given.",
			*rollout.Choices, words.Count(rollout.Vocabulary, "token"), math.Exp(gap.Nats))
	}
	return rule.Found(job.Warning, rollout.At, "The sampler changes the probabilities, and the loss does not",
		"Its tokens' log-probabilities differ from the policy's by %.2g on average.\nLook for a repetition penalty, or for tokens that are banned.", gap.Nats)
}
