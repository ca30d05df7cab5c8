package fault

import "github.com/trainspec/trainspec/runtime/internal/dataset/data"

var promptSupervised = fault{
	name:        "prompt_supervised",
	description: "DPO counts the prompt's tokens as part of each answer",
	needs:       "a dpo block",
	snippet:     assertSnippet("run.a.data.supervised_prompt_rows == 0"),
	applies:     prefers,
	inject: func(s *Hooks, _ run) {
		s.Relabel = func(sample data.Sample, _ bool) data.Sample {
			return s.editLabels(sample, func(i int) int32 {
				if i == 0 {
					return sample.Labels[0]
				}
				return sample.IDs[i]
			})
		}
	},
}
