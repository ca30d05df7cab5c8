package train

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/keyed"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// The fields of a token, as they travel to the device.
const (
	idField = iota
	positionField
	sampleField
	keyField
	fieldCount
)

type token [fieldCount]int32

// noTarget fills up a chunk of targets.
var noTarget = token{idField: -1}

// batch is one micro-batch, dealt out to the ranks.
type batch struct {
	rows   []data.Row
	length int       // of a whole, padded row
	tokens [][]token // for each rank, its share of its rows. Padding is all zeros.
	// For each rank, its supervised positions: the id to predict, and in place of the
	// position, the offset into tokens. The shift comes before the cut, so no label is lost.
	targets    [][]token
	supervised int
}

// batches cuts rows into micro-batches, leaving out those that would contribute nothing.
func (g geometry) batches(rows []data.Row, step keyed.Key) (batches []*batch, supervised int) {
	for chunk := range slices.Chunk(rows, g.rows*g.dataRanks) {
		if b := g.deal(chunk, step); b.supervised > 0 {
			batches = append(batches, b)
			supervised += b.supervised
		}
	}
	return batches, supervised
}

func (g geometry) deal(rows []data.Row, step keyed.Key) *batch {
	ranks := g.dataRanks * g.ring.Size
	b := &batch{rows: rows, length: g.length(rows), tokens: make([][]token, ranks), targets: make([][]token, ranks)}
	share := b.length / g.ring.Size
	for rank := range b.tokens {
		b.tokens[rank] = make([]token, g.rows*share)
	}
	for r, row := range rows {
		column := 0
		for s, sample := range row {
			sampleKey := step.With(sample.Index)
			for position, id := range sample.IDs {
				member, offset := g.ring.Place(column, b.length)
				rank, offset := r/g.rows*g.ring.Size+member, r%g.rows*share+offset
				key := int32(sampleKey.With(position))
				b.tokens[rank][offset] = token{id, int32(position), int32(s + 1), key}
				if next := position + 1; next < len(sample.IDs) && sample.Labels[next] != data.Ignore {
					b.targets[rank] = append(b.targets[rank], token{sample.Labels[next], int32(offset), 0, key})
					b.supervised++
				}
				column++
			}
		}
	}
	return b
}

// targetChunks cuts the targets into pieces of one size, for every rank.
func (g geometry) targetChunks(b *batch) (chunks []tensor.Tensor) {
	size := min(g.lossChunk, len(b.tokens[0]))
	most := len(slices.MaxFunc(b.targets, func(x, y []token) int { return len(x) - len(y) }))
	for start := 0; start < most; start += size {
		chunk := make([][]token, len(b.targets))
		for rank, targets := range b.targets {
			chunk[rank] = slices.Repeat([]token{noTarget}, size)
			copy(chunk[rank], targets[min(start, len(targets)):])
		}
		chunks = append(chunks, byField(chunk, 1))
	}
	return chunks
}

// byField lays tokens out as [rank, field, row, token].
func byField(tokens [][]token, rows int) tensor.Tensor {
	values := make([]int32, 0, len(tokens)*fieldCount*len(tokens[0]))
	for _, ofRank := range tokens {
		for field := range fieldCount {
			for _, t := range ofRank {
				values = append(values, t[field])
			}
		}
	}
	return tensor.Of(values, len(tokens), fieldCount, rows, len(tokens[0])/rows)
}

// stretchBounds is attention.Fused's Bounds.
func (g geometry) stretchBounds(b *batch) tensor.Tensor {
	rows := g.rows * g.dataRanks
	bounds := slices.Repeat([]int32{int32(rows * b.length)}, rows*b.length/g.span*g.stretchesPerSpan+1)
	next := 0
	for r := range rows {
		var pack data.Row
		if r < len(b.rows) {
			pack = b.rows[r]
		}
		for _, start := range g.stretchStarts(pack, b.length) {
			bounds[next] = int32(r*b.length + start)
			next++
		}
	}
	return tensor.Of(bounds, len(bounds))
}
