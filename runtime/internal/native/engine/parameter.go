package engine

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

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
		var parts [][]byte
		for _, part := range p.GPTQ.Parts() {
			parts = append(parts, part.Data)
		}
		return parts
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
	parts := make([]*graph.Node, len(p.value))
	for i, part := range p.value {
		parts[i] = part.of(stored[part.in])
	}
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
