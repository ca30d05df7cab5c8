/*
# wrong_schedule

The learning rate does not follow its schedule.

## What it finds

The rate that the optimiser really uses is compared with what was asked for: the Trainer's arguments, or a spec's `learning_rate`, `lr_scheduler` and warmup. The rule also finds a scheduler that does not reach the optimiser, that steps more often than it, or that stands still while another optimiser's moves. It knows the schedulers of `torch.optim` and of timm.

It also holds the length of a schedule against that of the training, and finds:

- a schedule that is sized in epochs and stepped at each batch, or the reverse;
- one that counts micro-batches, and is stepped with the optimiser;
- one that ends while the training goes on, or that never moves.

The length of the training shows in a loop over `range(epochs)` around a `DataLoader`, or in Lightning's `max_epochs`. What happens between epochs needs [`--epochs`](../life.md).

## Why it hurts

The warmup is cut short, or the rate reaches 0 long before the run ends. Logs often print the scheduler's rate, which is not always the one that is applied.

## Example

```python
for batch in micro_batches:
    loss_of(batch).backward()
    scheduler.step()
optimizer.step()
```

Instead:

```python
for batch in micro_batches:
    loss_of(batch).backward()
optimizer.step()
scheduler.step()
```

## When it may be a choice

A schedule's length may already allow for the extra steps. So that is a warning until the schedule is seen to run out, and a note under accelerate, which steps a scheduler once for each rank.
*/

package optimizer

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/job"
)

// trainerSchedules gives our name for each of the Trainer's that we know.
var trainerSchedules = map[string]string{"linear": "linear", "cosine": "cosine", "constant": "constant", "constant_with_warmup": "constant"}

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_schedule", Area: rule.Optimizer, Topic: "schedule", Watched: rule.Throughout, Origin: record.SchedulerOrigin,
		Requires: []facts.Need{facts.Recorded(record.OfUpdates, record.OfSchedule, record.OfEpochs)}, Check: wrongSchedule,
	})
}

func wrongSchedule(r *facts.Run) rule.Verdict {
	primary := primarySchedule(r)
	if !primary.IsAlarm() {
		primary = rule.Join(wrongLength(r), primary)
	}
	if others := otherSchedulers(r); others.Findings != nil || primary.Findings != nil {
		return rule.Join(primary, others)
	}
	return primarySchedule(r)
}

func primarySchedule(r *facts.Run) rule.Verdict {
	steps := facts.PrimarySteps(r.Finite)
	if len(steps) == 0 {
		return rule.Unchecked(facts.OneStep)
	}
	if slices.ContainsFunc(steps, func(s *facts.Step) bool {
		return s.Lead().GroupsAfter[s.Lead().Tensors[0].Group]["lr"] != record.Number(s.Rate())
	}) {
		return rule.Unchecked("the learning rate is set inside the optimiser's step")
	}
	if first := steps[0].Lead(); first.Trainer != nil && !r.IsLater() && resumedAfter(steps[0]) > 0 && first.StartsWithoutMoments() {
		return rule.Unchecked("the Trainer resumes without its optimiser's and scheduler's state")
	}
	declared, byTrainer, byScheduler := declaredSchedule(r, steps), trainerSchedule(steps), schedulerInStep(steps)
	var watched job.Subjects
	for _, s := range steps {
		watched.Steps = append(watched.Steps, s.Number)
	}
	// A schedule that is known to be right may be reached by any means.
	for _, v := range []rule.Verdict{declared, byTrainer} {
		if byScheduler.Findings != nil {
			v = v.Also(byScheduler.Findings[0].Detail)
		}
		if v.Reason == "" {
			return v.Of(watched)
		}
	}
	return byScheduler.Of(watched)
}

func sameRates(got, want []float64) bool {
	return slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*b+1e-12 })
}

// declaredSchedule holds the rates to what the run states, and to no default that it leaves unsaid.
func declaredSchedule(r *facts.Run, steps []*facts.Step) rule.Verdict {
	j := *r.Job
	hasWarmup := r.Declares("warmup_steps") || r.Declares("warmup_ratio")
	if !r.Declares("learning_rate") && !r.Declares("lr_scheduler") && !hasWarmup {
		return rule.Unchecked("the run declares no schedule")
	}
	if !r.Declares("learning_rate") {
		j.LearningRate = facts.PeakRate(steps[0].Lead(), steps[0].Lead().Tensors[0].Group)
	}
	if !r.Declares("lr_scheduler") {
		return declaredPeak(r, steps, &j, hasWarmup)
	}
	// A script that trainspec stops has its own idea of the last step.
	total := j.LRDecaySteps
	if t := steps[0].Lead().Trainer; j.MaxSteps != nil && (!j.Observation.Stop || t == nil) {
		total = cmp.Or(total, *j.MaxSteps)
	} else if t != nil {
		total = cmp.Or(total, t.TotalSteps)
	}
	needsTotal := j.LRScheduler != "constant" || j.WarmupRatio > 0
	if needsTotal && total == 0 || j.ResumeFrom != "" && resumedAfter(steps[0]) == 0 {
		return rule.Unchecked("the run's place in its schedule is not known")
	}
	want := scheduled(steps, &j, resumedAfter(steps[0]), total)
	switch got := facts.Rates(steps); {
	// A scheduler may wait at the steps that fp16's loss scaling skips, or go on.
	case sameRates(got, want), sameRates(got, lists.Map(steps, func(s *facts.Step) float64 { return optim.LearningRate(&j, resumedAfter(steps[0])+s.Number-1, total) })):
		return rule.Held
	case needsTotal && j.Observation.Stop && j.LRDecaySteps == 0 && fitsLongerRun(steps, &j, total):
		return rule.Held
	case !hasWarmup && got[len(got)-1] > got[0]:
		return declaredPeak(r, steps, &j, false)
	default:
		return rule.Found(job.Error, steps[0].Lead().At, "The learning rate is not the run's schedule",
			"The optimiser uses %s. The run's %s schedule gives %s.", words.Numbers(got), j.LRScheduler, words.Numbers(want))
	}
}

