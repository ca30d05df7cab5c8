package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Float writes NaN and the infinities as strings, which JSON has no numbers for.
type Float float64

// MarshalJSON writes a number, or "NaN", "Infinity" or "-Infinity".
func (f Float) MarshalJSON() ([]byte, error) {
	switch x := float64(f); {
	case math.IsNaN(x):
		return json.Marshal("NaN")
	case math.IsInf(x, 1):
		return json.Marshal("Infinity")
	case math.IsInf(x, -1):
		return json.Marshal("-Infinity")
	default:
		return json.Marshal(x)
	}
}

// UnmarshalJSON reads what MarshalJSON writes.
func (f *Float) UnmarshalJSON(text []byte) error {
	x, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*f = Float(x)
	return err
}

// WriteJSON writes the report in the --json format.
func WriteJSON[T *Report | *Mutations](w io.Writer, r T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	return encoder.Encode(r)
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON(text []byte) (*Report, error) {
	var r Report
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, err
	}
	if r.FormatVersion != FormatVersion {
		return nil, fmt.Errorf("its format_version is %d, and this trainspec reads %d", r.FormatVersion, FormatVersion)
	}
	if r.Cases == nil || slices.Contains(r.Cases, nil) {
		return nil, errors.New("it has no list of cases")
	}
	return &r, nil
}
