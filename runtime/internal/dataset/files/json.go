package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// notLines is how an array or an indented object starts.
var notLines = regexp.MustCompile(`^\s*(\[|\{[ \t\r]*\n)`)

var pythonWord = regexp.MustCompile(`invalid character '[NI]' at start of value within`)

func readJSONLines(text io.Reader, start []byte, emit emitRow) error {
	if notLines.Match(start) {
		return readJSON(text, start, emit)
	}
	return eachLine(text, func(number int, line string) bool {
		return isBlank(line) || emit(number, len(line), jsonRow([]byte(line)))
	})
}

// readJSON reads an array of rows or, as many .json datasets are, one row after another.
func readJSON(text io.Reader, start []byte, emit emitRow) error {
	isArray := bytes.HasPrefix(bytes.TrimSpace(start), []byte("["))
	values := jsontext.NewDecoder(text, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // until a row is parsed
	if isArray {
		if _, err := values.ReadToken(); err != nil {
			return invalidJSON(err)
		}
	}
	for !isArray || values.PeekKind() != ']' {
		row, err := values.ReadValue()
		if errors.Is(err, io.EOF) && !isArray {
			return nil
		} else if err != nil {
			return invalidJSON(err)
		}
		if !emit(0, len(row), jsonRow(row.Clone())) {
			return nil
		}
	}
	if _, err := values.ReadToken(); err != nil {
		return invalidJSON(err)
	}
	switch _, err := values.ReadToken(); {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil || errors.As(err, new(*jsontext.SyntacticError)):
		return errors.New("invalid JSON: more text follows the last row")
	default:
		return invalidJSON(err)
	}
}

func jsonRow(text []byte) func() (ordered.Map, error) {
	return func() (ordered.Map, error) {
		value, err := ordered.ParseJSON(text)
		if err != nil {
			return nil, invalidJSON(err)
		}
		return ordered.AsMap(value)
	}
}

func invalidJSON(err error) error {
	if cause, ok := errors.AsType[unpackError](err); ok {
		return cause
	}
	switch syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, errRowTooLong):
		return errRowTooLong
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: the file ends too soon")
	case isSyntax && pythonWord.MatchString(syntax.Error()):
		return fmt.Errorf("invalid JSON: the value at %.100q may be Python's NaN, Infinity or None; write null", syntax.JSONPointer)
	case isSyntax:
		return fmt.Errorf("invalid JSON: %.200s", strings.TrimPrefix(syntax.Error(), "jsontext: "))
	}
	return fmt.Errorf("invalid JSON: %w", err)
}
