package data

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// object is a row, or a part of one, as its file has it. Templates print keys in that order.
type object = ordered.Map

// fields reads an object, and remembers which of its keys were read.
type fields struct {
	object object
	read   []bool
}

func fieldsOf(o object) fields { return fields{o, make([]bool, len(o))} }

func asFields(value any) (fields, error) {
	o, err := ordered.AsMap(value)
	return fieldsOf(o), err
}

// indexOf finds a field, in another letter case too, or is -1.
func indexOf(o object, name string) int {
	if i := o.Index(name); i >= 0 {
		return i
	}
	return slices.IndexFunc(o, func(item ordered.Item) bool { return strings.EqualFold(strings.TrimSpace(item.Name()), name) })
}

// peek is get, but does not count as reading.
func (f fields) peek(name string) any {
	if i := indexOf(f.object, name); i >= 0 {
		return f.object[i].Value
	}
	return nil
}

// get is nil if the field is absent or null.
func (f fields) get(name string) any {
	i := indexOf(f.object, name)
	if i < 0 {
		return nil
	}
	f.read[i] = true
	return f.object[i].Value
}

func (f fields) has(name string) bool { return f.peek(name) != nil }

// firstSet is the first of names whose field is set, or "".
func (f fields) firstSet(names ...string) string {
	return lists.Find(names, func(name string) bool { return isSet(f.peek(name)) })
}

// isSet is false for the null, empty text or empty list that a table holds for an unused column.
func isSet(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0
	}
	return value != nil && value != "" && value != "[]"
}

// unread gives the fields that nothing has read, less the null ones.
func (f fields) unread() (rest object) {
	for i, item := range f.object {
		if !f.read[i] && item.Value != nil {
			rest = append(rest, item)
		}
	}
	return rest
}

func (f fields) text(name string) (string, error) {
	text, ok := f.get(name).(string)
	if !ok {
		return "", f.mismatch(name, "text")
	}
	return text, nil
}

// optionalText is "" for a field that is absent or null.
func (f fields) optionalText(name string) (string, error) {
	if !f.has(name) {
		return "", nil
	}
	return f.text(name)
}

// fromCell gives the list or object that a text holds as JSON, and any other value as it is.
func fromCell(value any) any {
	if text, ok := value.(string); ok && strings.IndexAny(strings.TrimSpace(text), "[{") == 0 {
		if inner, err := ordered.ParseJSON([]byte(text)); err == nil {
			return inner
		}
	}
	return value
}

func (f fields) list(name string) ([]any, error) {
	items, ok := fromCell(f.get(name)).([]any)
	if !ok {
		return nil, f.mismatch(name, "a list")
	}
	return items, nil
}

// optionalObjects reads a list of objects, each of which may be JSON text.
func (f fields) optionalObjects(name string) ([]any, error) {
	if !isSet(f.get(name)) {
		return nil, nil
	}
	items, err := f.list(name)
	objects := make([]any, len(items))
	for i, item := range items {
		if objects[i], err = ordered.AsMap(fromCell(item)); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return objects, err
}

func (f fields) integers(name string) ([]int32, error) {
	items, err := f.list(name)
	if err != nil {
		return nil, err
	}
	integers := make([]int32, len(items))
	for i, item := range items {
		n, ok := ordered.Number(item)
		if !ok || n != math.Trunc(n) || math.Abs(n) > math.MaxInt32 {
			return nil, fmt.Errorf("%s[%d] is %s, not a 32-bit whole number", name, i, ordered.Describe(item))
		}
		integers[i] = int32(n)
	}
	return integers, nil
}

func (f fields) mismatch(name, want string) error {
	if indexOf(f.object, name) >= 0 {
		return fmt.Errorf("the field %q is %s, not %s", name, ordered.Describe(f.peek(name)), want)
	}
	names := lists.Map(f.object, ordered.Item.Name)
	slices.Sort(names)
	return fmt.Errorf("the field %q is missing; the fields are %.40q", name, names[:min(len(names), maxNamesShown)])
}

// truth reads a flag: true or false, or 1 or 0.
func truth(value any) (on, ok bool) {
	if n, isNumber := ordered.Number(value); isNumber {
		return n == 1, n == 0 || n == 1
	}
	if text, isText := value.(string); isText {
		on, err := strconv.ParseBool(text)
		return on, err == nil
	}
	on, ok = value.(bool)
	return on, ok
}
