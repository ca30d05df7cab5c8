package fault

import "github.com/trainspec/trainspec/runtime/job"

var resumeFreezesRate = fault{
	name:        "resume_freezes_rate",
	description: "the learning rate stops decaying after a resume",
	needs:       "resume_from, and a rate that changes",
	snippet:     resumeSnippet,
	applies:     func(j *job.Job) bool { return j.ResumeFrom != "" && j.LRScheduler != "constant" },
	inject: func(s *Hooks, _ run) {
		s.ScheduleStep = func(step, resumedAt int) int { return swap(s, step, min(step, resumedAt)) }
	},
}
