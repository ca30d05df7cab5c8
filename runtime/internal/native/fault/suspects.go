package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/job"
)

// InPasses names the faults that change a pass whose tokens, positions and token weights are given.
func InPasses(packed bool) []string {
	if packed {
		return []string{wrongHeadGradient.name, packsAttend.name, seesFuture.name}
	}
	return []string{wrongHeadGradient.name, seesFuture.name}
}

// TokenWeights gives, for each fault that weighs tokens otherwise, what a token of each of a step's micro-batches counts for.
// The empty name has the right weights.
func TokenWeights(step []*batch.Batch) map[string][]float64 {
	weights := map[string][]float64{}
	for _, name := range []string{"", meanOfMeans.name, lossTimesAccumulation.name, countBeforeShift.name} {
		hooks, _ := Inject(name, &job.Job{GradientAccumulationSteps: len(step)}, nil) // it knows these names
		for _, b := range step {
			weights[name] = append(weights[name], hooks.LossWeight(1/float64(batch.Supervised(step...)), b, step))
		}
	}
	return weights
}

// Suspects names the faults that could touch a native job.
func Suspects(j *job.Job) (names []string) {
	for _, f := range faults {
		if f.applies(j) {
			names = append(names, f.name)
		}
	}
	return names
}
