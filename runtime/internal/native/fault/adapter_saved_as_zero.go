package fault

import (
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

var adapterSavedAsZero = fault{
	name:        "adapter_saved_as_zero",
	description: "the loss falls, but the saved lora_B is zero",
	needs:       "LoRA whose adapter is saved",
	snippet:     probeSnippet("export", `lora and export = "adapter"`),
	applies:     func(j *job.Job) bool { return trains(j) && j.LoRA != nil && j.Export != "" },
	inject: func(s *Hooks, _ run) {
		s.Exported = func(m *model.Model, values model.Values) model.Values {
			return func(w *model.Weight) tensor.Tensor {
				if !strings.Contains(w.Name, ".lora_B.") {
					return values(w)
				}
				s.acted.Store(true)
				return m.Initial(w)
			}
		}
	},
}
