package objective

import (
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
)

// NextToken is the mean cross entropy of the supervised tokens.
type NextToken struct{}

// Units counts the targets.
func (NextToken) Units(b *batch.Batch) int { return batch.Supervised(b) }

// Sums adds up in float64.
func (NextToken) Sums(_ *batch.Batch, logProbs engine.LogProbs) Results {
	total := 0.0
	for _, ofRank := range logProbs {
		for _, logProb := range ofRank {
			total -= float64(logProb)
		}
	}
	return Results{Loss: total}
}

// Slopes are all 1.
func (NextToken) Slopes(*batch.Batch, func() engine.LogProbs) func(batch.Target) float64 {
	return func(batch.Target) float64 { return 1 }
}

// Needs leaves the head's forward and backward passes in one program.
func (NextToken) Needs() Needs { return Needs{Dropout: true} }
