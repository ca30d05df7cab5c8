package fault

import "github.com/trainspec/trainspec/runtime/job"

var resumeReplaysOrder = fault{
	name:        "resume_replays_order",
	description: "a run resumed in a later epoch replays the first epoch's order",
	needs:       "resume_from in a later epoch, with shuffling",
	snippet:     resumeSnippet,
	applies:     func(j *job.Job) bool { return j.ResumeFrom != "" && j.Shuffle },
	inject: func(s *Hooks, _ run) {
		s.DataStep = func(step, resumedAt, stepsPerEpoch int) int {
			if step/stepsPerEpoch != resumedAt/stepsPerEpoch {
				return step
			}
			return swap(s, step, step%stepsPerEpoch)
		}
	},
}
