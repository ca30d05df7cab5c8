package engine

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// stateArray is an array of training state. If it is sharded, rows of zeros make the ranks divide its first axis.
type stateArray struct {
	*device.Array
	shape shapes.Shape // without those rows
	// rounded, unless it is nil, holds the same values in the precision of products: see roundWeights.
	rounded *device.Array
}

func declareState(s *device.Session, shape shapes.Shape, sharded bool) *stateArray {
	if !sharded {
		return &stateArray{Array: s.Declare(shape, device.Replicated), shape: shape}
	}
	padded := shape.Clone()
	padded.Dimensions[0] += (s.Ranks - shape.Dim(0)%s.Ranks) % s.Ranks
	return &stateArray{Array: s.Declare(padded, device.Sharded), shape: shape}
}

// write replaces the contents, and drops the rounded copy of the old ones.
func (h *stateArray) write(s *device.Session, data []byte) {
	if s.Write(h.Array, data); h.rounded != nil {
		s.Free(h.rounded)
		h.rounded = nil
	}
}

func (h *stateArray) padding() int { return h.Shape.Dim(0) - h.shape.Dim(0) }

func (h *stateArray) unpad(x *graph.Node) *graph.Node {
	if h.padding() == 0 {
		return x
	}
	return graph.SliceAxis(x, 0, graph.AxisRangeFromStart(h.shape.Dim(0)))
}

func (h *stateArray) pad(x *graph.Node) *graph.Node {
	if h.padding() == 0 {
		return x
	}
	axes := make([]graph.PadAxis, x.Rank())
	axes[0].End = h.padding()
	return graph.Pad(x, graph.ScalarZero(x.Graph(), x.DType()), axes...)
}

func arrays(list []*stateArray) []*device.Array {
	return lists.Map(list, func(h *stateArray) *device.Array { return h.Array })
}

// gather makes each array whole on every rank, without its padding.
func gather(t *tracing.Trace, list []*stateArray, nodes []*graph.Node) map[*stateArray]*graph.Node {
	gathered := map[*stateArray]*graph.Node{}
	for i, h := range list {
		gathered[h] = h.unpad(t.Place(nodes[i], device.Replicated))
	}
	return gathered
}

// view is a tensor in a state array: all of it, or a part of a flat one.
type view struct {
	in    *stateArray
	start int // in elements
	shape shapes.Shape
}

func (h *stateArray) whole() view { return view{h, 0, h.shape} }

func (p view) isWhole() bool { return p.shape.Size() == p.in.shape.Size() }

// within finds the view in its array's bytes.
func (p view) within(data []byte) []byte {
	return data[p.start*p.shape.DType.Size():][:p.shape.Memory()]
}

// of finds the view in its unpadded array.
func (p view) of(array *graph.Node) *graph.Node {
	if p.isWhole() {
		return array
	}
	return graph.Reshape(graph.Slice(array, graph.AxisRange(p.start, p.start+p.shape.Size())), p.shape.Dimensions...)
}

func (p view) read(s *device.Session) tensor.Tensor {
	if p.isWhole() {
		return tensor.Tensor{Shape: p.shape, Data: p.within(s.Read(p.in.Array))}
	}
	return tensor.Tensor{Shape: p.shape, Data: slices.Clone(p.within(s.Peek(p.in.Array)))}
}

// write leaves the rest of the array as it is.
func (p view) write(s *device.Session, data []byte) {
	all := s.Read(p.in.Array)
	copy(p.within(all), data)
	p.in.write(s, all)
}

// loader writes arrays anew, view by view. Each goes to the device once, when it is complete.
type loader struct {
	*device.Session
	drafts map[*stateArray]*draft
}

type draft struct {
	data    []byte
	missing int // elements
}

func newLoader(s *device.Session) loader { return loader{s, map[*stateArray]*draft{}} }

func (f loader) fill(p view, data []byte) {
	if p.isWhole() && p.in.padding() == 0 {
		p.in.write(f.Session, data)
		return
	}
	d := f.drafts[p.in]
	if d == nil {
		d = &draft{make([]byte, p.in.Shape.Memory()), p.in.shape.Size()}
		f.drafts[p.in] = d
	}
	copy(p.within(d.data), data)
	if d.missing -= p.shape.Size(); d.missing == 0 {
		p.in.write(f.Session, d.data)
		delete(f.drafts, p.in)
	}
}
