package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
)

// maxNesting bounds how deep objects may lie within a record.
const maxNesting = 16

// stringOrNonFinite matches strings too, so as to pass over what is inside them.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|NaN|-?Infinity`)

// jsonReader reads JSON as Python writes it, with NaN and Infinity as bare words.
type jsonReader struct {
	*json.Decoder
	text     []byte
	stepTags []string
	points   []point
}

func newJSONReader(text []byte, stepTags []string) *jsonReader {
	text = stringOrNonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return fmt.Appendf(nil, "%q", match)
	})
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, stepTags: stepTags}
	r.UseNumber()
	return r
}

// readJSONLines reads one record after another.
func readJSONLines(text []byte, s source) ([]point, error) {
	r := newJSONReader(text, s.stepTags)
	return r.finish(r.records())
}

// readJSON reads an array of records, or a single one.
func readJSON(text []byte, s source) ([]point, error) {
	r := newJSONReader(text, s.stepTags)
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		return r.finish(r.records())
	}
	err := r.array()
	if err == nil && len(bytes.TrimSpace(r.text[r.InputOffset():])) > 0 {
		err = errors.New("more text follows the array")
	}
	return r.finish(err)
}

// readTrainerState reads the log_history of transformers' trainer_state.json.
func readTrainerState(text []byte, s source) ([]point, error) {
	r := newJSONReader(text, s.stepTags)
	err := r.expect('{')
	for err == nil {
		var key json.Token
		switch key, err = r.Token(); {
		case key == "log_history":
			return r.finish(r.array())
		case key == json.Delim('}'):
			return nil, errors.New("it has no log_history")
		case err == nil:
			err = r.Decode(new(json.RawMessage))
		}
	}
	return r.finish(err)
}

func (r *jsonReader) finish(err error) ([]point, error) {
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return r.points, errCutShort
	case err != nil:
		read := bytes.TrimLeft(r.text[r.InputOffset():], ", \t\r\n")
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(r.text[:len(r.text)-len(read)], []byte("\n")), err)
	}
	return r.points, nil
}

func (r *jsonReader) expect(delimiter json.Delim) error {
	token, err := r.Token()
	if err == nil && token != delimiter {
		return fmt.Errorf("expected %s", delimiter)
	}
	return err
}

func (r *jsonReader) records() error {
	for {
		var value any
		if err := r.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := r.add(value); err != nil {
			return err
		}
	}
}

func (r *jsonReader) array() error {
	if err := r.expect('['); err != nil {
		return err
	}
	for r.More() {
		var value any
		if err := r.Decode(&value); err != nil {
			return err
		}
		if _, isNumber := value.(json.Number); isNumber && int(r.InputOffset()) == len(r.text) {
			return io.ErrUnexpectedEOF // more digits may have been coming
		}
		if err := r.add(value); err != nil {
			return err
		}
	}
	return r.expect(']')
}

// add takes a record. A bare value is a loss.
func (r *jsonReader) add(value any) error {
	if _, ok := value.([]any); ok {
		return errors.New("expected a record or a number, not an array")
	}
	object, ok := value.(map[string]any)
	if !ok {
		object = map[string]any{Loss: []any{value}}
	}
	var rows []record
	if err := flatten(&rows, "", object, 0); err != nil {
		return err
	}
	for _, row := range rows {
		points, err := row.points(r.stepTags)
		if err != nil {
			return err
		}
		r.points = append(r.points, points...)
	}
	return nil
}

// flatten joins nested names with "/", and puts the i-th item of each list into rows[i].
func flatten(rows *[]record, prefix string, object map[string]any, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("objects are nested more than %d deep", maxNesting)
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch value := object[key].(type) {
		case map[string]any:
			if err := flatten(rows, prefix+key+"/", value, depth+1); err != nil {
				return err
			}
		case []any:
			for i, item := range value {
				setCell(rows, i, prefix+key, item)
			}
		case nil:
			setCell(rows, 0, prefix+key, null)
		default:
			setCell(rows, 0, prefix+key, value)
		}
	}
	return nil
}

func setCell(rows *[]record, i int, tag string, value any) {
	if i == len(*rows) {
		*rows = append(*rows, record{})
	}
	if value == nil {
		value = "NaN" // strict writers have no other way to keep its place in a list
	}
	(*rows)[i][tag] = fmt.Sprint(value)
}
