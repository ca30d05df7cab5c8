package data

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

const maxLineBytes = 64 << 20

// eachLine visits lines, without their endings, until visit returns false.
func eachLine(file *os.File, visit func(number int, line string) bool) error {
	lines := bufio.NewScanner(textOf(file))
	lines.Buffer(nil, maxLineBytes)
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
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the line is longer than %d MiB", maxLineBytes>>20)
	}
	return lines.Err()
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// readTextLines makes a row of each line. Blank lines are rows, as in Python's datasets, except at the end.
func readTextLines(file *os.File, emit emitRow) error {
	var pending []string
	return eachLine(file, func(_ int, line string) bool {
		if pending = append(pending, line); isBlank(line) {
			return true
		}
		for _, text := range pending {
			if !emit(0, parsed(fields{"text": text})) {
				return false
			}
		}
		pending = pending[:0]
		return true
	})
}
