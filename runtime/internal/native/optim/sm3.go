package optim

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// sm3 bounds Adagrad's sums of squares with one vector for each axis of a weight.
// Weights are vectors or matrices.
type sm3 struct{}

func (sm3) Elementwise() bool { return false }

func (sm3) Slots(weight shapes.Shape) (slots []Slot) {
	for axis, length := range weight.Dimensions {
		slots = append(slots, Slot{fmt.Sprint("accumulator_", axis), shapes.Make(dtypes.Float32, length)})
	}
	return slots
}

func (sm3) Step(gradient *graph.Node, state []*graph.Node, _ Scalars) (*graph.Node, []*graph.Node) {
	bound := state[0]
	if gradient.Rank() == 2 {
		bound = graph.Min(graph.InsertAxes(state[0], 1), graph.InsertAxes(state[1], 0))
	}
	squares := graph.Add(bound, graph.Square(gradient))
	next := []*graph.Node{squares}
	if gradient.Rank() == 2 {
		next = []*graph.Node{graph.ReduceMax(squares, 1), graph.ReduceMax(squares, 0)}
	}
	return graph.Div(gradient, graph.Sqrt(graph.AddScalar(squares, 1e-30))), next
}
