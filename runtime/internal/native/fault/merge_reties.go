package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

var mergeReties = fault{
	name:        "merge_reties",
	description: "merging an adapter ties a trained head to the embedding again",
	needs:       "a merged export with a trained head",
	snippet:     probeSnippet("export", `a tied model, lora.modules_to_save = ["lm_head"] and export = "merged"`),
	applies:     func(j *job.Job) bool { return j.Export == "merged" },
	inject: func(s *Hooks, _ run) {
		s.Exported = func(m *model.Model, values model.Values) model.Values {
			return func(w *model.Weight) tensor.Tensor {
				if w == m.Output && m.Untied() {
					w = swap(s, w, m.Table)
				}
				return values(w)
			}
		}
	},
}
