package match

import (
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

// mostAlike bounds how many rows are tried for a text that many have.
const mostAlike = 1000

// Index is a dataset in which samples can be looked up.
type Index struct {
	*data.Whole
	vocabulary
	rowGists []string
	// sorted numbers the rows that have a gist, in its order.
	sorted []int
}

// NewIndex takes the tokenizer that made the rows, or nil.
func NewIndex(whole *data.Whole, tok *tokenizer.Tokenizer) *Index {
	x := &Index{Whole: whole, vocabulary: newVocabulary(tok), rowGists: make([]string, len(whole.Samples))}
	for row, s := range whole.Samples {
		if x.rowGists[row] = strings.Clone(x.gist(s.IDs)); x.rowGists[row] != "" {
			x.sorted = append(x.sorted, row)
		}
	}
	slices.SortStableFunc(x.sorted, func(a, b int) int { return strings.Compare(x.rowGists[a], x.rowGists[b]) })
	return x
}

// rank counts the rows whose gist sorts before text.
func (x *Index) rank(text string) int {
	return sort.Search(len(x.sorted), func(i int) bool { return x.rowGists[x.sorted[i]] >= text })
}

// startingWith yields the rows that start with text, first those that equal it.
func (x *Index) startingWith(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, row := range x.sorted[x.rank(text):] {
			if !strings.HasPrefix(x.rowGists[row], text) || !yield(row) {
				return
			}
		}
	}
}

// wholeRowsOpening yields the lengths of the rows that text starts with, longest first.
func (x *Index) wholeRowsOpening(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := x.rank(text); i > 0; i = x.rank(text) {
			before := x.rowGists[x.sorted[i-1]]
			text = text[:sharedStart([]byte(before), []byte(text[:min(len(text), len(before))]))]
			if x.has(text) && !yield(len(text)) {
				return
			}
		}
	}
}

func (x *Index) has(gist string) bool {
	i := x.rank(gist)
	return i < len(x.sorted) && x.rowGists[x.sorted[i]] == gist
}

// nearest is the row most like the start of a text that is in none, or -1. It is the one that shares its rarest stretch.
func (x *Index) nearest(text string) int {
	if row := x.sharingMost(text, 16); row >= 0 {
		return row
	}
	return x.sharingMost(text, 8)
}

func (x *Index) sharingMost(text string, stretch int) int {
	const stretches = 32
	best, fewest := -1, len(x.sorted)+1
	for start := 0; start < min(len(text), stretch*stretches) && fewest > 1; start += stretch {
		part := text[max(0, min(start, len(text)-stretch)):min(start+stretch, len(text))]
		var rows []int
		for row, gist := range x.rowGists {
			if strings.Contains(gist, part) {
				rows = append(rows, row)
			}
		}
		if len(rows) == 0 || len(rows) >= fewest {
			continue
		}
		fewest = len(rows)
		longest := -1
		for _, row := range rows {
			if n := sharedStart([]byte(x.rowGists[row]), []byte(text)); n > longest {
				best, longest = row, n
			}
		}
	}
	return best
}

func sharedStart[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// HasPairs is true for a dataset of preferences.
func (x *Index) HasPairs() bool { return len(x.IsChosen) > 0 }

// IsRejected looks for the rows that have a sample's text, or else that start with it. They must all be rejected ones.
func (x *Index) IsRejected(ids []int32) (isRejected bool) {
	text := x.gist(ids)
	for row := range x.startingWith(text) {
		if x.rowGists[row] != text && x.has(text) {
			break
		} else if isChosen, isPaired := x.IsChosen[row]; isChosen || !isPaired {
			return false
		}
		isRejected = true
	}
	return isRejected
}
