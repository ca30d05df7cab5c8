package ordered

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
)

// FromPlain converts what encoding/json decodes, such as a value of a job, where keys have no order and every number is a float.
func FromPlain(value any) any {
	switch value := value.(type) {
	case map[string]any:
		o := Map{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			o = append(o, Item{Key: key, Value: FromPlain(value[key])})
		}
		return o
	case []any:
		return lists.Map(value, FromPlain)
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1<<53 {
			return int(value)
		}
	}
	return FromScalar(value)
}

// FromScalar converts the numbers, bytes and dates of typed tables.
func FromScalar(value any) any {
	switch value := value.(type) {
	case nil, bool, int, float64, string:
		return value
	case []byte:
		return string(value)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanFloat():
		return v.Float()
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return int(min(v.Uint(), math.MaxInt))
	}
	return fmt.Sprint(value)
}

// AsMap says what a value is instead, if it is no Map.
func AsMap(value any) (Map, error) {
	o, ok := value.(Map)
	if !ok {
		return nil, fmt.Errorf("it is %s, not an object with named fields", Describe(value))
	}
	return o, nil
}

// Number reads an int or a float64.
func Number(value any) (float64, bool) {
	if n, ok := value.(int); ok {
		return float64(n), true
	}
	x, ok := value.(float64)
	return x, ok
}

// Describe names a value in an error.
func Describe(value any) string {
	if n, ok := Number(value); ok {
		return "the number " + strconv.FormatFloat(n, 'f', -1, 64)
	}
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("the text %.40q", value)
	case []any:
		return "a list"
	case Map:
		return "an object"
	}
	return fmt.Sprint(value)
}
