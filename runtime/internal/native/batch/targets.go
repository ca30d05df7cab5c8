package batch

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// EnlargeChunks spends memory on fewer chunks. Each reads and writes the whole of the head's gradient.
func (g *Geometry) EnlargeChunks(train []data.Row) { g.fitLossChunk(train, 4) }

// fitLossChunk resizes the chunks, so that nearly every micro-batch's targets just fill a few of them.
// They get at least half their usual size, and at most half as much again as growth times that.
func (g *Geometry) fitLossChunk(train []data.Row, growth int) {
	rows := g.unpair(train)
	if len(rows) == 0 || g.rows*g.widest/g.Ring.Size <= g.usualChunk {
		return
	}
	var sum, squares float64
	for _, row := range rows {
		targets := 0.0
		for _, sample := range row {
			targets += float64(sample.Targets())
		}
		sum, squares = sum+targets, squares+targets*targets
	}
	mean, n := sum/float64(len(rows)), float64(g.rows)
	deviation := math.Sqrt(max(0, squares/float64(len(rows))-mean*mean) * n)
	most := (n*mean + 2*deviation) / float64(g.Ring.Size)
	chunks := max(1, math.Round(most/float64(growth*g.usualChunk)))
	g.lossChunk = roundUp(max(g.usualChunk/2, int(math.Ceil(most/chunks))), g.usualChunk/16)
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
// token whose ID is its label, whose Column is its offset and whose Position holds its weight's bits; a negative ID fills a chunk up.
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
			chunks[c][rank][index] = Token{
				ID: target.Label, Column: int32(target.Offset), Position: int32(math.Float32bits(target.Weight)), Key: b.Tokens[rank][target.Offset].Key,
			}
		}
	}
	for _, chunk := range chunks {
		encoded = append(encoded, encode(chunk, 1))
	}
	return encoded
}

// ByTarget sorts out values that were computed for each chunk of EncodeTargets, as b.Targets is laid out.
func (g Geometry) ByTarget(b *Batch, chunks [][]float32) [][]float32 {
	values := make([][]float32, len(b.Targets))
	for rank, targets := range b.Targets {
		values[rank] = make([]float32, len(targets))
		for i := range targets {
			c, index := g.slot(b, rank, i)
			values[rank][i] = chunks[c][rank*len(chunks[c])/len(b.Targets)+index]
		}
	}
	return values
}
