package external

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/job"
)

// combine adds what a script logged to what was seen. A log gives a result only if none was seen, or keys asks for it.
func (r *run) combine(seen *job.Result, log metrics.Log) *job.Result {
	counts := make([]float64, len(seen.SupervisedTokens))
	for i, count := range seen.SupervisedTokens {
		counts[i] = float64(count)
	}
	for name, values := range map[string][]float64{
		metrics.Loss: seen.Loss, metrics.GradNorm: seen.GradNorm, metrics.LearningRate: seen.LearningRate, metrics.SupervisedTokens: counts,
	} {
		if len(values) > 0 && !slices.ContainsFunc(r.job.Trainer.Metrics, func(source job.MetricSource) bool { return source.Keys[name] != "" }) {
			log.Results[name] = metrics.Series{Values: values, Steps: stepsAfter(seen.LastStep-len(values), len(values))}
		}
	}
	result := r.summarise(log)
	result.Data, result.Audit, result.Probes, result.Mutated = seen.Data, seen.Audit, seen.Probes, seen.Mutated
	result.Objective = seen.Objective
	result.Precision, result.TrainableParameters, result.WeightsUnmoved = seen.Precision, seen.TrainableParameters, seen.WeightsUnmoved
	result.NonfiniteWeights, result.SkippedSteps, result.Resumption = seen.NonfiniteWeights, seen.SkippedSteps, seen.Resumption
	unnumbered := seen.Resumption != nil && seen.Resumption.Unnumbered
	if wanted := r.job.MaxSteps; wanted != nil && seen.LastStep < *wanted && r.job.Trainer.GivenMaxSteps && result.WatchdogStep == 0 && !unnumbered {
		result.MissingSteps = fmt.Sprintf("It was given %d steps, and ended after step %d.", *wanted, seen.LastStep)
	}
	result.Notes = append(result.Notes, seen.Notes...)
	result.Unmeasured = append(unmeasured(result, r.job), seen.Unmeasured...)
	return result
}
