package record

import "github.com/trainspec/trainspec/runtime/job"

// Origin is a kind of line that may be behind a finding.
type Origin string

// A loader, an optimiser and a scheduler have the line that makes them, and a collator its definition.
const (
	CollatorOrigin   Origin = "collator"
	LoaderOrigin     Origin = "loader"
	CallOrigin       Origin = "call"
	LossOrigin       Origin = "loss"
	OptimizerOrigin  Origin = "optimizer"
	SchedulerOrigin  Origin = "scheduler"
	StepOrigin       Origin = "step"
	EvaluationOrigin Origin = "evaluation"
	SaveOrigin       Origin = "save"
)

// Origins are for a script in which a library runs the training loop.
type Origins struct {
	// Loop is the script's line that starts it, such as trainer.train().
	Loop job.SourceLine `json:"loop"`
	// Lines are the script's own where that is some other line, and otherwise the library's.
	Lines map[Origin]job.SourceLine `json:"lines"`
}
