package attention

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// The ring functions, under axolotl's names.
const (
	AllGather = "varlen_llama3"
	RoundTrip = "batch_ring"
	Zigzag    = "batch_zigzag"
)

// Ring is Size consecutive ranks that share each of their rows.
type Ring struct {
	Function string
	Size     int
}

// Chunks is into how many equal pieces a row is cut.
func (r Ring) Chunks() int {
	if r.Function == Zigzag && r.Size > 1 {
		return 2 * r.Size
	}
	return r.Size
}

// Place says which member of the ring holds a row's token, and where in its share.
func (r Ring) Place(token, rowLength int) (member, offset int) {
	length := rowLength / r.Chunks()
	chunk := token / length
	if chunk < r.Size {
		return chunk, token % length
	}
	return r.Chunks() - 1 - chunk, length + token%length // the zigzag's way back
}

// Attend is the ring's Method.
func (r Ring) Attend(p Problem) *graph.Node {
	switch r.Function {
	case AllGather:
		return p.finish(p.attend(p.queries(), p.keys().apply(func(x *graph.Node) *graph.Node { return r.gather(p.Trace, x) })))
	case Zigzag:
		return r.zigzag(p)
	default:
		return r.roundTrip(p)
	}
}

// roundTrip passes keys and values all the way round.
func (r Ring) roundTrip(p Problem) *graph.Node {
	queries, keys := p.queries(), p.keys()
	result := p.attend(queries, keys)
	for range r.Size - 1 {
		keys = r.hop(p.Trace, keys)
		result = result.merge(p.attend(queries, keys))
	}
	return p.finish(result)
}

// zigzag gives each member an early and a late chunk, so that all have the same work in
// each round: two of the four pairs of chunks.
func (r Ring) zigzag(p Problem) *graph.Node {
	early, late := p.attendByHalves()
	earlyQueries, lateQueries := p.queries().halves()
	keys := p.keys()
	rank := graph.Iota(p.Graph, shapes.Make(dtypes.Int32, p.Query.Shape().Dim(0)), 0)
	member := graph.Rem(rank, graph.ConstAs(rank, r.Size))
	for round := 1; round < r.Size; round++ {
		keys = r.hop(p.Trace, keys)
		earlyKeys, lateKeys := keys.halves()
		// From a lower member both early chunks meet; from a higher one, both late chunks.
		fromLower := graph.GreaterOrEqual(member, graph.ConstAs(member, round))
		choose := func(x, y *graph.Node) *graph.Node { return graph.Where(fromLower, x, y) }
		second := p.attend(earlyQueries.zip(lateQueries, choose), earlyKeys.zip(lateKeys, choose))
		early = early.merge(second.onlyOn(fromLower))
		late = late.merge(p.attend(lateQueries, earlyKeys)).merge(second.onlyOn(graph.Not(fromLower)))
	}
	return p.finish(early, late)
}

// hop sends a block to the next member. The partitioner makes a collective-permute of it.
func (r Ring) hop(t *tracing.Trace, b block) block {
	roll := func(x *graph.Node, cut int) *graph.Node {
		rings := r.byRing(x)
		rolled := graph.Concatenate([]*graph.Node{
			graph.SliceAxis(rings, 1, graph.AxisRangeToEnd(cut)), graph.SliceAxis(rings, 1, graph.AxisRangeFromStart(cut)),
		}, 1)
		return t.Place(graph.ReshapeWithShape(rolled, x.Shape()), device.Sharded)
	}
	return b.apply(func(x *graph.Node) *graph.Node {
		return t.WithGradient(roll(x, r.Size-1), []*graph.Node{x},
			func(dy *graph.Node) []*graph.Node { return []*graph.Node{roll(dy, 1)} })
	})
}

// gather gives each member its ring's whole rows. The partitioner makes an all-gather of it.
func (r Ring) gather(t *tracing.Trace, x *graph.Node) *graph.Node {
	shares := graph.InsertAxes(graph.Transpose(r.byRing(x), 1, 2), 1) // [ring, 1, row, member, token, …]
	copies := slices.Clone(shares.Shape().Dimensions)
	copies[1] = r.Size
	whole := slices.Clone(x.Shape().Dimensions)
	whole[tokenAxis] *= r.Size
	return t.Place(graph.Reshape(graph.BroadcastToDims(shares, copies...), whole...), device.Sharded)
}

// byRing splits the axis of ranks into [ring, member].
func (r Ring) byRing(x *graph.Node) *graph.Node {
	return graph.Reshape(x, append([]int{-1, r.Size}, x.Shape().Dimensions[1:]...)...)
}
