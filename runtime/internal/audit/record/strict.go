package record

//go:generate go test -run TestThePythonSideFollowsTheSchema -update

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// decode reads one line, and refuses it unless it has exactly the schema's shape.
func (p *Process) decode(text []byte) (any, error) {
	var l line
	var plain map[string]any
	if err := errors.Join(json.Unmarshal(text, &plain), json.Unmarshal(text, &l)); err != nil {
		return nil, err
	}
	for field, record := range reflect.ValueOf(l).Fields() {
		if name := jsonName(field); !record.IsNil() && len(plain) == 1 {
			return record.Interface(), p.conform(plain[name], field.Type, name)
		}
	}
	return nil, errors.New("a record is of no known kind")
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// conform finds what encoding/json lets through: a key that is unknown or missing, and a null.
func (p *Process) conform(value any, t reflect.Type, path string) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch value := value.(type) {
	case nil:
		return fmt.Errorf("%s is null", path)
	case []any:
		for _, element := range value {
			if err := p.conform(element, t.Elem(), path); err != nil {
				return err
			}
		}
	case map[string]any:
		if t.Kind() == reflect.Struct {
			return p.conformFields(value, t, path)
		}
		for _, element := range value {
			if err := p.conform(element, t.Elem(), path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Process) conformFields(object map[string]any, t reflect.Type, path string) error {
	for field := range t.Fields() {
		name := jsonName(field)
		value, present := object[name]
		_, tagged := field.Tag.Lookup("null")
		mayBeNull := tagged || field.Type.Kind() == reflect.Pointer || p.Gaps[Collector(field.Tag.Get("by"))] != ""
		switch delete(object, name); {
		case name == "-" || present && value == nil && mayBeNull:
		case !present:
			return fmt.Errorf("%s lacks %q", path, name)
		default:
			if err := p.conform(value, field.Type, path+"."+name); err != nil {
				return err
			}
		}
	}
	for name := range object {
		return fmt.Errorf("%s has the unknown key %q", path, name)
	}
	return nil
}
