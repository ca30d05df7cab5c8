// Package optim holds the update rules, learning-rate schedules and loss scaling.
package optim

import (
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/job"
)

// Slot is one tensor of a weight's optimiser state. All start as zeros.
type Slot struct {
	Name  string
	Shape shapes.Shape
}

// Rule updates one weight.
type Rule interface {
	Slots(weight shapes.Shape) []Slot
	// Step returns what to subtract from the weight for each unit of learning rate, and the new state.
	Step(gradient *graph.Node, state []*graph.Node, s Scalars) (direction *graph.Node, next []*graph.Node)
}

// RuleFor picks the rule of the named optimiser for a weight.
func RuleFor(optimizer string, weight shapes.Shape, embedding bool) (Rule, error) {
	switch optimizer {
	case "adamw":
		return adam{}, nil
	case "adamw_8bit":
		// As in bitsandbytes and the Trainer: these gain little, or lose much, in 8 bits.
		if weight.Size() < 4096 || embedding {
			return adam{}, nil
		}
		return adam8Bit{}, nil
	case "sgd":
		return sgd{}, nil
	case "sm3":
		return sm3{}, nil
	}
	return nil, fmt.Errorf("unknown optimizer %q", optimizer)
}

// Scalars are the numbers that change between steps or jobs. They are a program's
// input, so that jobs which differ only in them share it.
type Scalars struct{ Vector *graph.Node }

const (
	gradientScale = iota
	learningRate
	decayFactor
	beta1
	beta2
	oneMinusBeta1
	oneMinusBeta2
	correction1
	rootCorrection2
	epsilon
	scalarCount
)

// ScalarValues fills the vector for a job's update number n, counted from 1.
func ScalarValues(j *job.Job, n int, rate, scale float64) []float32 {
	values := [scalarCount]float64{
		gradientScale: scale, learningRate: rate, decayFactor: 1 - rate*j.WeightDecay,
		beta1: j.AdamBeta1, beta2: j.AdamBeta2, oneMinusBeta1: 1 - j.AdamBeta1, oneMinusBeta2: 1 - j.AdamBeta2,
		correction1:     1 - math.Pow(j.AdamBeta1, float64(n)),
		rootCorrection2: math.Sqrt(1 - math.Pow(j.AdamBeta2, float64(n))),
		epsilon:         j.AdamEpsilon,
	}
	vector := make([]float32, scalarCount)
	for i, value := range values {
		vector[i] = float32(value)
	}
	return vector
}

func (s Scalars) get(index int) *graph.Node {
	return graph.Reshape(graph.Slice(s.Vector, graph.AxisElem(index)))
}

// Update scales the gradient and moves an fp32 weight. Decay is decoupled under every rule.
func Update(rule Rule, weight, gradient *graph.Node, state []*graph.Node, decays bool, s Scalars) (*graph.Node, []*graph.Node) {
	direction, next := rule.Step(graph.Mul(gradient, s.get(gradientScale)), state, s)
	if decays {
		weight = graph.Mul(weight, s.get(decayFactor))
	}
	return graph.Sub(weight, graph.Mul(direction, s.get(learningRate))), next
}

// ClipFactor scales gradients of that norm down to limit, as PyTorch does. A limit of 0 is off.
func ClipFactor(norm, limit float64) float64 {
	if limit == 0 {
		return 1
	}
	return min(1, limit/(norm+1e-6))
}

type sgd struct{}

func (sgd) Slots(shapes.Shape) []Slot { return nil }

func (sgd) Step(gradient *graph.Node, _ []*graph.Node, _ Scalars) (*graph.Node, []*graph.Node) {
	return gradient, nil
}
