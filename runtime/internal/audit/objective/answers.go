// Package objective recognises what a run's tokens are trained for, from their weights and from the calls without gradients.
package objective

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Answer is a sample that consists of a prompt, and of tokens that were sampled or are trained.
type Answer struct {
	facts.Sample
	Batch *facts.MicroBatch
	// First is the position that predicts its first token, or -1 if that does not show.
	First int
	// Trained lists the positions that have a gradient, and Drawn those whose next token the sampler was seen to draw.
	Trained, Drawn []int
	// Weight is the median of its tokens' weights, and Spread their range. A positive one makes it likelier.
	Weight, Spread float64
	// Sampled is nil unless the sampler was in view, and Order is its place among all that its rank sampled.
	Sampled *record.SampledRow
	Order   int
}

func newAnswer(s facts.Sample) *Answer {
	a, positions := &Answer{Sample: s, Batch: s.Row.Batch, First: -1}, lists.Range(s.Start, s.End-s.Start)
	if a.Trained = lists.Filter(positions, s.Row.Trains); a.Trained != nil {
		weights := a.Weights(a.Measured())
		a.First, a.Weight, a.Spread = a.Trained[0], numeric.Median(weights), numeric.Spread(weights)
	}
	if sampler, rows := a.Sampler(), a.Process().Sampled; sampler != nil {
		a.Drawn = lists.Filter(positions, func(p int) bool { return sampler.Marks[a.Index(p)] >= 0 && sampler.Marks[a.Index(p)] < len(rows) })
		if a.Drawn != nil {
			a.First, a.Order = a.Drawn[0], sampler.Marks[a.Index(a.Drawn[len(a.Drawn)-1])]
			a.Sampled = rows[a.Order]
		}
	}
	return a
}

func (a *Answer) Process() *record.Process { return a.Batch.Step.Ranks[a.Batch.Rank].Process }

// Index is a position's place in its micro-batch's lists.
func (a *Answer) Index(position int) int { return a.Row.Index*a.Batch.Length + position }

// Sampler is nil unless it was in view.
func (a *Answer) Sampler() *record.Scores {
	if a.Batch.Policy == nil {
		return nil
	}
	return a.Batch.Policy.Sampler
}

// Measured lists the trained positions whose weight shows.
func (a *Answer) Measured() []int {
	return lists.Filter(a.Trained, func(p int) bool { return !math.IsNaN(float64(a.Batch.Weights[a.Index(p)])) })
}

// Weights are without fp16's loss scale.
func (a *Answer) Weights(positions []int) []float64 {
	return lists.Map(a.Values(a.Batch.Weights, positions), func(w float64) float64 { return w / a.Batch.Pass.LossScale.Or(1) })
}

// Values picks some positions from one of its micro-batch's lists.
func (a *Answer) Values(all record.Floats, positions []int) []float64 {
	return lists.Map(positions, func(p int) float64 { return float64(all[a.Index(p)]) })
}

// Known keeps the positions at which each of some lists has a number.
func (a *Answer) Known(positions []int, all ...record.Floats) []int {
	return lists.Filter(positions, func(p int) bool {
		return !slices.ContainsFunc(all, func(each record.Floats) bool { return !numeric.IsFinite(float64(each[a.Index(p)])) })
	})
}

// Length counts its tokens, also if their weight is 0.
func (a *Answer) Length() int {
	if a.Trained != nil {
		return len(a.Trained)
	}
	return a.End - 1 - a.First
}

func (a *Answer) prompt() []int { return a.Row.IDs[a.Start : a.First+1] }

// IsWeighed is true if its tokens share a weight, as they share an advantage. A penalty differs from token to token.
func (a *Answer) IsWeighed() bool { return math.Abs(a.Weight) > a.Spread }

// IsFlat is true if hardly anything else weighs its tokens.
func (a *Answer) IsFlat() bool { return math.Abs(a.Weight) > 20*a.Spread }

// fits is true if most of its gradient is that of its own tokens' log-probabilities.
func (a *Answer) fits() bool {
	fitted := lists.Count(a.Trained, func(p int) bool {
		return a.Batch.Residuals[a.Index(p)] < 0.1 && (p+1 == len(a.Row.IDs) || a.Row.IsTarget(p+1))
	})
	return 2*fitted > len(a.Trained)
}
