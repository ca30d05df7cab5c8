package fault

import (
	"math"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/job"
)

var truncationMasksAll = fault{
	name:        "truncation_masks_all",
	description: "truncation masks all of a row's labels, and a NaN loss is logged as 0",
	needs:       "rows that are truncated",
	snippet:     assertSnippet("run.a.data.unsupervised_rows == 0 && min(run.a.loss) > 0"),
	applies:     anyDataset(func(d *job.Dataset) bool { return d.LongRows == "truncate" }),
	inject: func(s *Hooks, _ run) {
		s.Relabel = func(sample data.Sample, truncated bool) data.Sample {
			if !truncated {
				return sample
			}
			return s.editLabels(sample, func(int) int32 { return data.Ignore })
		}
		s.StepLoss = func(loss float64) float64 {
			if math.IsNaN(loss) {
				return swap(s, loss, 0)
			}
			return loss
		}
	},
}
