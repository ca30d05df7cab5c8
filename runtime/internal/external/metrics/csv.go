package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/delimited"
)

const longestHeader = 1 << 20

var decimalComma = regexp.MustCompile(`(?m)(^|;)-?\d+,\d+(;|\r?$)`)

// readCSV reads rows under a header of tags. The header may recur, as when each run appends its own.
func readCSV(t *table, _ string, text []byte) error {
	rows, err := delimited.NewReader(bytes.NewReader(text), text[:min(len(text), longestHeader)])
	if err != nil {
		return err
	}
	hasDecimalCommas := sync.OnceValue(func() bool { return rows.Comma == ';' && decimalComma.Match(text) })
	var header []string
	var row record
	first := false // whether the row is the first under the header
	for {
		cells, line, err := rows.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case len(cells) < len(header) && int(rows.InputOffset()) == len(text) && !bytes.HasSuffix(text, []byte("\n")):
			return errCutShort
		case err != nil:
			return err
		case header == nil:
			if err := delimited.CheckHeader(cells); err != nil {
				return err
			}
			header, first = cells, true
			row = lists.Map(cells, func(name string) cell { return cell{tag: strings.TrimSpace(name)} })
			continue
		case slices.Equal(cells, header):
			continue
		case first && !t.namesStepOrLoss(header) && t.namesStepOrLoss(cells) && !slices.ContainsFunc(cells, isNumber):
			return fmt.Errorf("line %d looks like the header; remove the lines above it", line)
		case len(cells) != len(header):
			return fmt.Errorf("line %d has %d cells, and the header %d; the header must come first", line, len(cells), len(header))
		}
		first = false
		for i, text := range cells {
			// Spreadsheets separate by semicolons where the comma is the decimal mark.
			if row[i].text = text; rows.Comma == ';' {
				row[i].text = strings.Replace(text, ",", ".", 1)
			}
		}
		// Any other step with a thousands separator is refused as a fraction.
		if step := row.find(t.stepTags); strings.HasSuffix(step, ".000") && slices.Contains(cells, step) && hasDecimalCommas() {
			return fmt.Errorf("line %d: the step %q has a point among decimal commas; save it without thousands separators", line, step)
		}
		if err := t.add(row); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func (s source) namesStepOrLoss(cells []string) bool {
	return slices.ContainsFunc(cells, func(text string) bool {
		return record{{strings.TrimSpace(text), text}}.find(slices.Concat(s.stepTags, s.lossTags)) != ""
	})
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return err == nil
}
