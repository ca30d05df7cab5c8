package engine

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/quant"
)

// parameter is a weight with its state on the device.
type parameter struct {
	*model.Weight
	value []view // the weight itself, or its quantised parts

	// These are set only if it is being trained.
	bucket   *bucket
	gradient view
	slots    []view
}

// encode gives the data for each part of the value.
func (p *parameter) encode(values model.Values) [][]byte {
	if p.GPTQ != nil {
		return lists.Map(p.GPTQ.Parts(), func(part tensor.Tensor) []byte { return part.Data })
	}
	value := values(p.Weight)
	if !p.NF4 {
		return [][]byte{value.Data}
	}
	if p.Transposed {
		value = value.Transposed()
	}
	return quant.EncodeNF4(value.Floats())
}

// decode makes the fp32 weight from the arrays that hold its value, once they are gathered.
func (p *parameter) decode(stored map[*stateArray]*graph.Node) *graph.Node {
	parts := lists.Map(p.value, func(part view) *graph.Node { return part.of(stored[part.in]) })
	switch {
	case p.GPTQ != nil && p.Transposed:
		return p.GPTQ.Decode(parts)
	case p.GPTQ != nil:
		return graph.Transpose(p.GPTQ.Decode(parts), 0, 1)
	case !p.NF4:
		return graph.ConvertDType(parts[0], dtypes.Float32)
	case p.Transposed:
		return graph.Transpose(quant.DecodeNF4(parts, p.Shape.Dim(1), p.Shape.Dim(0)), 0, 1)
	default:
		return quant.DecodeNF4(parts, p.Shape.Dimensions...)
	}
}
