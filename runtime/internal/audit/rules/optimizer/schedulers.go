package optimizer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// schedulerInStep checks that a scheduler moves with its optimiser, and reaches it.
func schedulerInStep(steps []*facts.Step) rule.Verdict {
	if slices.ContainsFunc(steps, func(s *facts.Step) bool { return s.Lead().Scheduler == nil }) {
		return rule.DoesNotApply("no schedule is declared, and the optimiser has no scheduler")
	}
	if len(steps) < 2 {
		return rule.Unchecked(facts.OneStep)
	}
	var given []float64
	var stride float64
	for i, s := range steps {
		if given = append(given, float64(s.Lead().Scheduler.Rate)); i > 0 && s.Previous == steps[i-1] {
			moved := float64(s.Lead().Scheduler.Position - s.Previous.Lead().Scheduler.Position)
			stride = min(cmp.Or(stride, moved), cmp.Or(moved, stride))
		}
	}
	last, got := steps[len(steps)-1], facts.Rates(steps)
	scheduler, n := last.Lead().Scheduler, len(steps)
	switch {
	case got[n-1] == got[n-2] && given[n-1] != given[n-2]:
		return rule.Found(job.Error, last.Lead().At, "The scheduler does not reach the optimiser",
			"%s gives %s, but the optimiser uses %s.\nThe scheduler may hold another optimiser, or the script may set the rate again after it.", scheduler.Name, words.Numbers(given), words.Numbers(got))
	case stride <= 0:
		return rule.Unchecked("the scheduler did not move in these steps")
	case stride > 1 && slices.Min(got) != slices.Max(got):
		return hurriedScheduler(last, stride, got)
	}
	return rule.Held
}

// hurriedScheduler is sure only once the schedule has run out, since its length may allow for the stride.
func hurriedScheduler(last *facts.Step, stride float64, got []float64) rule.Verdict {
	own := last.Lead()
	cause := ""
	switch int(stride) {
	case len(last.Ranks):
		cause = ", once for each rank"
	case len(own.Passes):
		cause = ", once for each micro-batch"
	}
	fix := "Step it once for each optimiser step."
	if own.Scheduler.ByAccelerate {
		fix = "accelerate does that to a scheduler that it prepares, so the scheduler's length and warmup must be multiplied by the ranks."
	}
	detail := fmt.Sprintf("%s takes %g steps for each of the optimiser's%s, and gives %s.", own.Scheduler.Name, stride, cause, words.Numbers(got))
	severity := job.Warning
	if ranOut := got[len(got)-1] <= 1e-9*slices.Max(got); ranOut {
		severity, detail = job.Error, detail+" The schedule has run out while training goes on."
	} else if own.Scheduler.ByAccelerate {
		severity = job.Note
	}
	return rule.Found(severity, own.At, "The scheduler steps more often than the optimiser", "%s\n%s", detail, fix)
}

// otherSchedulers checks those of the optimisers that results do not follow, and that no scheduler is left behind.
func otherSchedulers(r *facts.Run) (v rule.Verdict) {
	var moving, still []*facts.Step
	for _, steps := range facts.BySeries(r.Finite) {
		first, last := steps[0], steps[len(steps)-1]
		if own := schedulerInStep(steps); !first.Primary && own.Findings != nil {
			v = rule.Join(v, own.During(last))
		}
		switch {
		case first.Lead().Scheduler == nil || last.Lead().Scheduler == nil || len(steps) < 3:
		case first.Lead().Scheduler.Position == last.Lead().Scheduler.Position:
			still = append(still, last)
		default:
			moving = append(moving, last)
		}
	}
	if moving == nil || still == nil {
		return v
	}
	own := still[0].Lead()
	return rule.Join(v, rule.Found(job.Warning, own.At, "One optimiser's scheduler is never stepped",
		"The scheduler of %s moves at each step, but %s's %s stays at a rate of %.3g.\nStep every scheduler, unless this one goes by epochs.",
		moving[0].Lead().Optimizer, own.Optimizer, own.Scheduler.Name, own.Scheduler.Rate).During(still[0]).OfTensors(own.Process, own.Weights...))
}
