package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
)

// maxNesting bounds the depth of a row's lists and objects.
const maxNesting = 100

var (
	errTooDeep = fmt.Errorf("it nests over %d levels deep", maxNesting)
	decoders   = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
)

// parseJSON keeps the order of keys, and tells 1 from 1.0, as Python does. A key given twice is an error.
func parseJSON(text []byte) (any, error) {
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)) // half an escaped emoji becomes U+FFFD
	value, err := readValue(decoder)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the value")
	}
	return value, nil
}

func readValue(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '[', '{':
		return readMembers(decoder, token.Kind() == '{')
	case '"':
		return token.String(), nil
	case '0':
		digits := token.String()
		if n, err := strconv.Atoi(digits); err == nil {
			return n, nil
		}
		return strconv.ParseFloat(digits, 64)
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil
}

func readMembers(decoder *jsontext.Decoder, named bool) (any, error) {
	if decoder.StackDepth() > maxNesting {
		return nil, errTooDeep
	}
	members := []any{}
	for kind := decoder.PeekKind(); kind != ']' && kind != '}'; kind = decoder.PeekKind() {
		member, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	if _, err := decoder.ReadToken(); err != nil || !named {
		return members, err
	}
	o := make(object, len(members)/2)
	for i := range o {
		o[i] = jinja.Item{Key: members[2*i], Value: members[2*i+1]}
	}
	return o, nil
}

// fromSpec converts a value of a job, where keys have no order and every number is a float.
func fromSpec(value any) any {
	switch value := value.(type) {
	case map[string]any:
		o := object{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			o = append(o, jinja.Item{Key: key, Value: fromSpec(value[key])})
		}
		return o
	case []any:
		return convertEach(value, fromSpec)
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1<<53 {
			return int(value)
		}
	}
	return fromScalar(value)
}

func convertEach(values []any, convert func(any) any) []any {
	converted := make([]any, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// fromScalar converts the numbers, bytes and dates of typed tables.
func fromScalar(value any) any {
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

// withoutNulls is for a table's structs, which have a null for every key that only other rows had.
func withoutNulls(o object) object {
	return slices.DeleteFunc(o, func(item jinja.Item) bool { return item.Value == nil })
}

// jsonOrText reads a cell of the JSON type, which datasets gives to values whose shape varies.
func jsonOrText(cell []byte) any {
	if value, err := parseJSON(cell); err == nil {
		return value
	}
	return string(cell)
}
