// Package objective turns log-probabilities into a loss, and into the weight of each target in its gradient.
package objective

import (
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
)

// Objective is a loss that is a mean over units, such as tokens or pairs.
type Objective interface {
	Units(b *batch.Batch) int
	// Sums adds the loss, and any other result, up over a batch's units.
	Sums(b *batch.Batch, logProbs engine.LogProbs) Results
	// Slopes gives the slope of that loss in each target's negative log-probability.
	// It calls logProbs only if it must, since that waits for the device.
	Slopes(b *batch.Batch, logProbs func() engine.LogProbs) func(batch.Target) float64
	Needs() Needs
}

// Needs is what an objective asks of a pass.
type Needs struct{ LogProbs, Dropout bool }

// Results holds numbers by their names in the language.
type Results map[string]float64

// Loss is the result that every objective has.
const Loss = "loss"

func (r Results) add(share float64, sums Results) {
	for name, sum := range sums {
		r[name] += share * sum
	}
}
