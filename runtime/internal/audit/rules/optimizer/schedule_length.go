package optimizer

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// wrongLength compares a schedule's length with that of the training, in the unit in which it is stepped.
func wrongLength(r *facts.Run) rule.Verdict {
	steps := facts.PrimarySteps(r.Finite)
	if len(steps) < 2 || slices.ContainsFunc(steps, func(s *facts.Step) bool { return s.Lead().Scheduler == nil }) {
		return rule.Held
	}
	p, last := paceOf(r, steps), steps[len(steps)-1]
	scheduler := last.Lead().Scheduler
	length, position := scheduler.Length.Or(0), float64(scheduler.Position)
	found := func(severity job.Severity, summary, detail string, args ...any) rule.Verdict {
		return rule.Found(severity, last.Lead().At, summary, "%s "+detail, append([]any{scheduler.Name}, args...)...).During(last)
	}
	near := func(count float64) bool { return count > 0 && math.Abs(length/max(1, p.stride)-count) <= p.epochs }
	switch byStep := p.stride > 0; {
	case p.crossesEpochs && !byStep && !p.movesByEpoch && position == 0 && length > 0 && r.Job.Trainer.Epochs > 0:
		return found(job.Warning, "The scheduler is never stepped", "has not moved after a whole epoch.\nCall its step() after each epoch, or after each step of the optimiser.")
	case length == 0:
	case scheduler.DecaysInStages:
		// A length that comes from len(loader) has shrunk with the cut.
		if byStep && p.epochs >= 2 && p.wholeSteps >= 3*length && (p.steps == p.wholeSteps || math.Mod(length, p.steps) != 0) {
			return found(job.Warning, "A schedule for epochs is stepped at each batch", "decays within %.0f steps, and an epoch has %.0f, so the rate is spent long before the first one ends.\nStep it once in each epoch.", length, p.wholeSteps)
		}
	case byStep && p.epochs >= 2 && p.steps >= 2 && length == p.epochs:
		return found(job.Error, "A schedule for epochs is stepped at each batch",
			"has a length of %g, which is the number of epochs, but it steps with the optimiser, %.0f times in an epoch.\nStep it once in each epoch, or give it the number of steps.", length, p.wholeSteps)
	case !byStep && p.movesByEpoch && p.steps >= 2 && (near(p.epochs*p.steps) || near(p.epochs*p.wholeSteps) || near(p.epochs*p.batches)) && length > p.epochs+1:
		return found(job.Error, "A schedule for batches is stepped once in an epoch", "has the length of all the steps, but moves only between epochs, so it hardly leaves its start.\nStep it after each step of the optimiser, or give it the number of epochs.")
	case byStep && p.batches >= 2*p.steps && p.steps >= 2 && near(p.epochs*p.batches) && !near(p.epochs*p.steps):
		return found(job.Warning, "A schedule counts micro-batches, and is stepped with the optimiser", "has the length of all the micro-batches, so it does not come near its end.\nDivide its length by the accumulation steps.")
	case position > length && p.stride <= 1:
		rates := facts.Rates(steps)
		return found(rule.ErrorIf(rates[len(rates)-1] <= 1e-9*slices.Max(rates)), "The schedule ends before the training does",
			"ends at its step %g, and has reached step %g, with a rate of %.3g. Past its end, a cosine rises again, and a linear decay stays at 0.\nGive it the length of the whole training.", length, position, last.Rate())
	}
	return rule.Held
}

// pace is how a scheduler moves, and how long the training is. A count is 0 if it is not known.
type pace struct {
	// stride is how far it moves at each step within an epoch.
	stride                      float64
	crossesEpochs, movesByEpoch bool
	epochs                      float64
	// These are of one epoch: batches and steps as the script sees it, and wholeSteps without any cut.
	batches, steps, wholeSteps float64
}

func paceOf(r *facts.Run, steps []*facts.Step) (p pace) {
	for i, s := range steps[1:] {
		moved := float64(s.Lead().Scheduler.Position - steps[i].Lead().Scheduler.Position)
		if r.EpochOf(s) != r.EpochOf(steps[i]) {
			p.crossesEpochs, p.movesByEpoch = true, p.movesByEpoch || moved > 0
		} else {
			p.stride = max(p.stride, moved)
		}
	}
	epochs := r.Epochs()
	if len(epochs) == 0 || epochs[0].Batches == nil || r.Lead.Epochs.Planned == nil {
		return p
	}
	window := float64(max(1, min(len(steps[0].Lead().Passes), epochs[0].Given)))
	p.epochs, p.batches = float64(*r.Lead.Epochs.Planned), float64(*epochs[0].Batches)
	if p.wholeSteps = math.Ceil(p.batches / window); epochs[0].IsCut {
		p.batches = float64(epochs[0].Given)
	}
	p.steps = math.Ceil(p.batches / window)
	return p
}
