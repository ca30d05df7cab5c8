package metrics

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// readCSV reads comma-separated rows under a header of tags. An empty cell is no value.
func readCSV(text []byte, s source) ([]point, error) {
	table := csv.NewReader(bytes.NewReader(text))
	table.TrimLeadingSpace = true
	var header []string
	var points []point
	for {
		cells, err := table.Read()
		switch {
		case errors.Is(err, io.EOF):
			return points, nil
		case err != nil && len(cells) < len(header) && int(table.InputOffset()) == len(text) && !bytes.HasSuffix(text, []byte("\n")):
			return points, errCutShort
		case err != nil:
			return nil, err
		case header == nil:
			if header, err = readHeader(cells); err != nil {
				return nil, err
			}
			continue
		}
		row := record{}
		for i, tag := range header {
			row[tag] = cells[i]
		}
		more, err := row.points(s.stepTags)
		if err != nil {
			line, _ := table.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		points = append(points, more...)
	}
}

func readHeader(cells []string) (tags []string, err error) {
	for _, cell := range cells {
		tag := strings.TrimSpace(cell)
		switch {
		case strings.ContainsAny(tag, ";\t|\r"):
			return nil, fmt.Errorf("the header %q must be separated by commas, and end in LF or CRLF", cell)
		case tag != "" && slices.Contains(tags, tag):
			return nil, fmt.Errorf("the header names %q twice", tag)
		}
		tags = append(tags, tag)
	}
	return tags, nil
}
