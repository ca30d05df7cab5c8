package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/job"
)

var padMasksEOS = fault{
	name:        "pad_masks_eos",
	description: "where the pad token is EOS, every EOS label is masked",
	needs:       "rows with an end token",
	snippet:     assertSnippet("run.a.data.unsupervised_eos_rows == 0"),
	applies:     func(*job.Job) bool { return true },
	inject: func(s *Hooks, r run) {
		if r.tokenizer == nil {
			return
		}
		if eos, ok := r.tokenizer.EOSID(); !ok || eos != r.tokenizer.PadID() {
			return
		}
		s.Relabel = func(sample data.Sample, _ bool) data.Sample {
			return s.editLabels(sample, func(i int) int32 {
				if sample.Labels[i] == r.tokenizer.PadID() {
					return data.Ignore
				}
				return sample.Labels[i]
			})
		}
	},
}
