package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/job"
)

var meanOfMeans = fault{
	name:        "mean_of_means",
	description: "accumulation averages the micro-batches' mean losses",
	needs:       "accumulation over rows of uneven lengths",
	snippet:     accumulationSnippet,
	applies:     func(j *job.Job) bool { return accumulates(j) && !prefers(j) },
	inject: func(s *Hooks, _ run) {
		s.LossWeight = func(weight float64, b *batch.Batch, step []*batch.Batch) float64 {
			return swap(s, weight, 1/float64(batch.Supervised(b)*len(step)))
		}
	},
}
