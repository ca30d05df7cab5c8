package objective

import (
	"fmt"
	"math"

	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func judgeFit(o *objective.Objective) rule.Verdict {
	gap := o.Gap()
	scored, isKnown := o.Temperature()
	switch {
	case gap.Fitted == nil:
		return rule.Unchecked("the sampler's probabilities are out of view, and the tokens' weights may correct for them")
	case !isKnown:
		return rule.Unchecked("the gradient does not show the temperature of the loss")
	case !gap.IsSharp && !gap.IsSignificant:
		return rule.Unchecked("the sampler's probabilities are out of view, and %s cannot show them; raise --steps", words.Count(gap.Tokens, "token"))
	case !gap.IsSignificant || gap.Nats < leastGap:
		return rule.Held
	}
	if o.GroupSize == 1 && !o.IsSampled && gap.Fitted.Temperature >= 2 {
		return rule.Unchecked("the tokens seem to be a dataset's, and not sampled at all")
	}
	fit, advice := gap.Fitted, "Sample with top_k=0 and top_p=1, or weigh each token by the policy's probability over the sampler's."
	how := fmt.Sprintf("sampled with top_p=%.2g, and scored without", fit.TopP)
	switch {
	case fit.TopK > 0:
		how = fmt.Sprintf("sampled with top_k=%d, and scored without", fit.TopK)
	case fit.Temperature > 0:
		how = fmt.Sprintf("sampled at temperature %.2g, and scored at %.2g", fit.Temperature, scored)
		if advice = "Divide the logits by the sampler's temperature."; float64(fit.Temperature) > scored {
			advice += " A sampler with other weights, or with other prompts, looks the same."
		}
	}
	return rule.Found(job.Warning, o.Answers[0].Batch.Pass.CalledAt, "The trained tokens were not sampled from the policy",
		"They fit having been %s. That makes %s 10^%.0f times as likely.\n%s", how, words.Count(gap.Tokens, "token"), float64(fit.Evidence)/math.Ln10, advice)
}
