// Package batch turns a step's rows into micro-batches: padded, shifted and dealt out to the ranks.
package batch

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// Batch is one micro-batch.
type Batch struct {
	Rows   []data.Row
	Length int // of a whole, padded row
	// For each rank, its share of its rows, and the positions there that are supervised.
	// Labels are shifted before rows are cut, so none is lost at a cut.
	Tokens  [][]Token
	Targets [][]Target
}

// Token is one position of a row. Padding is all zeros.
type Token struct {
	ID       int32
	Position int32 // within its sample
	Column   int32 // within its row
	Sample   int32 // counted from 1 within its row
	Key      int32 // for dropout
}

// Target is a prediction that is supervised.
type Target struct {
	Label  int32
	Offset int // of the token that makes it, in its rank's Tokens
	Site   Site
	// Weight is what its negative log-probability counts for in the gradient.
	Weight float32
}

// Site is where a token lies in its dataset, whatever the batch.
type Site struct{ Sample, Position int }

// Split cuts rows into micro-batches. dropout is the step's key.
func (g Geometry) Split(rows []data.Row, dropout random.Key) (batches []*Batch) {
	for chunk := range slices.Chunk(rows, g.RowsAtOnce()) {
		batches = append(batches, g.deal(g.unpair(chunk), dropout))
	}
	return batches
}

func (g Geometry) deal(rows []data.Row, dropout random.Key) *Batch {
	ranks := g.dataRanks * g.Ring.Size
	b := &Batch{Rows: rows, Length: g.length(rows), Tokens: make([][]Token, ranks), Targets: make([][]Target, ranks)}
	share := b.Length / g.Ring.Size
	for rank := range b.Tokens {
		b.Tokens[rank], b.Targets[rank] = make([]Token, g.rows*share), make([]Target, 0, g.rows*share)
	}
	for r, row := range rows {
		column := 0
		for s, sample := range row {
			key := dropout.With(sample.Index)
			for position, id := range sample.IDs {
				member, offset := g.Ring.Place(column, b.Length)
				rank, offset := r/g.rows*g.Ring.Size+member, r%g.rows*share+offset
				b.Tokens[rank][offset] = Token{id, int32(position), int32(column), int32(s + 1), int32(key.With(position))}
				if next := position + 1; next < len(sample.IDs) && sample.Labels[next] != data.Ignore {
					b.Targets[rank] = append(b.Targets[rank], Target{Label: sample.Labels[next], Offset: offset, Site: Site{sample.Index, position}})
				}
				column++
			}
		}
	}
	return b
}

// Supervised counts the targets of batches.
func Supervised(batches ...*Batch) (count int) {
	for _, b := range batches {
		for _, targets := range b.Targets {
			count += len(targets)
		}
	}
	return count
}

// CountTokens counts the tokens of rows, without padding.
func CountTokens(rows ...data.Row) (count int) {
	for _, row := range rows {
		for _, sample := range row {
			count += len(sample.IDs)
		}
	}
	return count
}

// Compare orders sites by sample, then position.
func (s Site) Compare(other Site) int {
	return cmp.Or(s.Sample-other.Sample, s.Position-other.Position)
}
