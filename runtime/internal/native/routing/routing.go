// Package routing sends tokens to experts with fixed shapes, and drops none.
//
// Each expert's tokens are padded to whole blocks, and each block takes one expert's weights. So the
// work is that of the chosen experts, and at most one more block for each expert.
package routing

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// Past these, a longer block makes no better use of its weights.
const longestCPUBlock, longestCardBlock = 128, 2048

// Plan says where a rank's tokens go. A choice is one of a token's experts, and a slot is a place in a block.
type Plan struct {
	// Experts is each block's: [rank, block].
	Experts *graph.Node
	// Counts is how many tokens each expert takes: [rank, expert], in fp32.
	Counts *graph.Node

	trace   *tracing.Trace
	choices *graph.Node // [rank, token, choice, expert], 1 for the chosen expert
	// Each is -1 where there is none: for padding, and for an empty slot.
	slotOfChoice, choiceOfSlot *graph.Node
}

// New chooses each token's experts by their logits [rank, token, expert]. present [rank, token, 1] is 0 for padding.
func New(t *tracing.Trace, logits, present *graph.Node, perToken int) *Plan {
	ranks, tokens, experts := logits.Shape().Dim(0), logits.Shape().Dim(1), logits.Shape().Dim(2)
	p := &Plan{trace: t, choices: highest(logits, perToken)}
	taken := graph.Mul(graph.ReduceSum(p.choices, 2), present)
	p.Counts = graph.ReduceSum(taken, 1)

	size := blockSize(tokens*perToken/experts, t.OnCard)
	blocks := min(tokens*perToken, (tokens*perToken+experts*(size-1))/size)
	blocksOfExpert := graph.Div(graph.AddScalar(whole(p.Counts), size-1), graph.ConstAs(whole(p.Counts), size))
	ends := runningSum(blocksOfExpert)
	block := graph.Iota(t.Graph, shapes.Make(dtypes.Int32, 1, blocks, 1), 1)
	p.Experts = graph.MinScalar(graph.ReduceSum(whole(graph.LessOrEqual(graph.InsertAxes(ends, 1), block)), 2), experts-1)

	// Counted from 1, so that 0 can stand for none.
	slots := graph.Mul(graph.Add(graph.InsertAxes(graph.MulScalar(graph.Sub(ends, blocksOfExpert), size), 1), runningSum(whole(taken))), whole(taken))
	slots = graph.Reshape(graph.ReduceSum(graph.Mul(whole(p.choices), graph.InsertAxes(slots, 2)), 3), ranks, -1)
	choices := graph.Scatter(withRank(slots), graph.OnePlus(graph.Iota(t.Graph, slots.Shape(), 1)), shapes.Make(dtypes.Int32, ranks, 1+blocks*size), false, false)
	p.slotOfChoice, p.choiceOfSlot = graph.MinusOne(slots), graph.MinusOne(graph.SliceAxis(choices, 1, graph.AxisRangeToEnd(1)))
	return p
}

// blockSize is about an expert's mean share of the tokens, which at most doubles the work.
func blockSize(meanTokens int, onCard bool) int {
	longest := longestCPUBlock
	if onCard {
		longest = longestCardBlock
	}
	if meanTokens > 16 {
		meanTokens -= meanTokens % 16
	}
	return max(1, min(meanTokens, longest))
}

// highest marks the k highest of each token's values, in order. Of equal ones, the first wins.
func highest(values *graph.Node, k int) *graph.Node {
	index := graph.Iota(values.Graph(), shapes.Make(dtypes.Int32, values.Shape().Dimensions...), -1)
	var marks []*graph.Node
	for range k {
		isHighest := graph.Equal(values, graph.ReduceAndKeep(values, graph.ReduceMax, -1))
		first := graph.ReduceAndKeep(graph.Where(isHighest, index, graph.ConstAs(index, values.Shape().Dim(-1))), graph.ReduceMin, -1)
		chosen := graph.Equal(index, first)
		marks = append(marks, graph.ConvertDType(chosen, dtypes.Float32))
		values = graph.Where(chosen, graph.Infinity(values.Graph(), dtypes.Float32, -1), values)
	}
	return graph.StopGradient(graph.Stack(marks, 2))
}

// runningSum adds up along the second axis, each element included, in a logarithmic number of steps.
func runningSum(x *graph.Node) *graph.Node {
	length := x.Shape().Dim(1)
	for shift := 1; shift < length; shift *= 2 {
		earlier := graph.SliceAxis(x, 1, graph.AxisRangeFromStart(length-shift))
		x = graph.Add(x, graph.Pad(earlier, graph.ScalarZero(x.Graph(), x.DType()), graph.PadAxis{}, graph.PadAxis{Start: shift}))
	}
	return x
}

func whole(x *graph.Node) *graph.Node { return graph.ConvertDType(graph.StopGradient(x), dtypes.Int32) }

// withRank turns indices [rank, n] into pairs that keep to their own rank.
func withRank(indices *graph.Node) *graph.Node {
	return graph.Stack([]*graph.Node{graph.Iota(indices.Graph(), indices.Shape(), 0), indices}, -1)
}

// OfChosen picks from values [rank, token, expert] those of each token's choices: [rank, token, choice].
func (p *Plan) OfChosen(values *graph.Node) *graph.Node {
	return graph.ReduceSum(graph.Mul(p.choices, graph.InsertAxes(values, 2)), 3)
}

// Spread copies x [rank, token, feature] to the slots of its choices: [rank, block, slot, feature].
func (p *Plan) Spread(x *graph.Node) *graph.Node {
	ranks, features := x.Shape().Dim(0), x.Shape().Dim(2)
	byChoice := graph.BroadcastToDims(graph.InsertAxes(x, 2), ranks, x.Shape().Dim(1), p.choices.Shape().Dim(2), features)
	return graph.Reshape(p.move(graph.Reshape(byChoice, ranks, -1, features), p.choiceOfSlot, p.slotOfChoice), ranks, p.Experts.Shape().Dim(1), -1, features)
}

// Collect brings y [rank, block, slot, feature] back to each choice: [rank, token, choice, feature].
func (p *Plan) Collect(y *graph.Node) *graph.Node {
	ranks, features := y.Shape().Dim(0), y.Shape().Dim(3)
	return graph.Reshape(p.move(graph.Reshape(y, ranks, -1, features), p.slotOfChoice, p.choiceOfSlot), ranks, -1, p.choices.Shape().Dim(2), features)
}

// move takes rows of x [rank, row, feature]. No row is taken twice, so the gradient is the move back, and needs no scatter.
func (p *Plan) move(x, from, back *graph.Node) *graph.Node {
	take := func(x, indices *graph.Node) *graph.Node {
		rows := graph.Gather(x, withRank(graph.MaxScalar(indices, 0)))
		return p.trace.Place(graph.Where(graph.IsNonNegative(indices), rows, graph.ZerosLike(rows)), tracing.Sharded)
	}
	return p.trace.WithGradient(take(x, from), []*graph.Node{x}, func(dy *graph.Node) []*graph.Node { return []*graph.Node{take(dy, back)} })
}
