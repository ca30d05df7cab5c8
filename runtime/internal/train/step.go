package train

import (
	"math"
	"slices"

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

// step trains on rows as the next step of the history, without recording it.
func (t *trainer) step(rows []data.Row) stepRecord {
	lossScale := 1.0
	if t.Scaler != nil {
		lossScale = t.Scaler.Scale
	}
	loss, supervised := t.accumulate(rows, keyed.Seed(t.job.Seed).Named("dropout").With(len(t.Steps)), lossScale)
	norm := t.gradientNorm() / lossScale
	updates := len(t.Steps) - t.Skipped
	rate := optim.LearningRate(t.job, updates, t.plan.TotalSteps())
	record := stepRecord{
		Loss: number(t.sum(loss) / float64(supervised)), GradNorm: number(norm), LearningRate: number(rate),
		SupervisedTokens: supervised, Skipped: t.Scaler != nil && (math.IsInf(norm, 0) || math.IsNaN(norm)),
	}
	if record.Skipped {
		t.clear(false)
	} else {
		t.update(optim.ScalarValues(t.job, updates+1, rate, optim.ClipFactor(norm, t.job.MaxGradNorm)/lossScale))
	}
	return record
}

// accumulate adds the gradient of the rows' mean loss, over all their supervised tokens, times lossScale.
func (e *engine) accumulate(rows []data.Row, dropout keyed.Key, lossScale float64) (losses []*device.Array, supervised int) {
	batches, supervised := e.batches(rows, dropout)
	scale := e.upload(tensor.Of([]float32{float32(lossScale / float64(supervised))}, 1), device.Replicated)
	defer e.Free(scale)
	for _, b := range batches {
		losses = append(losses, e.pass(b, scale)...)
	}
	return losses, supervised
}

// evaluate is the mean loss over all the rows' supervised tokens.
func (e *engine) evaluate(rows []data.Row, progress func(done int)) float64 {
	var total float64
	supervised, done := 0, 0
	for chunk := range slices.Chunk(rows, e.rows*e.dataRanks) {
		if b := e.deal(chunk, 0); b.supervised > 0 && e.Err() == nil {
			total += e.sum(e.pass(b, nil))
			supervised += b.supervised
		}
		done += len(chunk)
		progress(done)
	}
	return total / float64(supervised)
}
