package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/job"
)

var maskSpills = fault{
	name:        "mask_spills",
	description: "the assistant's labels spill over the user turn that follows",
	needs:       "chats with a user turn after an answer",
	snippet:     assertSnippet("run.a.data.supervised_prompt_rows == 0"),
	applies:     anyDataset(func(d *job.Dataset) bool { return d.Format == "chat" }),
	inject: func(s *Hooks, _ run) {
		s.Relabel = func(sample data.Sample, _ bool) data.Sample {
			first, last := len(sample.Labels), 0
			for i, label := range sample.Labels {
				if label != data.Ignore {
					first, last = min(first, i), i
				}
			}
			return s.editLabels(sample, func(i int) int32 {
				if first < i && i < last {
					return sample.IDs[i]
				}
				return sample.Labels[i]
			})
		}
	},
}
