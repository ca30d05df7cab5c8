package train

import (
	"math"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/history"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// launchedStep is a step that the device may still be working on.
type launchedStep struct {
	tokens int
	finish func() history.Step // waits for it
}

// launch starts one optimiser step, counted from 0.
func (t *trainer) launch(step int) launchedStep {
	rows := t.rowsOf(step)
	batches := t.Batches(rows, t.dropoutOf(step))
	results := t.loss.Accumulate(t.Engine, batches, t.LossScale())
	if t.beforeUpdate != nil {
		t.beforeUpdate()
	}

	updates := step - t.Skipped
	rate := optim.LearningRate(t.job, t.hooks.ScheduleStep(updates, t.resumedAt), t.plan.TotalSteps())
	gradientNorm := t.Update(optim.Step{Number: updates + 1, Rate: rate, LossScale: t.LossScale(), NormScale: t.hooks.NormScale(1 / t.LossScale())}, t.job)

	return launchedStep{batch.CountTokens(rows...), func() history.Step {
		measured, norm := results(), gradientNorm() // in the order in which they are ready
		others := map[string]history.Number{}
		for name, value := range measured {
			if name != objective.Loss {
				others[name] = history.Number(value)
			}
		}
		return history.Step{
			Loss: history.Number(t.hooks.StepLoss(measured[objective.Loss])), GradNorm: history.Number(norm), LearningRate: history.Number(rate), Results: others,
			SupervisedTokens: batch.Supervised(batches...), Skipped: t.Scaler != nil && (math.IsInf(norm, 0) || math.IsNaN(norm)),
		}
	}}
}

// step takes the step that follows the history, without recording it.
func (t *trainer) step() history.Step { return t.launch(len(t.Steps)).finish() }

func (t *trainer) rowsOf(step int) []data.Row {
	return t.plan.Step(t.hooks.DataStep(step, t.resumedAt, t.plan.StepsPerEpoch()))
}

func (t *trainer) dropoutOf(step int) random.Key {
	return random.Seed(t.job.Seed).Named("dropout").With(step)
}

// nextBatches are those of the step that follows the history.
func (t *trainer) nextBatches() []*batch.Batch {
	return t.Batches(t.rowsOf(len(t.Steps)), t.dropoutOf(len(t.Steps)))
}
