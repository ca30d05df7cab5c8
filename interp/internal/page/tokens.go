package page

import (
	"fmt"
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

type tokens struct {
	*job.WeighedBatch
	Rows         [][]token
	HasBothSigns bool
}

type token struct{ Text, Class, Title string }

// shades is the number of colours, from the lightest weight to the heaviest.
const shades = 4

func newTokens(batch *job.WeighedBatch) *tokens {
	if batch == nil {
		return nil
	}
	shown, heaviest := &tokens{WeighedBatch: batch}, 0.0
	for _, row := range batch.Rows {
		for _, t := range row.Tokens {
			if weight := math.Abs(t.Weight); weight > heaviest {
				heaviest = weight
			}
			shown.HasBothSigns = shown.HasBothSigns || t.Weight < 0
		}
	}
	for _, row := range batch.Rows {
		shown.Rows = append(shown.Rows, colour(row, heaviest))
	}
	return shown
}

func colour(row job.WeighedRow, heaviest float64) (coloured []token) {
	start := 0
	for _, t := range row.Tokens {
		each := token{Text: row.Text[min(start, len(row.Text)):min(start+t.Bytes, len(row.Text))], Class: "w0"}
		switch shade, title := math.Ceil(shades*math.Abs(t.Weight)/heaviest-1e-3), fmt.Sprintf("weight %.3g", t.Weight); {
		case math.IsNaN(t.Weight):
			each.Class, each.Title = "up w1", "trained, but the model is too sure of it for its weight to show"
		case t.Weight > 0:
			each.Class, each.Title = fmt.Sprint("up w", max(1, shade)), title
		case t.Weight < 0:
			each.Class, each.Title = fmt.Sprint("down w", max(1, shade)), title
		}
		if t.IsPadding {
			each.Class += " padding"
		}
		coloured, start = append(coloured, each), start+t.Bytes
	}
	if start != len(row.Text) { // a secret has been hidden, so the tokens no longer line up
		return []token{{Text: row.Text, Title: "weights are not shown in a row that holds a secret"}}
	}
	return coloured
}
