package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Refusal says why an attribute does not take a value.
type Refusal struct {
	// Want completes "NAME must be ...". Hint is a sentence with a leading space.
	Want, Hint string
}

// Decode converts a wholly known value that is not null to the Go type of its attribute.
// References are left to the caller.
func Decode(attr *syntax.Attr, value cty.Value) (any, *Refusal) {
	switch kind := attr.Schema; kind.Type {
	case schema.Bool:
		flag, err := convert.Convert(value, cty.Bool)
		if err != nil {
			return nil, wrongType(kind)
		}
		return flag.True(), nil
	case schema.Int, schema.Number:
		return decodeNumber(kind, value)
	case schema.Rows:
		return decodeRows(kind, value)
	case schema.Object:
		if !IsMap(value) {
			return nil, wrongType(kind)
		}
		return decodeJSON(value)
	case schema.StringMap:
		return decodeStringMap(kind, value)
	case schema.Strings, schema.Arguments:
		return decodeStrings(kind, value)
	case schema.StringsOrMap:
		if IsMap(value) {
			return decodeStringMap(kind, value)
		}
		return decodeStrings(kind, value)
	case schema.StringOrList:
		if value.CanIterateElements() {
			return decodeStrings(kind, value)
		}
	}
	text, refusal := decodeString(attr.Schema, value)
	if refusal != nil {
		return nil, refusal
	}
	return interpret(attr, text)
}

// MayFit reports whether a value that is not known yet, of that type, can turn out to suit the attribute.
func MayFit(kind *schema.Attr, ty cty.Type) bool {
	want, primitive := map[schema.Type]cty.Type{schema.Bool: cty.Bool, schema.Int: cty.Number, schema.Number: cty.Number, schema.String: cty.String}[kind.Type]
	return !primitive || ty.Equals(want) || convert.GetConversionUnsafe(ty, want) != nil
}

func wrongType(kind *schema.Attr) *Refusal { return &Refusal{Want: string(kind.Type)} }

func decodeNumber(kind *schema.Attr, value cty.Value) (any, *Refusal) {
	number, err := convert.Convert(value, cty.Number)
	if err != nil {
		return nil, wrongType(kind)
	}
	x := funcs.Float(number)
	switch {
	case !kind.Range.Contains(x):
		return nil, &Refusal{Want: kind.Range.String()}
	case kind.Type == schema.Number:
		return x, nil
	case !big.NewFloat(x).IsInt():
		return nil, wrongType(kind)
	}
	return int(x), nil
}

func decodeString(kind *schema.Attr, value cty.Value) (string, *Refusal) {
	converted, err := convert.Convert(value, cty.String)
	if err != nil || converted.IsNull() {
		return "", wrongType(kind)
	}
	text := converted.AsString()
	switch {
	case !isInEnum(kind, text):
		refusal := &Refusal{Want: diag.Or(kind.Enum)}
		if nearest := diag.Nearest(text, kind.Enum); nearest != "" {
			refusal.Hint = fmt.Sprintf(" Did you mean %q?", nearest)
		}
		return "", refusal
	case text == "" && kind.Type != schema.Arguments:
		return "", &Refusal{Want: "a string that is not empty", Hint: " null leaves a setting out."}
	default:
		return text, nil
	}
}

func isInEnum(kind *schema.Attr, text string) bool {
	name, qualifier, _ := strings.Cut(text, ":")
	return kind.Enum == nil || slices.Contains(kind.Enum, text) || kind.Qualified && qualifier != "" && slices.Contains(kind.Enum, name)
}

func decodeStrings(kind *schema.Attr, value cty.Value) (any, *Refusal) {
	if !IsList(value) {
		return nil, wrongType(kind)
	}
	texts := []string{}
	for i, element := range value.AsValueSlice() {
		if element.IsNull() {
			return nil, &Refusal{Want: string(kind.Type), Hint: fmt.Sprintf(" Element %d is null.", i+1)}
		}
		text, refusal := decodeString(kind, element)
		if refusal != nil {
			return nil, refusal
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func decodeStringMap(kind *schema.Attr, value cty.Value) (any, *Refusal) {
	converted, err := convert.Convert(value, cty.Map(cty.String))
	if err != nil {
		return nil, wrongType(kind)
	}
	entries := map[string]string{}
	for key, element := range converted.Elements() {
		name := key.AsString()
		if !isInEnum(kind, name) {
			return nil, &Refusal{Want: fmt.Sprintf("a map without the key %q", name), Hint: diag.Suggest(name, kind.Enum)}
		}
		if !element.IsNull() {
			entries[name] = element.AsString()
		}
	}
	return entries, nil
}

func decodeRows(kind *schema.Attr, value cty.Value) (any, *Refusal) {
	if !IsList(value) || value.LengthInt() == 0 {
		return nil, &Refusal{Want: "a list of one or more objects"}
	}
	for i, row := range value.AsValueSlice() {
		if row.IsNull() || !IsMap(row) {
			return nil, &Refusal{Want: string(kind.Type), Hint: fmt.Sprintf(` Row %d is not one, such as { text = "..." }.`, i+1)}
		}
	}
	return decodeJSON(value)
}

func decodeJSON(value cty.Value) (any, *Refusal) {
	text, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
	if err != nil {
		return nil, &Refusal{Want: "data that JSON can hold"}
	}
	return json.RawMessage(text), nil
}

// IsList reports whether the value is a list, a tuple or a set.
func IsList(value cty.Value) bool {
	return value.Type().IsListType() || value.Type().IsTupleType() || value.Type().IsSetType()
}

// IsMap reports whether the value is a map or an object.
func IsMap(value cty.Value) bool { return value.Type().IsMapType() || value.Type().IsObjectType() }

// interpret reads the strings that stand for something else.
func interpret(attr *syntax.Attr, text string) (any, *Refusal) {
	switch kind := attr.Schema; {
	case kind.Type == schema.Duration:
		duration, err := parseDuration(text)
		if err != nil {
			return nil, &Refusal{Want: `a duration above zero, such as "90s" or "5m"`}
		}
		return duration, nil
	case kind.Type == schema.Pattern:
		pattern, err := regexp.Compile(text)
		if err != nil {
			return nil, &Refusal{Want: string(kind.Type), Hint: fmt.Sprintf(" There was an %v.", err)}
		}
		return pattern, nil
	case kind.Path != schema.NeverPath:
		return locate(attr, text), nil
	}
	return text, nil
}

func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err == nil && duration <= 0 {
		return 0, errors.New("not above zero")
	}
	return duration, err
}
