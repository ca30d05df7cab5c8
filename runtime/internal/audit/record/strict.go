package record

//go:generate go test -run TestThePythonSideFollowsTheSchema -update

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Python writes half of a surrogate pair as it is, as for a path that is not UTF-8.
var lenientText = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// decode reads one line, and refuses it unless it has exactly the schema's shape.
func (p *Process) decode(text []byte, pool *samplePool) (any, error) {
	var l line
	if err := json.Unmarshal(text, &l, lenientText, pool.option); err != nil {
		return nil, err
	}
	for field, record := range reflect.ValueOf(l).Fields() {
		if record.IsNil() {
			continue
		}
		tokens, name := jsontext.NewDecoder(bytes.NewBuffer(text), lenientText), jsonName(field)
		_, _ = tokens.ReadToken() // the text is known to be an object
		if key, _ := tokens.ReadToken(); key.String() != name {
			break
		} else if err := p.conform(tokens, field.Type); err != nil {
			return nil, fmt.Errorf("%s%w", name, err)
		} else if tokens.PeekKind() == '}' {
			return record.Interface(), nil
		}
	}
	return nil, errors.New("a record is of no known kind")
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// conform finds what Unmarshal lets through: a key that is unknown or missing, and a null. Its error goes on from a path.
func (p *Process) conform(tokens *jsontext.Decoder, t reflect.Type) (err error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kind := tokens.PeekKind()
	if _, err = tokens.ReadToken(); kind == 'n' {
		return errors.New(" is null")
	} else if kind != '[' && kind != '{' {
		return err
	} else if t.Kind() == reflect.Struct {
		return p.conformFields(tokens, t)
	}
	for err == nil && tokens.PeekKind() != ']' && tokens.PeekKind() != '}' {
		if kind == '{' {
			_, err = tokens.ReadToken()
		}
		err = cmp.Or(err, p.conform(tokens, t.Elem()))
	}
	if err == nil {
		_, err = tokens.ReadToken()
	}
	return err
}

func (p *Process) conformFields(tokens *jsontext.Decoder, t reflect.Type) error {
	fields, seen, unknown := fieldsOf(t), uint64(0), ""
	for tokens.PeekKind() != '}' {
		key, err := tokens.ReadValue()
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == string(key) })
		switch {
		case err != nil:
		case i < 0:
			unknown = string(key)
			err = tokens.SkipValue()
		case tokens.PeekKind() == 'n' && (fields[i].mayBeNull || p.Gaps[fields[i].by] != ""):
			seen, err = seen|1<<i, tokens.SkipValue()
		default:
			if seen, err = seen|1<<i, p.conform(tokens, fields[i].t); err != nil {
				return fmt.Errorf(".%s%w", strings.Trim(fields[i].key, `"`), err)
			}
		}
		if err != nil {
			return err
		}
	}
	for i, f := range fields {
		if seen&(1<<i) == 0 {
			return fmt.Errorf(" lacks %s", f.key)
		}
	}
	if unknown != "" {
		return fmt.Errorf(" has the unknown key %s", unknown)
	}
	_, err := tokens.ReadToken()
	return err
}

// field is one of a struct's, of which there are at most 64. Its key is in quotes.
type field struct {
	key       string
	t         reflect.Type
	mayBeNull bool
	by        Collector
}

var knownFields sync.Map

func fieldsOf(t reflect.Type) (fields []field) {
	if known, has := knownFields.Load(t); has {
		return known.([]field)
	}
	for f := range t.Fields() {
		if _, tagged := f.Tag.Lookup("null"); jsonName(f) != "-" {
			fields = append(fields, field{`"` + jsonName(f) + `"`, f.Type, tagged || f.Type.Kind() == reflect.Pointer, Collector(f.Tag.Get("by"))})
		}
	}
	knownFields.Store(t, fields)
	return fields
}
