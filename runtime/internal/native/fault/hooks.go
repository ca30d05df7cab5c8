// Package fault injects known training bugs. The trainer passes a few values through
// Hooks, which hand them back unchanged unless a fault, one to a file, has taken one over.
package fault

import (
	"sync/atomic"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
)

// Hooks are each given the correct value, and return the one to use.
type Hooks struct {
	Relabel func(s data.Sample, truncated bool) data.Sample
	Batch   func(b *batch.Batch) // changes it in place
	// LossWeight is what each of a micro-batch's targets counts for in its step.
	LossWeight   func(weight float64, b *batch.Batch, step []*batch.Batch) float64
	HeadGradient func(gradient *graph.Node) *graph.Node

	// NormScale is what the norm of the accumulated gradients is multiplied by.
	NormScale, StepLoss, EvalLoss, BalancingSlope func(float64) float64

	// These give DPO's reference policy, and an answer's log-probability under it.
	ReferenceWeights func(m *model.Model) model.Values
	ReferenceLogProb func(reference, policy float64) float64

	// DataStep and ScheduleStep say which step's rows and rate to take. resumedAt is 0 in a fresh run.
	DataStep     func(step, resumedAt, stepsPerEpoch int) int
	ScheduleStep func(step, resumedAt int) int
	Exported     func(m *model.Model, values model.Values) model.Values

	acted atomic.Bool
}

func unchangedHooks() *Hooks {
	return &Hooks{
		Relabel:      func(s data.Sample, _ bool) data.Sample { return s },
		Batch:        func(*batch.Batch) {},
		LossWeight:   func(weight float64, _ *batch.Batch, _ []*batch.Batch) float64 { return weight },
		HeadGradient: same[*graph.Node], NormScale: same[float64], StepLoss: same[float64], EvalLoss: same[float64],
		BalancingSlope:   same[float64],
		ReferenceWeights: func(m *model.Model) model.Values { return m.Initial },
		ReferenceLogProb: func(reference, _ float64) float64 { return reference },
		DataStep:         func(step, _, _ int) int { return step },
		ScheduleStep:     func(step, _ int) int { return step },
		Exported:         func(_ *model.Model, values model.Values) model.Values { return values },
	}
}

func same[T any](value T) T { return value }

// Acted reports whether a fault has changed any value.
func (s *Hooks) Acted() bool { return s.acted.Load() }

// swap returns the wrong value, and notes it if that is a change.
func swap[T comparable](s *Hooks, correct, wrong T) T {
	if wrong != correct {
		s.acted.Store(true)
	}
	return wrong
}

// editTokens makes the Batch hook change each token that is not padding.
func (s *Hooks) editTokens(edit func(batch.Token) batch.Token) {
	s.Batch = func(b *batch.Batch) {
		for _, tokens := range b.Tokens {
			for i, token := range tokens {
				if token.Sample > 0 {
					tokens[i] = swap(s, token, edit(token))
				}
			}
		}
	}
}

// editLabels returns a sample with the label that edit gives each position.
func (s *Hooks) editLabels(sample data.Sample, edit func(position int) int32) data.Sample {
	labels := make([]int32, len(sample.Labels))
	for i, label := range sample.Labels {
		labels[i] = swap(s, label, edit(i))
	}
	sample.Labels = labels
	return sample
}
