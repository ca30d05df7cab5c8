package objective

import (
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
)

// routed is what routers did with a step's tokens, added up over all layers. Each has a sum for each expert.
type routed struct{ tokens, probability []float64 }

func (r *routed) add(pass *engine.Pass) {
	tokens, probability := pass.Output(model.ExpertTokens), pass.Output(model.ExpertProbability)
	if r.tokens == nil {
		r.tokens, r.probability = make([]float64, len(tokens)), make([]float64, len(tokens))
	}
	for expert := range tokens {
		r.tokens[expert] += tokens[expert]
		r.probability[expert] += probability[expert]
	}
}

// balancingLoss is experts × Σ (an expert's share of the tokens × its mean probability), which is
// perToken if all are even. The slopes are those in each expert's summed probability.
func (r *routed) balancingLoss(perToken int) (loss float64, slopes []float64) {
	total := 0.0
	for _, tokens := range r.tokens {
		total += tokens / float64(perToken)
	}
	for expert, tokens := range r.tokens {
		slope := float64(len(r.tokens)) * tokens / (total * total)
		loss, slopes = loss+slope*r.probability[expert], append(slopes, slope)
	}
	return loss, slopes
}
