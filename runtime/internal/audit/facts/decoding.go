package facts

import (
	"fmt"
	"strconv"
	"strings"
)

// Decode spells out the ids that have no text.
func (t *Text) Decode(ids []int) string {
	var decoded strings.Builder
	for _, id := range ids {
		if piece, ok := t.Pieces[id]; ok {
			decoded.Write(piece)
		} else {
			fmt.Fprintf(&decoded, "[%d]", id)
		}
	}
	return strings.ToValidUTF8(decoded.String(), "\uFFFD")
}

func (t *Text) Quote(ids ...int) string { return strconv.Quote(t.Decode(ids)) }

// Excerpt shows the ids around a position, with a mark before that one.
func (t *Text) Excerpt(ids []int, position int) string {
	start, end := max(0, position-TokensAround), min(len(ids), position+TokensAround/2)
	excerpt := t.Quote(ids[start:position]...) + " ▸ " + t.Quote(ids[position:end]...)
	if start > 0 {
		excerpt = "…" + excerpt
	}
	if end < len(ids) {
		excerpt += "…"
	}
	return excerpt
}

// Show names a row and gives its excerpt.
func (t *Text) Show(r *Row, position int) string {
	return fmt.Sprintf("At %s, row %d: %s", r.Batch.Step.When(r.Batch.Rank), r.Index+1, t.Excerpt(r.IDs, position))
}

// FirstRow shows the start of a step's first sample on a line of its own, if it has tokens.
func (t *Text) FirstRow(own *RankStep) string {
	samples := t.SamplesOf(own)
	if len(samples) == 0 {
		return ""
	}
	ids := samples[0].IDs()
	return "\nThe first starts with " + t.Quote(ids[:min(len(ids), 2*TokensAround)]...) + "."
}
