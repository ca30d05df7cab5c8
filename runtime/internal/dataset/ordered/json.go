package ordered

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxNesting bounds the depth of a row's lists and objects.
const maxNesting = 100

var (
	errTooDeep = fmt.Errorf("it nests over %d levels deep", maxNesting)
	decoders   = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
)

// ParseJSON keeps the order of keys, and tells 1 from 1.0, as Python does. A key given twice is an error.
func ParseJSON(text []byte) (any, error) {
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
	o := make(Map, len(members)/2)
	for i := range o {
		o[i] = Item{Key: members[2*i], Value: members[2*i+1]}
	}
	return o, nil
}
