package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/job"
)

// trainerSchedules gives our name for each of the Trainer's that we know.
var trainerSchedules = map[string]string{"linear": "linear", "cosine": "cosine", "constant": "constant", "constant_with_warmup": "constant"}

func wrongSchedule(r *Run) verdict {
	steps := slices.DeleteFunc(slices.Clone(r.sound), func(s *step) bool { return !s.primary })
	if len(steps) == 0 {
		return unchecked(oneStep)
	}
	if steps[0].lead().Trainer != nil && r.resumedWithoutState(steps[0]).isAlarm() {
		return unchecked("the Trainer resumes without its optimiser's and scheduler's state")
	}
	declared, byTrainer, byScheduler := r.declaredSchedule(steps), trainerSchedule(steps), schedulerInStep(steps)
	// A schedule that is known to be right may be reached by any means.
	for _, v := range []verdict{declared, byTrainer} {
		if v.finding != nil && byScheduler.finding != nil {
			v.finding.Detail += "\n" + byScheduler.finding.Detail
		}
		if v.unchecked == "" {
			return v
		}
	}
	return byScheduler
}

func rates(steps []*step) (rates []float64) {
	for _, s := range steps {
		rates = append(rates, s.rate())
	}
	return rates
}

func sameRates(got, want []float64) bool {
	return slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*b+1e-12 })
}

// declaredSchedule holds the rates to what the run states, and to no default that it leaves unsaid.
func (r *Run) declaredSchedule(steps []*step) verdict {
	j := *r.job
	hasWarmup := r.declares("warmup_steps") || r.declares("warmup_ratio")
	if !r.declares("learning_rate") && !r.declares("lr_scheduler") && !hasWarmup {
		return unchecked("the run declares no schedule")
	}
	if !r.declares("learning_rate") {
		j.LearningRate = peakRate(steps[0].lead(), steps[0].lead().Tensors[0].Group)
	}
	if !r.declares("lr_scheduler") {
		return r.declaredPeak(steps, &j, hasWarmup)
	}
	// A script that trainspec stops has its own idea of the last step.
	total := j.LRDecaySteps
	if t := steps[0].lead().Trainer; j.MaxSteps != nil && (!j.Observation.Stop || t == nil) {
		total = cmp.Or(total, *j.MaxSteps)
	} else if t != nil {
		total = cmp.Or(total, t.TotalSteps)
	}
	needsTotal := j.LRScheduler != "constant" || j.WarmupRatio > 0
	if needsTotal && total == 0 || j.ResumeFrom != "" && steps[0].stepsBefore() == 0 {
		return unchecked("the run's place in its schedule is not known")
	}
	want := scheduled(steps, &j, steps[0].stepsBefore(), total)
	switch got := rates(steps); {
	case sameRates(got, want):
		return held
	case needsTotal && j.Observation.Stop && j.LRDecaySteps == 0 && fitsLongerRun(steps, &j, total):
		return held
	case !hasWarmup && got[len(got)-1] > got[0]:
		return r.declaredPeak(steps, &j, false)
	default:
		return found(job.Error, steps[0].lead().At, "The learning rate is not the run's schedule",
			"The optimiser uses %s. The run's %s schedule gives %s.", numbers(got), j.LRScheduler, numbers(want))
	}
}

// stepsBefore is the number of steps before a resumed run's first, as far as its state shows.
func (s *step) stepsBefore() int {
	if t := s.lead().Trainer; t != nil {
		return max(0, t.Done-(s.number-1))
	}
	return int(s.lead().Tensors[0].Before.Count.Or(0))
}

func scheduled(steps []*step, j *job.Job, before, total int) (want []float64) {
	for i := range steps {
		want = append(want, optim.LearningRate(j, before+i, total))
	}
	return want
}

// fitsLongerRun reports whether the rates are the schedule's for some greater number of steps.
func fitsLongerRun(steps []*step, j *job.Job, shortest int) bool {
	got, last := rates(steps), len(steps)-1
	for total := shortest; total < 1<<24; total += 1 + total/20000 {
		if near(got[last], optim.LearningRate(j, steps[0].stepsBefore()+last, total), 1e-4) && sameRates(got, scheduled(steps, j, steps[0].stepsBefore(), total)) {
			return true
		}
	}
	return false
}

// declaredPeak checks a rate that is stated without its decay.
func (r *Run) declaredPeak(steps []*step, j *job.Job, hasWarmup bool) verdict {
	first, got := steps[0].lead(), rates(steps)
	if warmup := min(j.WarmupSteps, len(steps)); hasWarmup && warmup > 0 && steps[0].stepsBefore() == 0 {
		if want := scheduled(steps[:warmup], j, 0, j.WarmupSteps); !sameRates(got[:warmup], want) {
			// Some warmups start one step along.
			return found(errorIf(got[0] > 1.001*j.LearningRate/float64(j.WarmupSteps)), first.At, "The learning rate is not the run's schedule",
				"The optimiser uses %s. The run's warmup gives %s.", numbers(got[:warmup]), numbers(want))
		}
	}
	for _, s := range steps {
		for group := range s.lead().Groups {
			if near(peakRate(s.lead(), group), j.LearningRate, 1e-4) {
				return unchecked("the run declares no lr_scheduler")
			}
		}
	}
	if r.mayStillWarmUp() && slices.Max(got) < j.LearningRate || steps[0].stepsBefore() > 0 {
		return unchecked("the rate is not at its peak")
	}
	return found(job.Error, first.At, "The learning rate is not the run's",
		"The optimiser uses %s, and the run's learning_rate is %g. Pass it to the script as job.learning_rate, and see that it reaches the optimiser.", numbers(got), j.LearningRate)
}

