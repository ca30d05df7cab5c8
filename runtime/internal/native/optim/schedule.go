package optim

import (
	"cmp"
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

// WarmupSteps is the job's warmup, in a run of totalSteps.
func WarmupSteps(j *job.Job, totalSteps int) int {
	return cmp.Or(j.WarmupSteps, int(math.Ceil(j.WarmupRatio*float64(totalSteps))))
}

// LearningRate is the rate of the update that follows `done` others, in a run of totalSteps.
// Past lr_decay_steps a decaying rate stays at 0.
func LearningRate(j *job.Job, done, totalSteps int) float64 {
	warmup := WarmupSteps(j, totalSteps)
	if done < warmup {
		return j.LearningRate * float64(done) / float64(warmup)
	}
	progress := min(1, float64(done-warmup)/float64(max(1, cmp.Or(j.LRDecaySteps, totalSteps)-warmup)))
	switch j.LRScheduler {
	case "linear":
		return j.LearningRate * (1 - progress)
	case "cosine":
		return j.LearningRate * (1 + math.Cos(math.Pi*progress)) / 2
	default:
		return j.LearningRate
	}
}
