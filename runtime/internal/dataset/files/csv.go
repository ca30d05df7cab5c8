package files

import (
	"errors"
	"fmt"
	"io"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/internal/formats/delimited"
)

// readCSV reads rows under a header.
func readCSV(text io.Reader, start []byte, emit emitRow) error {
	table, err := delimited.NewReader(text, start)
	if err != nil {
		return err
	}
	var header []string
	for {
		offset := table.InputOffset()
		cells, line, err := table.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header == nil:
			if header, err = cells, delimited.CheckHeader(cells); err != nil {
				return err
			}
		case !emit(line, int(table.InputOffset()-offset), csvRow(header, cells, table.Comma)):
			return nil
		}
	}
}

func csvRow(header, cells []string, separator rune) func() (ordered.Map, error) {
	const maxNamesShown = 20
	return func() (ordered.Map, error) {
		if len(cells) != len(header) {
			return nil, fmt.Errorf("it has %d cells, but the header %.40q has %d; the header must come first, and a cell with %q needs quotes",
				len(cells), header[:min(len(header), maxNamesShown)], len(header), separator)
		}
		row := make(ordered.Map, len(header))
		for i, name := range header {
			row[i] = ordered.Item{Key: name, Value: cells[i]}
		}
		return row, nil
	}
}
