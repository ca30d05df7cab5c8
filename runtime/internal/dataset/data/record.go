package data

import (
	"fmt"
	"iter"
)

// record is a row that has been found but not parsed, so that one outside the split costs little.
type record struct {
	place
	bytes  int // that it holds on to
	decode func() (object, error)
}

// records is a series of rows that ends at its first error.
type records = iter.Seq2[record, error]

// place says where a row is. Both numbers count from 1; line is 0 where it is not known.
type place struct {
	file      string
	row, line int
}

func (p place) String() string {
	if p.line == 0 || p.line == p.row {
		return fmt.Sprintf("%s, row %d", p.file, p.row)
	}
	return fmt.Sprintf("%s, row %d (line %d)", p.file, p.row, p.line)
}

func (p place) wrap(err error) error { return fmt.Errorf("%s: %w", p, err) }

// parsed is the decode function of a row that needs no parsing.
func parsed(row object) func() (object, error) {
	return func() (object, error) { return row, nil }
}

// catchPanic turns a library's panic on malformed input into an error. Defer it.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

// recordsFrom makes a series out of a function that emits rows and returns its error.
// Once emit has returned false, it always does.
func recordsFrom(produce func(emit func(record) bool) error) records {
	return func(yield func(record, error) bool) {
		wanted := true
		err := produce(func(r record) bool {
			wanted = wanted && yield(r, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(record{}, err)
		}
	}
}
