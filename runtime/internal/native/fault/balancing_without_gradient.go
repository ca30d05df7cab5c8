package fault

import (
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

var balancingWithoutGradient = fault{
	name:        "balancing_without_gradient",
	description: "the experts' balancing loss is added to the loss, but has no gradient",
	needs:       "experts and a balancing loss",
	snippet: `# run.a needs a model with a router_aux_loss_coef of 0.1 or more
run "twin" {
  extends = run.a
  model   = model.NAME # the same without it
}
` + assertSnippet("!allclose(run.a.grad_norm, run.twin.grad_norm, 1e-5, 0)"),
	applies: func(j *job.Job) bool {
		return trains(j) && j.Model != nil && (j.Model.Source != "" || j.Model.RouterAuxLossCoef > 0)
	},
	inject: func(s *Hooks, _ run) {
		s.BalancingSlope = func(slope float64) float64 {
			if math.IsNaN(slope) { // in a dry run
				return slope
			}
			return swap(s, slope, 0)
		}
	},
}
