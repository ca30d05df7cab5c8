package facts

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// ReachIt ends the reason why a rule on a run's later life was not checked.
const ReachIt = "--epochs 2 goes on to there"

// Epochs lists the first rank's, as far as they were begun.
func (r *Run) Epochs() []record.Epoch {
	if r.Lead.Epochs == nil {
		return nil
	}
	return lists.Filter(r.Lead.Epochs.All, func(e record.Epoch) bool { return len(e.Passes) > 0 || r.IsLater() })
}

// EpochOf is the index among Epochs of the one in which a step ends, or -1.
func (r *Run) EpochOf(s *Step) int {
	if len(s.Lead().Passes) == 0 {
		return -1
	}
	number := slices.Index(r.Lead.Passes, s.LastPass())
	return slices.IndexFunc(r.Epochs(), func(e record.Epoch) bool { return slices.Contains(e.Passes, number) })
}

// HasEnded is true for a script that was followed to its own end.
func (r *Run) HasEnded() bool { return !r.Lead.Stopped && r.Lead.Crash == nil }

// Evaluations lists a process's calls without gradients that take a loader's rows or lead to a loss, and serve no step.
func (r *Run) Evaluations(p *record.Process) []*record.Evaluation {
	var calls []Call
	for _, phase := range r.Timeline() {
		if phase.Kind == Evaluate {
			calls = append(calls, phase.Calls...)
		}
	}
	hasCopy := r.Lead.Copies != nil && len(r.Lead.Copies.Networks) > 0
	return lists.Filter(p.Evaluations, func(e *record.Evaluation) bool {
		return (e.FromLoader || len(e.Losses) > 0) && slices.ContainsFunc(calls, func(c Call) bool {
			// An average of the weights is evaluated once they have moved. Before that, a model may only be filling a cache.
			isOfInterest := c.Model.Trained || hasCopy && len(Between(p.Updates, 0, e.Order)) > 0
			return isOfInterest && SamePlace(c.At, e.At) && (p != r.Lead || c.FirstWeight == e.FirstWeight)
		})
	})
}

// MayEvaluate is not met by a script that has ended without an evaluation.
func MayEvaluate(r *Run) string {
	isKnown := Recorded(record.OfEvaluations, record.OfCalls)(r) == "" && r.HasEnded()
	return unless(!isKnown || r.Evaluations(r.Lead) != nil, "the script ends without an evaluation")
}

// Evaluated needs an evaluation to have been seen.
func Evaluated(r *Run) string {
	reason := "no evaluation was reached; " + ReachIt
	if r.Job.Trainer.Epochs > 0 {
		reason = "no evaluation was reached"
	}
	return AllOf(Recorded(record.OfEvaluations, record.OfCalls), func(*Run) string { return unless(r.Evaluations(r.Lead) != nil, reason) })(r)
}
