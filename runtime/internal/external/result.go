package external

import (
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/job"
)

// summarise turns a log into a result.
func (r *run) summarise(log metrics.Log) *job.Result {
	result := &job.Result{
		OutputDir: r.job.OutputDir, Checkpoints: checkpoint.List(r.job.OutputDir), Metrics: map[string][]float64{}, MetricSteps: map[string][]int{},
		EvalLoss: log.Results[metrics.EvalLoss].Values, EvalSteps: log.Results[metrics.EvalLoss].Steps, ResultSteps: map[string][]int{},
	}
	loss := log.Results[metrics.Loss]
	result.CountsFromZero = len(loss.Steps) > 0 && loss.Steps[0] == 0 && isEveryStep(loss.Steps)
	for tag, series := range log.Tags {
		result.Metrics[tag] = series.Values
		if steps := countedFromOne(series, result.CountsFromZero); steps != nil {
			result.MetricSteps[tag] = steps
		}
	}
	// The trainer runs on for a moment after the watchdog trips, and the result must not depend on how far.
	kept := tripsAt(r.job.Watchdog, loss.Values)
	if kept > 0 {
		result.WatchdogStep = stepOf(loss, kept-1)
	}
	result.Loss, result.LossSteps = head(loss.Values, kept), head(countedFromOne(loss, false), kept)
	result.GradNorm = r.besideLoss(result, metrics.GradNorm, log)
	result.LearningRate = r.besideLoss(result, metrics.LearningRate, log)
	for _, count := range r.besideLoss(result, metrics.SupervisedTokens, log) {
		result.SupervisedTokens = append(result.SupervisedTokens, int(count))
	}
	if !r.job.Trainer.Observe {
		r.judgeLog(result, log)
	}
	if r.givenOurBatches() {
		result.Data = r.inputs.Plan.Summary
		result.Notes = r.inputs.Notes()
	}
	result.Notes = slices.Concat(result.Notes, r.notes, log.Notes)
	return result
}

// besideLoss gives a result's values up to where the watchdog tripped, and records their steps if those are not the loss's.
func (r *run) besideLoss(result *job.Result, name string, log metrics.Log) []float64 {
	series := log.Results[name]
	values, steps := series.Values, countedFromOne(series, result.CountsFromZero)
	if len(values) == 0 || series.Steps == nil && steps == nil && len(values) == len(log.Results[metrics.Loss].Values) {
		return head(values, min(len(values), len(result.Loss)))
	}
	if steps == nil && (result.LossSteps != nil || len(values) != len(result.Loss)) {
		steps = stepsAfter(0, len(values))
	}
	if after := slices.IndexFunc(steps, func(step int) bool { return step > result.WatchdogStep }); result.WatchdogStep > 0 && after >= 0 {
		values, steps = values[:after], steps[:after]
	}
	if sameAsLoss := len(values) == len(result.Loss) && (slices.Equal(steps, result.LossSteps) || result.LossSteps == nil && isEveryStep(steps)); !sameAsLoss {
		result.ResultSteps[name] = steps
		if len(result.Loss) > 0 {
			r.note("%s is not logged at the same steps as the loss: it has %d value(s), and the loss %d", name, len(values), len(result.Loss))
		}
	}
	return values
}

func (r *run) givenOurBatches() bool {
	return r.job.Trainer.Name != job.Command || r.values[batchesFile] != ""
}

// head is the first n values, or all of them for 0.
func head[T any](values []T, n int) []T {
	if n == 0 {
		return values
	}
	return values[:min(n, len(values))]
}

// isEveryStep holds for steps that count up from 0 or 1, and for none at all.
func isEveryStep(steps []int) bool {
	for i, step := range steps {
		if step != i+min(steps[0], 1) {
			return false
		}
	}
	return true
}

// countedFromOne gives a series' steps, or nil if those are 1, 2, 3 and so on. fromZero says how the trainer counts.
func countedFromOne(series metrics.Series, fromZero bool) []int {
	switch {
	case series.Steps == nil:
		return series.BesideLoss
	case isEveryStep(series.Steps) && (series.Steps[0] == 0 || !fromZero):
		return nil
	case !fromZero:
		return series.Steps
	}
	return lists.Map(series.Steps, func(step int) int { return step + 1 })
}

func stepsAfter(step, n int) []int { return lists.Range(step+1, n) }

// stepOf is the step of the i-th value, counted from 1.
func stepOf(series metrics.Series, i int) int {
	if isEveryStep(series.Steps) {
		return i + 1
	}
	return max(1, series.Steps[i])
}

// tripsAt is the number of losses after which the watchdog trips, or 0. NaN counts as too high.
func tripsAt(watchdog *job.Watchdog, losses []float64) int {
	if watchdog == nil {
		return 0
	}
	streak := 0
	for i, loss := range losses {
		if streak++; loss <= watchdog.Threshold {
			streak = 0
		} else if streak >= watchdog.Patience {
			return i + 1
		}
	}
	return 0
}

// unmeasured names the results that are zero only because the trainer did not give them.
func unmeasured(result *job.Result, j *job.Job) []string {
	// Our driver's lists are empty only if they are truly so.
	complete := j.Trainer.Name == job.Transformers
	hasLoss := complete || len(result.Loss) > 0
	measured := map[string]bool{
		"loss": hasLoss, "train_loss": hasLoss, "steps": hasLoss,
		"grad_norm":            complete || len(result.GradNorm) > 0,
		"learning_rate":        complete || len(result.LearningRate) > 0,
		"supervised_tokens":    complete || len(result.SupervisedTokens) > 0,
		"eval_loss":            complete || len(result.EvalLoss) > 0,
		"eval_steps":           complete || len(result.EvalSteps) > 0,
		"export_dir":           complete,
		"tokens_per_second":    result.TokensPerSecond > 0,
		"peak_memory_bytes":    result.PeakMemoryBytes > 0,
		"state_bytes_per_rank": result.StateBytesPerRank > 0,
		"trainable_parameters": result.TrainableParameters > 0,
		"precision":            result.Precision != "",
		"data":                 result.Data.Rows > 0,
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(measured)), func(name string) bool { return measured[name] })
}
