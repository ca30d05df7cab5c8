package gradient

import (
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// compiledGradients is wrong_gradient's check of torch.compile.
func compiledGradients(r *facts.Run) (worst rule.Verdict) {
	for _, call := range r.Lead.Compiled {
		if differs, _ := r.JudgeCompiled(call); differs {
			weights := lists.Filter(words.SortedKeys(call.ByWeight), func(weight int) bool { return call.ByWeight[weight] > facts.GradientTolerance })
			worst = rule.Join(worst, rule.Found(job.Error, call.At, "torch.compile changes the gradients",
				"From the same weights and rows, the compiled call and the uncompiled one give other gradients for %s, by up to a relative %.2g.\n"+
					"Look for a custom backend or operator, or for code that asks whether it is being compiled. Otherwise try another release of PyTorch.",
				facts.WeightNames(r.Lead, weights), call.Distance).OfTensors(r.Lead, weights...))
		}
	}
	return worst
}
