package eval

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Every reference is an object of one type, so that a conditional can choose between any two.
// It holds its block and a run's results, which are null for other blocks.
const blockKey = "(declaration)"

var (
	blockType = cty.Capsule("declaration", reflect.TypeFor[syntax.Block]())

	noResults      = schema.Fill(schema.Results, cty.NullVal)
	awaitedResults = schema.Fill(schema.Results, func(ty cty.Type) cty.Value { return cty.UnknownVal(ty).RefineNotNull() })
)

func reference(block *syntax.Block, results map[string]cty.Value) cty.Value {
	attrs := maps.Clone(results)
	attrs[blockKey] = cty.CapsuleVal(blockType, block)
	return cty.ObjectVal(attrs)
}

// referent is the block that a value refers to, or nil.
func referent(value cty.Value) *syntax.Block {
	if !value.IsKnown() || value.IsNull() || !value.Type().IsObjectType() || !value.Type().HasAttribute(blockKey) {
		return nil
	}
	if held := value.GetAttr(blockKey); held.IsKnown() && !held.IsNull() && held.Type() == blockType {
		return held.EncapsulatedValue().(*syntax.Block)
	}
	return nil
}

// Results holds each finished run's results, as the JSON report writes them.
type Results map[string]json.RawMessage

func decodeResults(fields []schema.Field, encoded json.RawMessage) (map[string]cty.Value, error) {
	var byName map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &byName); err != nil {
		return nil, err
	}
	values := map[string]cty.Value{}
	for _, field := range fields {
		var err error
		if field.Fields == nil {
			values[field.Name], err = decodeResult(field.Type, byName[field.Name])
		} else {
			var inner map[string]cty.Value
			inner, err = decodeResults(field.Fields, byName[field.Name])
			values[field.Name] = cty.ObjectVal(inner)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.Name, err)
		}
	}
	return values, nil
}

func decodeResult(ty cty.Type, encoded json.RawMessage) (cty.Value, error) {
	var plain any
	err := json.Unmarshal(encoded, &plain)
	return fromPlain(ty, plain), err
}

func fromPlain(ty cty.Type, plain any) cty.Value {
	switch {
	case ty.IsListType():
		var elements []cty.Value
		list, _ := plain.([]any)
		for _, element := range list {
			elements = append(elements, fromPlain(ty.ElementType(), element))
		}
		if elements == nil {
			return cty.ListValEmpty(ty.ElementType())
		}
		return cty.ListVal(elements)
	case ty.IsMapType():
		entries := map[string]cty.Value{}
		object, _ := plain.(map[string]any)
		for key, element := range object {
			entries[key] = fromPlain(ty.ElementType(), element)
		}
		if len(entries) == 0 {
			return cty.MapValEmpty(ty.ElementType())
		}
		return cty.MapVal(entries)
	case ty == cty.Number:
		// NaN and the infinities arrive as strings, which ParseFloat reads as it does digits.
		if x, err := strconv.ParseFloat(fmt.Sprint(plain), 64); err == nil {
			return funcs.Number(x)
		}
		return cty.NullVal(ty)
	}
	return cty.StringVal(fmt.Sprint(plain))
}
