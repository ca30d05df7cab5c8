package files

import (
	"bufio"
	"io"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// maxTrailingBlanks bounds the blank lines that are held back in case the file ends in them.
const maxTrailingBlanks = 1 << 16

// eachLine visits lines, without their endings, until visit returns false.
func eachLine(text io.Reader, visit func(number int, line string) bool) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, readAhead), 2*maxRowBytes) // text has the real limit
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && lines.Err() == nil) // a line that an error cut short is no line
	})
	for number := 0; lines.Scan(); {
		for line := range strings.SplitSeq(lines.Text(), "\r") { // as in Python, a bare CR ends a line too
			if number++; !visit(number, line) {
				return nil
			}
		}
	}
	return lines.Err()
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// readTextLines makes a row of each line. Blank lines are rows, as in Python's datasets, except at the end.
func readTextLines(text io.Reader, _ []byte, emit emitRow) error {
	var pending []string
	return eachLine(text, func(_ int, line string) bool {
		if pending = append(pending, line); isBlank(line) && len(pending) < maxTrailingBlanks {
			return true
		}
		for _, text := range pending {
			if !emit(0, len(text), func() (ordered.Map, error) { return ordered.Map{{Key: "text", Value: text}}, nil }) {
				return false
			}
		}
		pending = pending[:0]
		return true
	})
}
