package objective

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// Mean is an objective's mean over all the units of a step, however they are split into micro-batches and ranks.
// A model's balancing loss is added to it, and is of the whole step too.
type Mean struct {
	Objective
	Hooks *fault.Hooks
}

// Waits reports whether a pass must wait for the device between going forward and going backward.
func (m Mean) Waits(e *engine.Engine) bool {
	_, _, balances := e.Model.Balancing()
	return m.Needs().LogProbs || balances
}

// Accumulate adds lossScale × the gradient of the mean. The function that it returns waits for the device, and gives the results.
func (m Mean) Accumulate(e *engine.Engine, step []*batch.Batch, lossScale float64) func() Results {
	if len(step) == 0 {
		e.ZeroGradients()
		return func() Results { return Results{Loss: math.NaN()} }
	}
	units := 0
	for _, b := range step {
		units += m.Units(b)
	}
	coefficient, perToken, balances := e.Model.Balancing()
	var routing routed
	if balances && len(step) > 1 { // the first micro-batch's gradient depends on where the last one's tokens go
		for _, b := range step {
			pass := e.Forward(b, engine.Mode{Dropout: m.Needs().Dropout})
			routing.add(pass)
			pass.Release()
		}
	}

	results, shares, logProbs := Results{}, make([]float64, len(step)), make([]engine.Pending, len(step))
	for i, b := range step {
		shares[i] = m.Hooks.LossWeight(1/float64(units), b, step)
		if !m.Waits(e) {
			weigh(b, lossScale*shares[i], m.Slopes(b, nil))
			logProbs[i] = e.Train(b, m.Needs().Dropout)
			continue
		}
		pass := e.Forward(b, engine.Mode{Dropout: m.Needs().Dropout, Backward: true})
		weigh(b, lossScale*shares[i], m.Slopes(b, pass.LogProbs))
		outputSlopes := map[string][]float32{}
		if balances {
			if len(step) == 1 {
				routing.add(pass)
			}
			loss, slopes := routing.balancingLoss(perToken)
			results[job.BalancingLoss], results[Loss] = loss, coefficient*loss
			for _, slope := range slopes {
				outputSlopes[model.ExpertProbability] = append(outputSlopes[model.ExpertProbability], float32(m.Hooks.BalancingSlope(lossScale*coefficient*slope)))
			}
		}
		logProbs[i] = pass.Backward(outputSlopes)
		pass.Release()
	}
	return func() Results {
		for i, b := range step {
			results.add(shares[i], m.Sums(b, logProbs[i]()))
		}
		return results
	}
}

func weigh(b *batch.Batch, share float64, slope func(batch.Target) float64) {
	for _, targets := range b.Targets {
		for i, target := range targets {
			targets[i].Weight = float32(share * slope(target))
		}
	}
}

// Evaluate gives the mean loss over all the rows' units, without a balancing loss.
func (m Mean) Evaluate(e *engine.Engine, rows []data.Row, progress func(done int)) float64 {
	total, units, done := 0.0, 0, 0
	for chunk := range slices.Chunk(rows, e.RowsAtOnce()) {
		for _, b := range e.Batches(chunk, 0) {
			total, units = total+m.Sums(b, e.Score(b))[Loss], units+m.Units(b)
		}
		done += len(chunk)
		progress(done)
	}
	return m.Hooks.EvalLoss(total / float64(units))
}
