package train

import (
	"errors"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/history"
	"github.com/trainspec/trainspec/runtime/job"
)

// run trains to the end, and fills in the result.
func (t *trainer) run() (err error) {
	log, err := history.OpenLog(t.job.OutputDir, t.plan.StepsPerEpoch())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if t.job.EvalOnStart && len(t.Steps) == 0 {
		t.evaluateOnce()
	}
	speed := speedometer{session: t.Session}
	var ahead *launchedStep
	for total := min(t.plan.TotalSteps(), t.lastStep); len(t.Steps) < total && t.result.WatchdogStep == 0; {
		current := ahead
		if ahead = nil; current == nil {
			speed.start()
			current = new(t.launch(len(t.Steps)))
		}
		if t.mayRunAhead(total) {
			ahead = new(t.launch(len(t.Steps) + 1))
		}
		t.Record(current.finish())
		speed.lap(current.tokens)
		if err := errors.Join(t.afterStep(total), log.CatchUp(&t.History)); err != nil {
			return err
		}
	}
	t.evaluateOnce()
	if err := t.Err(); err != nil {
		return err
	}
	t.summarise(speed)
	return errors.Join(log.Finish(&t.History), t.WriteTrainerState(t.job.OutputDir, t.job, t.plan), t.export(), t.Err())
}

// mayRunAhead reports whether another step can be launched before the one under way is read, so that
// the card never waits for the host. Nothing may need that one's weights, or depend on its numbers.
func (t *trainer) mayRunAhead(total int) bool {
	step := len(t.Steps) + 1
	isFirst := len(t.Steps) == t.resumedAt // that one is not timed, so it must do none of the next one's work
	if !t.SpareMemory || isFirst || step == total || t.Scaler != nil || t.evaluatesAt(step) || t.savesAt(step) {
		return false
	}
	w := t.job.Watchdog
	return w == nil || !watchdogTrips(&job.Watchdog{Threshold: w.Threshold, Patience: w.Patience - 1}, t.Steps)
}

func (t *trainer) evaluatesAt(step int) bool { return t.job.EvalSteps > 0 && step%t.job.EvalSteps == 0 }

func (t *trainer) afterStep(total int) error {
	if err := t.Err(); err != nil {
		return err
	}
	step := len(t.Steps)
	t.progress(job.Event{Phase: job.Training, Done: int64(step), Total: int64(total), Loss: float64(t.Steps[step-1].Loss)})
	if watchdogTrips(t.job.Watchdog, t.Steps) {
		t.result.WatchdogStep = step
	}
	if t.evaluatesAt(step) {
		t.evaluateOnce()
	}
	if t.savesAt(step) {
		return t.save()
	}
	return nil
}

// evaluateOnce does nothing if there is nothing to evaluate, or these weights have been.
func (t *trainer) evaluateOnce() {
	rows, step := t.plan.Eval, len(t.Steps)
	if len(rows) == 0 || len(t.Evals) > 0 && t.Evals[len(t.Evals)-1].Step == step {
		return
	}
	loss := t.loss.Evaluate(t.Engine, rows, func(done int) {
		t.progress(job.Event{Phase: job.Evaluating, Done: int64(done), Total: int64(len(rows))})
	})
	t.Evals = append(t.Evals, history.Evaluation{Step: step, Loss: history.Number(loss)})
}

// watchdogTrips counts a NaN loss as too high.
func watchdogTrips(w *job.Watchdog, steps []history.Step) bool {
	return w != nil && len(steps) >= w.Patience &&
		!slices.ContainsFunc(steps[len(steps)-w.Patience:], func(s history.Step) bool { return float64(s.Loss) <= w.Threshold })
}

func (t *trainer) summarise(speed speedometer) {
	r := &t.result
	for i, s := range t.Steps {
		if s.Skipped {
			r.SkippedSteps = append(r.SkippedSteps, i+1)
		}
		for name, value := range s.Results {
			if r.Curves[name] == nil {
				r.Curves[name] = slices.Repeat([]float64{math.NaN()}, len(t.Steps))
			}
			r.Curves[name][i] = float64(value)
		}
		r.Loss = append(r.Loss, float64(s.Loss))
		r.GradNorm = append(r.GradNorm, float64(s.GradNorm))
		r.LearningRate = append(r.LearningRate, float64(s.LearningRate))
		r.SupervisedTokens = append(r.SupervisedTokens, s.SupervisedTokens)
	}
	for _, e := range t.Evals {
		r.EvalLoss, r.EvalSteps = append(r.EvalLoss, float64(e.Loss)), append(r.EvalSteps, e.Step)
	}
	if t.Skipped > 0 && t.Scaler == nil {
		t.note("%d steps before the checkpoint overflowed in fp16, and made no update", t.Skipped)
	} else if t.Skipped > 0 {
		t.note("fp16 gradients overflowed in %d of %d steps, which made no update; the loss scale is now %g", t.Skipped, len(t.Steps), t.Scaler.Scale)
	}
	if err := t.LinkFailure(); err != nil {
		t.note("each stage was launched alone, which is slower, because they did not compile as one program: %v", err)
	}
	_, r.TrainableParameters = t.Model.CountParameters()
	r.TokensPerSecond, r.PeakMemoryBytes, r.StateBytesPerRank = speed.tokensPerSecond(), t.PeakBytes(), t.StateBytesPerRank()
	r.WeightsUnmoved = t.plan.TotalSteps() > 0 && !t.Moved()
	r.NonfiniteWeights = t.NonfiniteWeights()
}
