package optim

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/quant"
)

type adam struct{}

func (adam) Elementwise() bool { return true }

func (adam) Slots(weight shapes.Shape) []Slot {
	moment := shapes.Make(dtypes.Float32, weight.Dimensions...)
	return []Slot{{"exp_avg", moment}, {"exp_avg_sq", moment}}
}

func (adam) Step(gradient *graph.Node, state []*graph.Node, s Scalars) (*graph.Node, []*graph.Node) {
	mean := graph.Add(graph.Mul(state[0], s.get(beta1)), graph.Mul(gradient, s.get(oneMinusBeta1)))
	square := graph.Add(graph.Mul(state[1], s.get(beta2)), graph.Mul(graph.Square(gradient), s.get(oneMinusBeta2)))
	spread := graph.Add(graph.Div(graph.Sqrt(square), s.get(rootCorrection2)), s.get(epsilon))
	return graph.Div(graph.Div(mean, s.get(correction1)), spread), []*graph.Node{mean, square}
}

// adam8Bit keeps Adam's moments as 8-bit codes. The step itself uses them unrounded.
type adam8Bit struct{}

var momentCodebooks = []quant.Codebook{quant.Signed, quant.Unsigned}

func (adam8Bit) Elementwise() bool { return false }

func (adam8Bit) Slots(weight shapes.Shape) (slots []Slot) {
	blocks := quant.Blocks(weight.Size(), quant.DynamicBlock)
	for _, moment := range (adam{}).Slots(weight) {
		slots = append(slots,
			Slot{moment.Name + "_codes", shapes.Make(dtypes.Uint8, blocks, quant.DynamicBlock)},
			Slot{moment.Name + "_scales", shapes.Make(dtypes.Float32, blocks, 1)})
	}
	return slots
}

func (adam8Bit) Step(gradient *graph.Node, state []*graph.Node, s Scalars) (*graph.Node, []*graph.Node) {
	var moments, next []*graph.Node
	for i, codebook := range momentCodebooks {
		moments = append(moments, codebook.Decode(state[2*i], state[2*i+1]))
	}
	direction, moments := adam{}.Step(quant.ToBlocks(gradient, quant.DynamicBlock), moments, s)
	for i, codebook := range momentCodebooks {
		codes, scales := codebook.Encode(moments[i])
		next = append(next, codes, scales)
	}
	return quant.FromBlocks(direction, gradient.Shape().Dimensions...), next
}
