package record

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// Number is a JSON number, or one of the strings "nan", "inf" and "-inf".
type Number float64

// UnmarshalJSON reads either.
func (n *Number) UnmarshalJSON(text []byte) error {
	x, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*n = Number(x)
	return err
}

// Or is the number, or fallback for one that was not recorded.
func (n *Number) Or(fallback float64) float64 {
	if n == nil {
		return fallback
	}
	return float64(*n)
}

// Floats are stored as little-endian fp32, in base64. Those that were read may share memory, and must not be changed.
type Floats []float32

// MarshalJSON encodes them.
func (f Floats) MarshalJSON() ([]byte, error) {
	raw := []byte{}
	for _, x := range f {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(x))
	}
	return json.Marshal(raw)
}

// UnmarshalJSON decodes them.
func (f *Floats) UnmarshalJSON(text []byte) error {
	var raw []byte
	if err := json.Unmarshal(text, &raw); err != nil || raw == nil {
		return err
	}
	if len(raw)%4 != 0 {
		return errors.New("a list of floats ends within one")
	}
	*f = make(Floats, len(raw)/4)
	for i := range *f {
		(*f)[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return nil
}
