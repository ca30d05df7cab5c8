package train

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/quant"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// parameter is a weight with its state on the device.
type parameter struct {
	*model.Weight
	value []held // the weight itself, or its NF4 parts

	// These are set only if it is being trained.
	rule     optim.Rule
	gradient held
	slots    []held
}

// state lists the value, then the gradient and the slots if there are any.
func (p *parameter) state() []held {
	if p.rule == nil {
		return p.value
	}
	return slices.Concat(p.value, []held{p.gradient}, p.slots)
}

// encode gives the data for each part of the value.
func (p *parameter) encode(value tensor.Tensor) [][]byte {
	if !p.NF4 {
		return [][]byte{value.Data}
	}
	if p.Transposed {
		value = value.Transposed()
	}
	return quant.EncodeNF4(value.Floats())
}

// decode makes the whole fp32 weight, on every rank, from the parts of its value.
func (p *parameter) decode(t *device.Trace, stored []*graph.Node) *graph.Node {
	parts := make([]*graph.Node, len(stored))
	for i, h := range p.value {
		parts[i] = h.unpad(t.Place(stored[i], device.Replicated))
	}
	switch {
	case !p.NF4:
		return graph.ConvertDType(parts[0], dtypes.Float32)
	case p.Transposed:
		return graph.Transpose(quant.DecodeNF4(parts, p.Shape.Dim(1), p.Shape.Dim(0)), 0, 1)
	default:
		return quant.DecodeNF4(parts, p.Shape.Dimensions...)
	}
}

// held is a tensor on the device. If it is sharded, rows of zeros make the ranks divide its first axis.
type held struct {
	*device.Array
	shape shapes.Shape // without those rows
}

func declareHeld(s *device.Session, shape shapes.Shape, sharded bool) held {
	if !sharded {
		return held{s.Declare(shape, device.Replicated), shape}
	}
	padded := shape.Clone()
	padded.Dimensions[0] = roundUp(shape.Dim(0), s.Ranks)
	return held{s.Declare(padded, device.Sharded), shape}
}

func (h held) padding() int { return h.Shape.Dim(0) - h.shape.Dim(0) }

func (h held) write(s *device.Session, data []byte) {
	if h.padding() > 0 {
		data = slices.Concat(data, make([]byte, h.Shape.Memory()-h.shape.Memory()))
	}
	s.Write(h.Array, data)
}

func (h held) read(s *device.Session) tensor.Tensor {
	return tensor.Tensor{Shape: h.shape, Data: s.Read(h.Array)[:h.shape.Memory()]}
}

func (h held) unpad(x *graph.Node) *graph.Node {
	if h.padding() == 0 {
		return x
	}
	return graph.SliceAxis(x, 0, graph.AxisRangeFromStart(h.shape.Dim(0)))
}

func (h held) pad(x *graph.Node) *graph.Node {
	if h.padding() == 0 {
		return x
	}
	axes := make([]graph.PadAxis, x.Rank())
	axes[0].End = h.padding()
	return graph.Pad(x, graph.ScalarZero(x.Graph(), x.DType()), axes...)
}

func arrays(list []held) []*device.Array {
	result := make([]*device.Array, len(list))
	for i, h := range list {
		result[i] = h.Array
	}
	return result
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
