package match

import (
	"iter"
	"strings"
)

// part is a stretch of a sequence's gist that is a row, or as much of one as was not cut off.
type part struct {
	start, end int
	// rows yields each row that it may come from, with where it starts in that row's gist.
	rows iter.Seq2[int, int]
}

// cover splits a gist into rows. Its first may lack its start, and its last its end.
type cover struct {
	*Index
	text string
	// dead holds the places from which the rest is no series of rows.
	dead map[int]bool
}

// fromRowStart gives the parts from a place at which a row starts, or nil.
func (c *cover) fromRowStart(start int) []part {
	if c.dead[start] {
		return nil
	}
	rest := c.text[start:]
	for range c.startingWith(rest) {
		return []part{c.opening(start, len(c.text))}
	}
	for length := range c.wholeRowsOpening(rest) {
		if later := c.fromRowStart(start + length); later != nil {
			return append([]part{c.opening(start, start+length)}, later...)
		}
	}
	c.dead[start] = true
	return nil
}

func (c *cover) opening(start, end int) part {
	return part{start, end, func(yield func(int, int) bool) {
		for row := range c.startingWith(c.text[start:end]) {
			if end < len(c.text) && len(c.rowGists[row]) > end-start || !yield(row, 0) {
				return
			}
		}
	}}
}

// fromWithinRow yields the covers that start inside a row. offsets are those of the sequence's tokens.
func (c *cover) fromWithinRow(offsets []int) iter.Seq[[]part] {
	return func(yield func([]part) bool) {
		if inside := c.inside(); !isEmpty(inside.rows) && !yield([]part{inside}) {
			return
		}
		for i, end := range offsets[1:] {
			if end == offsets[i] || end == len(c.text) {
				continue
			}
			if later := c.fromRowStart(end); later != nil && !isEmpty(c.ending(end).rows) && !yield(append([]part{c.ending(end)}, later...)) {
				return
			}
		}
	}
}

func (c *cover) inside() part {
	return part{0, len(c.text), func(yield func(int, int) bool) {
		for row, gist := range c.rowGists {
			for from := 0; ; from++ {
				skipped := strings.Index(gist[from:], c.text)
				if skipped < 0 {
					break
				}
				if from += skipped; !yield(row, from) {
					return
				}
			}
		}
	}}
}

func (c *cover) ending(end int) part {
	return part{0, end, func(yield func(int, int) bool) {
		for row, gist := range c.rowGists {
			if strings.HasSuffix(gist, c.text[:end]) && !yield(row, len(gist)-end) {
				return
			}
		}
	}}
}

func isEmpty(rows iter.Seq2[int, int]) bool {
	for range rows {
		return false
	}
	return true
}
