package fault

import "github.com/trainspec/trainspec/runtime/internal/native/batch"

var lossTimesAccumulation = fault{
	name:        "loss_times_accumulation",
	description: "the loss is multiplied by the number of micro-batches",
	needs:       "accumulation",
	snippet:     accumulationSnippet,
	applies:     accumulates,
	inject: func(s *Hooks, _ run) {
		s.LossWeight = func(weight float64, _ *batch.Batch, step []*batch.Batch) float64 {
			return swap(s, weight, weight*float64(len(step)))
		}
	},
}
