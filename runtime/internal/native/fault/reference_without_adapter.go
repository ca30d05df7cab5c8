package fault

import (
	"bytes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

var referenceWithoutAdapter = fault{
	name:        "reference_without_adapter",
	description: "DPO's reference is the base model, without the adapter that the run starts from",
	needs:       "a dpo block without a reference, and lora.adapter",
	snippet:     assertSnippet("abs(first(run.a.chosen_reward)) < 1e-4"),
	applies: func(j *job.Job) bool {
		return prefers(j) && j.DPO.Reference == nil && j.LoRA != nil && j.LoRA.Adapter != ""
	},
	inject: func(s *Hooks, _ run) {
		s.ReferenceWeights = func(m *model.Model) model.Values {
			return func(w *model.Weight) tensor.Tensor {
				base := m.Base(w)
				swap(s, true, !w.Trainable || bytes.Equal(base.Data, m.Initial(w).Data))
				return base
			}
		}
	},
}
