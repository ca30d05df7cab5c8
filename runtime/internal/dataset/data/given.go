package data

import "github.com/trainspec/trainspec/runtime/job"

// PlanOf is the plan of a job whose rows come from no dataset.
func PlanOf(j *job.Job, rows []Row) *Plan { return &Plan{Train: rows, job: j} }
