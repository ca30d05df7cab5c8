// Package delimited reads tables as spreadsheets save them: separated by commas, semicolons, tabs or bars.
package delimited

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	quoted = regexp.MustCompile(`"[^"]*"`)
	// header is the first line with more than separators, or the line before it in which Excel names its separator.
	header = regexp.MustCompile(`(?m)^.*[^\s,;|].*$`)
	hint   = regexp.MustCompile(`^sep=[,;|\t]\r?$`)
)

// Reader gives a table's rows, without the blank ones.
type Reader struct{ *csv.Reader }

// NewReader takes the separator that the header has most of. start is the beginning of text.
func NewReader(text io.Reader, start []byte) (Reader, error) {
	line := string(header.Find(start))
	if strings.Contains(strings.TrimSpace(line), "\r") {
		return Reader{}, errors.New("lines end in a bare carriage return; save the file with LF or CRLF")
	}
	table := Reader{csv.NewReader(text)}
	table.FieldsPerRecord = -1
	bare := quoted.ReplaceAllString(line, "q")
	most := 0
	for _, separator := range "\t,;|" {
		if n := strings.Count(bare, string(separator)); n > most {
			table.Comma, most = separator, n
		}
	}
	// Otherwise a space is part of its cell.
	table.TrimLeadingSpace = table.Comma != '\t' && strings.Contains(bare, string(table.Comma)+" ")
	if hint.MatchString(line) {
		_, _, err := table.Next()
		return table, err
	}
	return table, nil
}

// Next returns io.EOF after the last row. line counts from 1.
func (r Reader) Next() (cells []string, line int, err error) {
	for {
		if cells, err = r.Read(); err != nil {
			return cells, 0, err
		}
		for _, cell := range cells {
			if strings.TrimSpace(cell) != "" {
				line, _ = r.FieldPos(0)
				return cells, line, nil
			}
		}
	}
}

// CheckHeader refuses a name that is given twice. Several columns may have none.
func CheckHeader(names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if name = strings.TrimSpace(name); seen[name] {
			return fmt.Errorf("the header names %.40q twice", name)
		}
		seen[name] = name != ""
	}
	return nil
}