// resumedAfter is the number of steps before a resumed run's first, as far as its state shows.
func resumedAfter(s *facts.Step) int {
	if t := s.Lead().Trainer; t != nil {
		return max(0, t.Done-(s.Number-1))
	}
	return int(s.Lead().Tensors[0].Before.Count.Or(0))
}

func scheduled(steps []*facts.Step, j *job.Job, before, total int) (want []float64) {
	for i := range steps {
		want = append(want, optim.LearningRate(j, before+i, total))
	}
	return want
}

// fitsLongerRun reports whether the rates are the schedule's for some greater number of steps.
func fitsLongerRun(steps []*facts.Step, j *job.Job, shortest int) bool {
	got, last := facts.Rates(steps), len(steps)-1
	for total := shortest; total < 1<<24; total += 1 + total/20000 {
		if numeric.Near(got[last], optim.LearningRate(j, resumedAfter(steps[0])+last, total), 1e-4) && sameRates(got, scheduled(steps, j, resumedAfter(steps[0]), total)) {
			return true
		}
	}
	return false
}

// declaredPeak checks a rate that is stated without its decay.
func declaredPeak(r *facts.Run, steps []*facts.Step, j *job.Job, hasWarmup bool) rule.Verdict {
	first, got := steps[0].Lead(), facts.Rates(steps)
	if warmup := min(j.WarmupSteps, len(steps)); hasWarmup && warmup > 0 && resumedAfter(steps[0]) == 0 {
		if want := scheduled(steps[:warmup], j, 0, j.WarmupSteps); !sameRates(got[:warmup], want) {
			// Some warmups start one step along.
			return rule.Found(rule.ErrorIf(got[0] > 1.001*j.LearningRate/float64(j.WarmupSteps)), first.At, "The learning rate is not the run's schedule",
				"The optimiser uses %s. The run's warmup gives %s.", words.Numbers(got[:warmup]), words.Numbers(want))
		}
	}
	for _, s := range steps {
		for group := range s.Lead().Groups {
			if numeric.Near(facts.PeakRate(s.Lead(), group), j.LearningRate, 1e-4) {
				return rule.Unchecked("the run declares no lr_scheduler")
			}
		}
	}
	if mayStillWarmUp(r) && slices.Max(got) < j.LearningRate || resumedAfter(steps[0]) > 0 {
		return rule.Unchecked("the rate is not at its peak")
	}
	return rule.Found(job.Error, first.At, "The learning rate is not the run's",
		"The optimiser uses %s, and the run's learning_rate is %g. Pass it to the script as job.learning_rate, and see that it reaches the optimiser.", words.Numbers(got), j.LearningRate)
}

func trainerSchedule(steps []*facts.Step) rule.Verdict {
	first := steps[0].Lead()
	t := first.Trainer
	if t == nil || !t.MadeScheduler || t.HasOptions || trainerSchedules[t.Kind] == "" {
		return rule.Unchecked("no Trainer declares a schedule that is known")
	}
	// A second call of train() has a schedule of its own.
	if end := slices.IndexFunc(steps[1:], func(s *facts.Step) bool {
		o := s.Lead().Trainer
		return o == nil || o.Done <= t.Done || o.TotalSteps != t.TotalSteps
	}); end >= 0 {
		steps = steps[:end+1]
	}
	j := &job.Job{LearningRate: facts.PeakRate(first, first.Tensors[0].Group), LRScheduler: trainerSchedules[t.Kind], WarmupSteps: t.WarmupSteps}
	if t.Kind == "constant" {
		j.WarmupSteps = 0
	}
	// The Trainer's scheduler waits at the steps that fp16 skips, those before a resume too.
	before := resumedAfter(steps[0])
	if first.Process.StepsBefore > 0 {
		before = t.Done
	}
	if first.Scheduler != nil && len(first.Passes) > 0 && first.Passes[0].LossScale != nil {
		before = min(before, int(first.Scheduler.Position))
	}
	got, want := facts.Rates(steps), scheduled(steps, j, before, t.TotalSteps)
	switch {
	case sameRates(got, want):
		return rule.Held
	case t.Customised:
		return rule.Unchecked("a subclass of the Trainer makes its own scheduler")
	}
	return rule.Found(job.Error, first.At, "The learning rate is not the Trainer's schedule",
		"The optimiser uses %s. The Trainer's arguments, %s with %s of %d, give %s.", words.Numbers(got), t.Kind, words.Count(t.WarmupSteps, "warmup step"), t.TotalSteps, words.Numbers(want))
}
