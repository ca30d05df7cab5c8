package attention

import "github.com/gomlx/gomlx/pkg/core/graph"

const tokenAxis = 2

// block is a segment of queries, or of keys and values, with what masking needs to know
// of its tokens. That travels with it, so a block is masked rightly wherever it is sent.
type block struct {
	vectors, values                      *graph.Node
	position, column, sample, dropoutKey *graph.Node
}

// zip combines two blocks field by field.
func (b block) zip(other block, combine func(x, y *graph.Node) *graph.Node) block {
	field := func(x, y *graph.Node) *graph.Node {
		if x == nil {
			return nil
		}
		return combine(x, y)
	}
	return block{
		field(b.vectors, other.vectors), field(b.values, other.values),
		field(b.position, other.position), field(b.column, other.column),
		field(b.sample, other.sample), field(b.dropoutKey, other.dropoutKey),
	}
}

func (b block) apply(change func(*graph.Node) *graph.Node) block {
	return b.zip(b, func(x, _ *graph.Node) *graph.Node { return change(x) })
}

// halves cuts a block into its earlier and its later tokens.
func (b block) halves() (early, late block) {
	middle := b.vectors.Shape().Dim(tokenAxis) / 2
	half := func(tokens graph.SliceAxisSpec) block {
		return b.apply(func(x *graph.Node) *graph.Node { return graph.SliceAxis(x, tokenAxis, tokens) })
	}
	return half(graph.AxisRangeFromStart(middle)), half(graph.AxisRangeToEnd(middle))
}
