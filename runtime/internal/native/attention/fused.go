package attention

import (
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Fused is cuDNN's flash attention. It knows no pattern, cap, bias or dropout.
type Fused struct {
	// Bounds is nil for rows of one sample. For packs it lists where each segment of
	// tokens starts, counted over all rows, and is filled up with the number of tokens.
	Bounds *graph.Node
	// Span is the most tokens in a segment, and divides the length of a row. cuDNN sizes
	// its scratch space by Span × the number of segments, so both should be tight.
	Span int
}

// Attend is the kernel's Method.
func (f Fused) Attend(p Problem) *graph.Node {
	refuse("fused", "a part of a row", p.Split)
	refuse("fused", "a pattern, a cap, a bias or dropout", p.Pattern != Pattern{} || p.Cap > 0 || p.Bias != nil || p.Dropout > 0)
	call := cudnnCall{Trace: p.Trace, scale: p.Scale, segments: 1}
	length := p.Query.Shape().Dim(tokenAxis)
	if f.Bounds != nil {
		length = f.Span
	}
	flatten := func(x *graph.Node) *graph.Node {
		return graph.Reshape(x, -1, length, x.Shape().Dim(3), x.Shape().Dim(4))
	}
	inputs := []*graph.Node{flatten(p.Query), flatten(p.Key), flatten(p.Value)}
	query, key := inputs[0].Shape(), inputs[1].Shape()
	call.query = query
	var ragged []*graph.Node
	if f.Bounds != nil {
		call.segments = (f.Bounds.Shape().Size() - 1) / query.Dim(0)
		ragged = f.raggedOperands(query, key, call.segments)
	}

	statistics := shapes.Make(dtypes.Float32, query.Dim(0)*call.segments, query.Dim(2), length)
	forward := call.run("__cudnn$fmhaSoftmax", forwardProducts, slices.Concat(inputs, ragged), query, statistics)
	output, logTotals := p.Keep(forward[0]), p.Keep(forward[1])
	output = p.WithGradient(output, inputs, func(dy *graph.Node) []*graph.Node {
		operands := slices.Concat(inputs, []*graph.Node{logTotals, dy, output}, ragged)
		return call.run("__cudnn$fmhaSoftmaxBackward", backwardProducts, operands, query, key, key)
	})
	return graph.ReshapeWithShape(output, p.Query.Shape())
}

// raggedOperands are the segments' lengths, for queries and keys, then their offsets in elements.
func (f Fused) raggedOperands(query, key shapes.Shape, segments int) []*graph.Node {
	rows, count := query.Dim(0), f.Bounds.Shape().Size()-1
	lengths := graph.Sub(graph.Slice(f.Bounds, graph.AxisRangeToEnd(1)), graph.Slice(f.Bounds, graph.AxisRangeFromStart(count)))
	lengths = graph.Reshape(lengths, rows, segments)
	// XLA wants segments + 1 offsets to a row, though cuDNN reads them as one list.
	starts := graph.Pad(f.Bounds, graph.ConstAs(f.Bounds, rows*f.Span), graph.PadAxis{End: rows - 1})
	offsets := func(of shapes.Shape) *graph.Node {
		return graph.Reshape(graph.MulScalar(starts, of.Dim(2)*of.Dim(3)), rows, segments+1)
	}
	return []*graph.Node{lengths, lengths, offsets(query), offsets(key)}
}

// FusedObstacle says why a card of that generation cannot run the kernel, or is empty.
func FusedObstacle(generation, headSize int, packed bool) string {
	const ampere, hopper = 8, 9
	largestHead := 128
	if generation >= hopper {
		largestHead = 256
	}
	switch {
	case generation < ampere:
		return "it needs an Ampere or later GPU"
	case packed && generation < hopper:
		return "for packed rows it needs a Hopper or later GPU"
	case headSize%8 != 0 || headSize > largestHead:
		return fmt.Sprintf("it needs a head size that is a multiple of 8 up to %d, not %d", largestHead, headSize)
	}
	return ""
}
