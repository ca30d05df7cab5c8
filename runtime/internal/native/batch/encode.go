package batch

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/attention"
)

const tokenFields = 5

// Encode lays a batch's tokens out for the device.
func (g Geometry) Encode(b *Batch) tensor.Tensor { return encode(b.Tokens, g.rows) }

// encode gives [rank, field, row, token].
func encode(tokens [][]Token, rows int) tensor.Tensor {
	count := len(tokens[0])
	values := make([]int32, len(tokens)*tokenFields*count)
	for rank, ofRank := range tokens {
		for i, t := range ofRank {
			for field, value := range [tokenFields]int32{t.ID, t.Position, t.Column, t.Sample, t.Key} {
				values[(rank*tokenFields+field)*count+i] = value
			}
		}
	}
	return tensor.Of(values, len(tokens), tokenFields, rows, count/rows)
}

// Decode takes encoded tokens apart on the device.
func Decode(encoded *graph.Node) (ids *graph.Node, tokens attention.Tokens) {
	fields := graph.Split(encoded, 1, tokenFields)
	for i, field := range fields {
		fields[i] = graph.Squeeze(field, 1)
	}
	return fields[0], attention.Tokens{Position: fields[1], Column: fields[2], Sample: fields[3], Key: graph.Bitcast(fields[4], dtypes.Uint32)}
}
