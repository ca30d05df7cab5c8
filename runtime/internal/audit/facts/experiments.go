package facts

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Experiments lists those on the first rank that could be run.
func (r *Run) Experiments() []*record.Experiment { return traced(r.Lead) }

func traced(p *record.Process) []*record.Experiment {
	return lists.Filter(p.Experiments, func(e *record.Experiment) bool { return e.Trace != nil })
}

// Experimented needs the code before each backward pass to have been run again.
func Experimented(r *Run) (reason string) {
	for _, e := range r.Lead.Experiments {
		reason = cmp.Or(reason, unless(e.Trace != nil, e.Failure))
	}
	return cmp.Or(r.Lead.Gaps[record.OfExperiments], unless(r.Lead.Finished, NotProbed), unless(len(r.Lead.Experiments) > 0, "no model's call was seen to lead to a loss"), reason)
}

// Contrasts lists the cross entropies over gathered rows, on every rank that tried.
func (r *Run) Contrasts() (contrasts []record.Contrast) {
	for _, e := range lists.FlatMap(r.ranks[0], traced) {
		contrasts = append(contrasts, e.Trace.Contrasts...)
	}
	return contrasts
}

// RowsOutcome is what the trials on chosen rows showed.
type RowsOutcome int

const (
	RowsUnknown RowsOutcome = iota
	// Independent rows each add a share of their own to the gradient.
	Independent
	// Coupled rows depend on each other's content, in any order, as under a contrastive loss.
	Coupled
	DependsOnLength
	DependsOnPlace
)

// JudgeRows tells a dependence from rounding.
func JudgeRows(rows *record.ChosenRows) RowsOutcome {
	if rows == nil || rows.Trials == nil {
		return RowsUnknown
	}
	t, rounding := rows.Trials, 2e-3
	if t.IsHalf {
		rounding = 0.1
	}
	apart := t.Apart.Or(1)
	switch {
	case apart < rounding:
		return Independent
	case t.Draws || !(t.Again.Or(1) < rounding/10):
		return RowsUnknown
	case t.Reversed.Or(0) > 5*rounding:
		return DependsOnPlace
	case t.Padded.Or(1) < min(rounding, apart/30):
		return DependsOnLength
	}
	return Coupled
}

// WorkersOf lists the first batches of the workers that load a process's training rows.
func (r *Run) WorkersOf(p *record.Process) []*record.Worker {
	return lists.Filter(r.workers, func(w *record.Worker) bool {
		return w.Parent == p.PID && slices.ContainsFunc(p.Passes, func(pass *record.Pass) bool { return pass.Dataset == w.Dataset })
	})
}
