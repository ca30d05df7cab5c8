package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// minSampleLen is one token to predict from, and one to predict.
const minSampleLen = 2

// dataset is examples that fit sequence_len, and an account of those that did not.
type dataset struct {
	name              string // what notes call it
	synthetic         bool
	indices           int // how many numbers its rows have taken, dropped ones too
	examples          []example
	tooLong, tooShort finding
	notes             []string
}

// fit brings examples to at most length tokens, as concatenate and long_rows ask.
func (d *dataset) fit(examples []example, spec *job.Dataset, length int) error {
	if spec.Concatenate {
		return d.cutWindows(examples, length)
	}
	if spec.LongRows == "split" {
		examples = splitLongRows(examples, length)
	}
	d.indices = len(examples)
	d.examples = examples[:0]
	for _, e := range examples {
		shortest, longest := e.lengths()
		switch {
		case shortest < minSampleLen:
			d.tooShort.add(e, 0)
		case longest <= length:
			d.examples = append(d.examples, e)
		case spec.LongRows == "truncate" && (e.rejected == nil || e.kinds[min(length, len(e.kinds))-1] != promptToken):
			// As in TRL, a pair is dropped if no token of its answers would be left.
			e.truncate(length)
			d.examples = append(d.examples, e)
		default:
			d.tooLong.add(e, min(length, len(e.IDs)))
		}
	}
	switch {
	case len(d.examples) > 0:
		return nil
	case d.tooLong.rows > 0 && spec.LongRows == "truncate":
		return fmt.Errorf("every pair's prompt fills sequence_len (%d); raise it", length)
	case d.tooLong.rows > 0:
		return fmt.Errorf(`no row is left after dropping %s longer than sequence_len (%d); raise it, or set long_rows = "truncate"`,
			countRows(d.tooLong.rows), length)
	}
	return fmt.Errorf("every row is empty or has fewer than %d tokens", minSampleLen)
}

// splitLongRows makes a sample of each length tokens of a row, and of the rest.
func splitLongRows(examples []example, length int) (pieces []example) {
	for _, e := range examples {
		for start := 0; start == 0 || start < len(e.IDs); start += length {
			piece := e.cut(start, min(start+length, len(e.IDs)))
			piece.Index, piece.openEnded = len(pieces), e.openEnded || start+length < len(e.IDs)
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// cutWindows joins the examples and cuts them into full windows. A window takes the place of the row that it ends in.
func (d *dataset) cutWindows(examples []example, length int) error {
	var window example
	for _, e := range examples {
		for i, id := range e.IDs {
			if window.addLabelled(e.kinds[i], id, e.Labels[i]); len(window.IDs) == length {
				window.Index, window.place, window.openEnded, window.endless = len(d.examples), e.place, true, e.endless
				d.examples = append(d.examples, window.compact())
				window = example{}
			}
		}
	}
	if d.indices = len(d.examples); d.indices == 0 {
		return fmt.Errorf("its %d tokens do not fill one window of sequence_len (%d)", len(window.IDs), length)
	}
	if len(window.IDs) > 0 {
		d.note("left out the last window, which had %d of %d tokens", len(window.IDs), length)
	}
	return nil
}

func (d *dataset) note(format string, args ...any) {
	d.notes = append(d.notes, d.name+": "+fmt.Sprintf(format, args...))
}

func countRows(n int) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}
