package facts

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Against is how a run compares with the record of an earlier one.
type Against struct {
	// Agreeing counts the steps that were shown to be the same, of the Recorded ones.
	Agreeing, Recorded int
	// Departure is the first thing that differs, if any does. Otherwise Unchecked says why a step could not be judged, if one could not.
	Departure *Departure
	Unchecked string
	// Packages lists those whose versions have changed, as in "peft 0.20.0 to 0.22.0".
	Packages []string
}

// Departure says what differs at a step.
type Departure struct {
	Step *Step
	// What completes "A run differs from its record in ...".
	What, Evidence string
	Origin         record.Origin
	job.Subjects
}