func trainerSchedule(steps []*step) verdict {
	first := steps[0].lead()
	t := first.Trainer
	if t == nil || !t.MadeScheduler || t.HasOptions || trainerSchedules[t.Schedule] == "" {
		return unchecked("no Trainer declares a schedule that is known")
	}
	// A second call of train() has a schedule of its own.
	if end := slices.IndexFunc(steps[1:], func(s *step) bool {
		o := s.lead().Trainer
		return o == nil || o.Done <= t.Done || o.TotalSteps != t.TotalSteps
	}); end >= 0 {
		steps = steps[:end+1]
	}
	j := &job.Job{LearningRate: peakRate(first, first.Tensors[0].Group), LRScheduler: trainerSchedules[t.Schedule], WarmupSteps: t.WarmupSteps}
	if t.Schedule == "constant" {
		j.WarmupSteps = 0
	}
	// The Trainer's scheduler waits at the steps that fp16 skips, those before a resume too.
	before := steps[0].stepsBefore()
	if first.Scheduler != nil && len(first.passes) > 0 && first.passes[0].LossScale != nil {
		before = min(before, int(first.Scheduler.Position))
	}
	got, want := rates(steps), scheduled(steps, j, before, t.TotalSteps)
	switch {
	case sameRates(got, want):
		return held
	case t.Customised:
		return unchecked("a subclass of the Trainer makes its own scheduler")
	}
	return found(job.Error, first.At, "The learning rate is not the Trainer's schedule",
		"The optimiser uses %s. The Trainer's arguments, %s with %s of %d, give %s.", numbers(got), t.Schedule, count(t.WarmupSteps, "warmup step"), t.TotalSteps, numbers(want))
}

// schedulerInStep checks that a scheduler moves with its optimiser, and reaches it.
func schedulerInStep(steps []*step) verdict {
	if slices.ContainsFunc(steps, func(s *step) bool { return s.lead().Scheduler == nil }) {
		return unchecked("no schedule is declared, and the optimiser has no scheduler")
	}
	if len(steps) < 2 {
		return unchecked(oneStep)
	}
	var given []float64
	var stride float64
	for i, s := range steps {
		if given = append(given, float64(s.lead().Scheduler.Rate)); i > 0 && s.previous == steps[i-1] {
			moved := float64(s.lead().Scheduler.Position - s.previous.lead().Scheduler.Position)
			stride = min(cmp.Or(stride, moved), cmp.Or(moved, stride))
		}
	}
	last, got := steps[len(steps)-1], rates(steps)
	scheduler, n := last.lead().Scheduler, len(steps)
	switch {
	case got[n-1] == got[n-2] && given[n-1] != given[n-2]:
		return found(job.Error, last.lead().At, "The scheduler does not reach the optimiser",
			"%s gives %s, but the optimiser uses %s.\nThe scheduler may hold another optimiser, or the script may set the rate again after it.", scheduler.Name, numbers(given), numbers(got))
	case stride <= 0:
		return unchecked("the scheduler did not move in these steps")
	case stride > 1 && slices.Min(got) != slices.Max(got):
		return hurriedScheduler(last, stride, got)
	}
	return held
}

// hurriedScheduler is sure only once the schedule has run out, since its length may allow for the stride.
func hurriedScheduler(last *step, stride float64, got []float64) verdict {
	own := last.lead()
	cause := ""
	switch int(stride) {
	case len(last.ranks):
		cause = ", once for each rank"
	case len(own.passes):
		cause = ", once for each micro-batch"
	}
	fix := "Step it once for each optimiser step."
	if own.Scheduler.ByAccelerate {
		fix = "accelerate does that to a scheduler that it prepares, so the scheduler's length and warmup must be multiplied by the ranks."
	}
	detail := fmt.Sprintf("%s takes %g steps for each of the optimiser's%s, and gives %s.", own.Scheduler.Name, stride, cause, numbers(got))
	severity := job.Warning
	if ranOut := got[len(got)-1] <= 1e-9*slices.Max(got); ranOut {
		severity, detail = job.Error, detail+" The schedule has run out while training goes on."
	} else if own.Scheduler.ByAccelerate {
		severity = job.Note
	}
	return found(severity, own.At, "The scheduler steps more often than the optimiser", "%s\n%s", detail, fix)
}
