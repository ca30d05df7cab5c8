package history

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// Number is a float64 that survives JSON: NaN and the infinities become strings.
type Number float64

// MarshalJSON writes a number or a string.
func (n Number) MarshalJSON() ([]byte, error) {
	if x := float64(n); math.IsNaN(x) || math.IsInf(x, 0) {
		return json.Marshal(strconv.FormatFloat(x, 'g', -1, 64))
	}
	return json.Marshal(float64(n))
}

// UnmarshalJSON reads either.
func (n *Number) UnmarshalJSON(text []byte) error {
	x, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*n = Number(x)
	return err
}
