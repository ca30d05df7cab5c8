package files

import (
	"fmt"
	"iter"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// Record is a row that has been found but not parsed, so that one outside the split costs little.
type Record struct {
	Place
	Bytes  int // that it holds on to
	Decode func() (ordered.Map, error)
}

// Records is a series of rows that ends at its first error.
type Records = iter.Seq2[Record, error]

// Place says where a row is. Both numbers count from 1; Line is 0 where it is not known.
type Place struct {
	File      string
	Row, Line int
}

func (p Place) String() string {
	if p.Line == 0 || p.Line == p.Row {
		return fmt.Sprintf("%s, row %d", p.File, p.Row)
	}
	return fmt.Sprintf("%s, row %d (line %d)", p.File, p.Row, p.Line)
}

// Wrap puts the place before an error.
func (p Place) Wrap(err error) error { return fmt.Errorf("%s: %w", p, err) }

// RecordsFrom makes a series out of a function that emits rows and returns its error.
// Once emit has returned false, it always does.
func RecordsFrom(produce func(emit func(Record) bool) error) Records {
	return func(yield func(Record, error) bool) {
		wanted := true
		err := produce(func(r Record) bool {
			wanted = wanted && yield(r, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(Record{}, err)
		}
	}
}
