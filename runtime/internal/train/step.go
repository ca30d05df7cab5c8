package train

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/batch"
	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/keyed"
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// stepRecord is what one optimiser step measured.
type stepRecord struct {
	Loss             number `json:"loss"`
	GradNorm         number `json:"grad_norm"`
	LearningRate     number `json:"learning_rate"`
	SupervisedTokens int    `json:"supervised_tokens"`
	// Skipped steps overflowed in fp16. As in the Trainer, they advance neither the schedule nor Adam.
	Skipped bool `json:"skipped,omitempty"`
}

// evalRecord is one evaluation.
type evalRecord struct {
	Step int    `json:"step"`
	Loss number `json:"loss"`
}

// rowsOf gives the rows of a step, counted from 0.
func (t *trainer) rowsOf(step int) []data.Row {
	return t.plan.Step(t.seams.DataStep(step, t.resumedAt, t.plan.StepsPerEpoch()))
}

// batchesOf cuts rows up for a step.
func (t *trainer) batchesOf(step int, rows []data.Row) []*batch.Batch {
	return t.batches(rows, keyed.Seed(t.job.Seed).Named("dropout").With(step))
}

// nextBatches are those of the step that follows the history.
func (t *trainer) nextBatches() []*batch.Batch {
	return t.batchesOf(len(t.Steps), t.rowsOf(len(t.Steps)))
}

func (t *trainer) lossScale() float64 {
	if t.Scaler == nil {
		return 1
	}
	return t.Scaler.Scale
}

// launchedStep is a step that the device may still be working on.
type launchedStep struct {
	tokens int
	finish func() stepRecord // waits for it
}

// step takes the step that follows the history, without recording it.
func (t *trainer) step() stepRecord { return t.launch(len(t.Steps)).finish() }

// launch starts a step, counted from 0.
func (t *trainer) launch(step int) launchedStep {
	rows := t.rowsOf(step)
	batches := t.batchesOf(step, rows)
	loss := t.accumulate(batches, t.lossScale())
	updates := step - t.Skipped
	rate := optim.LearningRate(t.job, t.seams.ScheduleStep(updates, t.resumedAt), t.plan.TotalSteps())
	gradientNorm := t.update(optim.Step{Number: updates + 1, Rate: rate, LossScale: t.lossScale(), NormScale: t.seams.NormScale(1 / t.lossScale())}, t.job)
	return launchedStep{batch.CountTokens(rows...), func() stepRecord {
		mean, norm := loss(), gradientNorm() // in the order in which they are ready
		return stepRecord{
			Loss: number(t.seams.StepLoss(mean)), GradNorm: number(norm), LearningRate: number(rate),
			SupervisedTokens: batch.Supervised(batches...), Skipped: t.Scaler != nil && (math.IsInf(norm, 0) || math.IsNaN(norm)),
		}
	}}
}

// accumulate adds lossScale × the gradient of the mean loss over all the batches' targets. It
// does not wait for the device; the function that it returns does, to give that loss.
func (e *engine) accumulate(batches []*batch.Batch, lossScale float64) (loss func() float64) {
	if len(batches) == 0 { // no writer will run
		for _, b := range slices.Concat(e.groups...) {
			e.Zero(b.gradient.Array)
		}
	}
	weights, losses := make([]float64, len(batches)), make([][]*device.Array, len(batches))
	for i, b := range batches {
		weights[i] = e.seams.LossWeight(1/float64(batch.Supervised(batches...)), b, batches)
		scale := e.upload(tensor.Of([]float32{float32(lossScale * weights[i])}, 1), device.Replicated)
		losses[i] = e.pass(b, scale)
		e.Free(scale)
	}
	return func() (mean float64) {
		if len(batches) == 0 {
			return math.NaN()
		}
		for i, weight := range weights {
			mean += weight * e.sum(losses[i])
		}
		return mean
	}
}

// evaluate is the mean loss over all the rows' supervised tokens.
func (e *engine) evaluate(rows []data.Row, progress func(done int)) float64 {
	var total float64
	supervised, done := 0, 0
	for chunk := range slices.Chunk(rows, e.RowsAtOnce()) {
		for _, b := range e.batches(chunk, 0) {
			total += e.sum(e.pass(b, nil))
			supervised += batch.Supervised(b)
		}
		done += len(chunk)
		progress(done)
	}
	return e.seams.EvalLoss(total / float64(supervised))
}

// firstOf is the rows of the first micro-batch.
func (e *engine) firstOf(rows []data.Row) []data.Row { return rows[:min(len(rows), e.RowsAtOnce())] }
