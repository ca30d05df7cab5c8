package match

import (
	"sort"
)

// Sequence is one sample of a script, or several that nothing tells apart.
type Sequence struct {
	IDs []int32
	// Supervised says which tokens are targets. It is nil where that does not show.
	Supervised []bool
	// Longest is the length at which the script may cut samples.
	Longest int
	// FullAtStart and FullAtEnd are set where a row may have been cut for lack of room.
	FullAtStart, FullAtEnd bool
}

// CompareBest takes the reading of a sample that differs least from the dataset.
func (x *Index) CompareBest(readings []Sequence) (best Sequence, differences []Difference) {
	for i, s := range readings {
		if found := x.compare(s); i == 0 || isMilder(found, differences) {
			best, differences = s, found
		}
		if differences == nil {
			break
		}
	}
	return best, differences
}

// compare finds the rows that a sequence is made of, and lists the differences from them.
func (x *Index) compare(s Sequence) []Difference {
	offsets := x.offsets(s.IDs)
	c := &cover{Index: x, text: x.gist(s.IDs), dead: map[int]bool{}}
	if c.text == "" {
		return nil
	}
	parts := c.fromRowStart(0)
	best := []Difference{{Kind: OtherText}}
	if parts != nil {
		if best = x.compareParts(s, offsets, parts); areConventions(best) {
			return best
		}
	}
	reached := 0
	for start := range c.dead {
		reached = max(reached, start)
	}
	for other := range c.fromWithinRow(offsets) {
		if found := x.compareParts(s, offsets, other); parts == nil || isMilder(found, best) {
			if parts, best = other, found; areConventions(best) {
				break
			}
		}
	}
	if parts == nil {
		return []Difference{x.unmatched(s, offsets, c.text, reached)}
	}
	return best
}

// compareParts takes for each part the row that it is most like.
func (x *Index) compareParts(s Sequence, offsets []int, parts []part) (all []Difference) {
	start := 0
	for _, p := range parts {
		var best *alignment
		tried := 0
		for row, from := range p.rows {
			if a := x.align(s, offsets, p, start, row, from); best == nil || isMilder(a.found, best.found) {
				best = a
			}
			if tried++; best.found == nil || tried == mostAlike {
				break
			}
		}
		all, start = append(all, best.found...), best.end
	}
	return all
}

// unmatched shows where a sequence leaves the nearest row. Whole rows cover its gist up to reached.
func (x *Index) unmatched(s Sequence, offsets []int, text string, reached int) Difference {
	start := min(sort.SearchInts(offsets, reached+1)-1, len(s.IDs)-1)
	d := Difference{Kind: OtherText, At: start, Row: x.nearest(text[reached:])}
	if d.Row < 0 {
		return d
	}
	row := x.Samples[d.Row].IDs
	shared := sharedStart([]byte(text[reached:]), []byte(x.rowGists[d.Row]))
	d.At, d.RowAt = sort.SearchInts(offsets, reached+shared+1)-1, sort.SearchInts(x.offsets(row), shared+1)-1
	if s.FullAtEnd && reached == 0 && len(row) > s.Longest && isShortened(text, x.rowGists[d.Row]) {
		d.Kind = Shortened
	}
	return d
}

// isShortened reports whether text is a row's gist with stretches taken out, as when a prompt and its answer are each truncated.
func isShortened(text, row string) bool {
	for i := range len(row) {
		if text != "" && text[0] == row[i] {
			text = text[1:]
		}
	}
	return text == ""
}
