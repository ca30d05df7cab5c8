package batch

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/attention"
	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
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

// InOneChunk reports whether the logits of so many positions of a rank are computed at once.
func (g Geometry) InOneChunk(positions int) bool { return positions <= g.lossChunk }

// slot says where a rank's i-th target goes. In one chunk, each stays at its token.
func (g Geometry) slot(b *Batch, rank, i int) (chunk, index int) {
	if g.InOneChunk(len(b.Tokens[rank])) {
		return 0, b.Targets[rank][i].Offset
	}
	return i / g.lossChunk, i % g.lossChunk
}

// EncodeTargets cuts each rank's targets into chunks of one size. A target is encoded as a
// token whose ID is its label and whose Column is its offset; a negative ID fills a chunk up.
func (g Geometry) EncodeTargets(b *Batch) (encoded []tensor.Tensor) {
	size := min(g.lossChunk, len(b.Tokens[0]))
	most := len(slices.MaxFunc(b.Targets, func(x, y []Target) int { return len(x) - len(y) }))
	chunks := make([][][]Token, roundUp(most, size)/size)
	for rank, targets := range b.Targets {
		for c := range chunks {
			chunks[c] = append(chunks[c], slices.Repeat([]Token{{ID: -1}}, size))
		}
		for i, target := range targets {
			c, index := g.slot(b, rank, i)
			chunks[c][rank][index] = Token{ID: target.Label, Column: int32(target.Offset), Key: b.Tokens[rank][target.Offset].Key}
		}
	}
	for _, chunk := range chunks {
		encoded = append(encoded, encode(chunk, 1))
	}
	return encoded
}

// BySite sorts out values that were computed for each chunk of EncodeTargets.
func (g Geometry) BySite(b *Batch, chunks [][]float32) map[Site]float64 {
	values := map[Site]float64{}
	for rank, targets := range b.Targets {
		for i, target := range targets {
			c, index := g.slot(b, rank, i)
			values[target.Site] = float64(chunks[c][rank*len(chunks[c])/len(b.Targets)+index])
		}
	}
	return values
}

// StretchBounds is attention.Fused's Bounds for a batch of packs.
func (g Geometry) StretchBounds(b *Batch) tensor.Tensor {
	tokens := g.RowsAtOnce() * b.Length
	bounds := slices.Repeat([]int32{int32(tokens)}, tokens/g.Span*g.stretchesPerSpan+1)
	next := 0
	for r := range g.RowsAtOnce() {
		var pack data.Row
		if r < len(b.Rows) {
			pack = b.Rows[r]
		}
		for _, start := range g.stretchStarts(pack, b.Length) {
			bounds[next] = int32(r*b.Length + start)
			next++
		}
	}
	return tensor.Of(bounds, len(bounds))
}
