package data

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// readCSV reads comma-separated rows under a header.
func readCSV(file *os.File, emit emitRow) error {
	text := textOf(file)
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(string(start)), "\n")
	if err := checkSeparators(strings.TrimSpace(firstLine)); err != nil {
		return err
	}
	table := csv.NewReader(text)
	table.FieldsPerRecord = -1
	table.TrimLeadingSpace = strings.Contains(firstLine, ", ") // otherwise a space is part of its cell
	var header []string
	for {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := table.FieldPos(0)
		switch {
		case isBlank(strings.Join(cells, "")):
		case header == nil:
			header = cells
		case !emit(line, csvRow(header, cells)):
			return nil
		}
	}
}

func checkSeparators(header string) error {
	if strings.Contains(header, "\r") {
		return errors.New("lines end in a bare carriage return; save the file with LF or CRLF")
	}
	for _, other := range []struct{ char, name string }{{";", "semicolons"}, {"\t", "tabs"}, {"|", "bars"}} {
		if strings.Contains(header, other.char) && !strings.Contains(header, ",") {
			return fmt.Errorf("the header is separated by %s; save the file with commas", other.name)
		}
	}
	return nil
}

func csvRow(header, cells []string) func() (fields, error) {
	return func() (fields, error) {
		if len(cells) != len(header) {
			return nil, fmt.Errorf("it has %d cells, but the header %.40q has %d; the header must come first, and a cell with a comma needs quotes",
				len(cells), header, len(header))
		}
		row := fields{}
		for i, name := range header {
			if name != "" && slices.Index(header, name) < i {
				return nil, fmt.Errorf("the header names %q twice", name)
			}
			row[name] = cells[i]
		}
		return row, nil
	}
}
