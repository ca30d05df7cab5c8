package data

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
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
			if header, err = cells, checkHeader(cells); err != nil {
				return err
			}
		case !emit(line, int(table.InputOffset()-offset), csvRow(header, cells, table.Comma)):
			return nil
		}
	}
}

func checkHeader(names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if name = strings.TrimSpace(name); seen[name] {
			return fmt.Errorf("the header names %.40q twice", name)
		}
		seen[name] = name != ""
	}
	return nil
}

func csvRow(header, cells []string, separator rune) func() (object, error) {
	return func() (object, error) {
		if len(cells) != len(header) {
			return nil, fmt.Errorf("it has %d cells, but the header %.40q has %d; the header must come first, and a cell with %q needs quotes",
				len(cells), header[:min(len(header), maxNamesShown)], len(header), separator)
		}
		row := make(object, len(header))
		for i, name := range header {
			row[i] = jinja.Item{Key: name, Value: cells[i]}
		}
		return row, nil
	}
}
