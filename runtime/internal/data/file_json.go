package data

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

func readJSONLines(file *os.File, emit emitRow) error {
	return eachLine(file, func(number int, line string) bool {
		return isBlank(line) || emit(number, jsonRow([]byte(line)))
	})
}

// readJSON reads an array of rows or, as many .json datasets are, one row after another.
func readJSON(file *os.File, emit emitRow) error {
	text := textOf(file)
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	isArray := bytes.HasPrefix(bytes.TrimSpace(start), []byte("["))
	values := json.NewDecoder(text)
	if isArray {
		if _, err := values.Token(); err != nil {
			return invalidJSON(err)
		}
	}
	for values.More() {
		var row json.RawMessage
		if err := values.Decode(&row); err != nil {
			return invalidJSON(err)
		}
		if !emit(0, jsonRow(row)) {
			return nil
		}
	}
	if isArray {
		if _, err := values.Token(); err != nil {
			return invalidJSON(err)
		}
	}
	if _, err := values.Token(); !errors.Is(err, io.EOF) {
		return invalidJSON(errors.Join(errors.New("more text follows the last row"), err))
	}
	return nil
}

func jsonRow(text []byte) func() (fields, error) {
	return func() (fields, error) {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			return nil, invalidJSON(err)
		}
		return asFields(value)
	}
}

func invalidJSON(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("invalid JSON: the file ends too soon")
	}
	return fmt.Errorf("invalid JSON: %w", err)
}
