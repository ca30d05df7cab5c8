// Package optim holds the update rules, learning-rate schedules and loss scaling.
package optim

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Slot is one tensor of a weight's optimiser state. All start as zeros.
type Slot struct {
	Name  string
	Shape shapes.Shape
}

// Rule updates one weight.
type Rule interface {
	// Elementwise rules treat each element apart, so they can update several weights laid end to end.
	Elementwise() bool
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

// Update unscales and clips the gradient, and moves an fp32 weight. Decay is decoupled under every
// rule. It applies to that many leading elements: of a weight that is not flat, to all or none.
func Update(rule Rule, weight, gradient *graph.Node, state []*graph.Node, decaying int, s Scalars) (*graph.Node, []*graph.Node) {
	direction, next := rule.Step(graph.Mul(gradient, s.gradientFactor()), state, s)
	switch decayed := graph.Mul(weight, s.get(decayFactor)); {
	case decaying == weight.Shape().Size():
		weight = decayed
	case decaying > 0:
		index := graph.Iota(weight.Graph(), shapes.Make(dtypes.Int32, weight.Shape().Size()), 0)
		weight = graph.Where(graph.LessThan(index, graph.ConstAs(index, decaying)), decayed, weight)
	}
	return graph.Sub(weight, graph.Mul(direction, s.get(learningRate))), next
}

type sgd struct{}

func (sgd) Elementwise() bool { return true }

func (sgd) Slots(shapes.Shape) []Slot { return nil }

func (sgd) Step(gradient *graph.Node, _ []*graph.Node, _ Scalars) (*graph.Node, []*graph.Node) {
	return gradient, nil
}
