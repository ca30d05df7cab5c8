package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Dict is Python's dict, which keeps the order of its keys.
type Dict []Item

// Item is an entry of a Dict.
type Item struct{ Key, Value any }

// Get looks a key up.
func (d Dict) Get(key any) (value any, ok bool) {
	if i := d.find(key); i >= 0 {
		return d[i].Value, true
	}
	return nil, false
}

// With returns a copy in which key has that value.
func (d Dict) With(key, value any) Dict {
	d = slices.Clone(d)
	d.set(key, value)
	return d
}

// Without returns a copy that lacks the keys.
func (d Dict) Without(keys ...any) Dict {
	return slices.DeleteFunc(slices.Clone(d), func(item Item) bool { return contains(keys, item.Key) })
}

func (d Dict) find(key any) int {
	if text, ok := key.(string); ok {
		return slices.IndexFunc(d, func(item Item) bool { return item.Key == text })
	}
	return slices.IndexFunc(d, func(item Item) bool { return equal(item.Key, key, 0) })
}

func (d *Dict) set(key, value any) {
	if i := d.find(key); i >= 0 {
		(*d)[i].Value = value
	} else {
		*d = append(*d, Item{key, value})
	}
}

func (d Dict) each(part func(Item) any) view {
	parts := make(view, len(d))
	for i, item := range d {
		parts[i] = part(item)
	}
	return parts
}

func (d Dict) keys() view  { return d.each(func(item Item) any { return item.Key }) }
func (d Dict) pairs() view { return d.each(func(item Item) any { return tuple{item.Key, item.Value} }) }

// The types that only templates make.
type (
	undefined struct{ name string }
	tuple     []any
	view      []any                 // a range, or a dict's keys, values or items
	generator struct{ items []any } // is true even if empty, has no length, and yields its items once
	markup    string                // from the safe filter; it escapes text that is added to it
	namespace struct{ Dict }
	function  func(arguments) any
	loop      struct {
		items []any
		index int
	}
)

func describe(value any) string {
	switch value := value.(type) {
	case nil:
		return "none"
	case undefined:
		return value.name + ", which is undefined"
	case bool, int, float64:
		return toText(value)
	case string, markup:
		return "a string"
	case []any, tuple:
		return "a list"
	case Dict:
		return "a dict"
	case function:
		return "a function"
	}
	return "an object"
}

// as insists on a type, which want describes.
func as[T any](value any, want string) T {
	typed, ok := value.(T)
	if !ok {
		fail("expected %s, not %s", want, describe(value))
	}
	return typed
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func asString(value any) string { return as[string](value, "a string") }
func asInt(value any) int       { return as[int](value, "a whole number") }

// plain takes the mark off markup.
func plain(value any) any {
	if text, ok := value.(markup); ok {
		return string(text)
	}
	return value
}

// elements are those of a list, a tuple or a view.
func elements(value any) ([]any, bool) {
	switch value := value.(type) {
	case []any:
		return value, true
	case tuple:
		return value, true
	case view:
		return value, true
	}
	return nil, false
}

func size(value any) (n int, ok bool) {
	switch value := plain(value).(type) {
	case undefined:
		return 0, true
	case string:
		return utf8.RuneCountInString(value), true
	case Dict:
		return len(value), true
	}
	items, ok := elements(value)
	return len(items), ok
}

func isTrue(value any) bool {
	switch value := value.(type) {
	case nil:
		return false
	case bool:
		return value
	case string:
		return value != ""
	}
	if x, ok := toFloat(value); ok {
		return x != 0
	}
	n, sized := size(value)
	return n > 0 || !sized
}

func iterate(value any) []any {
	switch value := plain(value).(type) {
	case undefined:
		return nil
	case string:
		return toList(strings.Split(value, ""))
	case Dict:
		return value.keys()
	case *generator:
		defer func() { value.items = nil }()
		return value.items
	}
	items, ok := elements(value)
	if !ok {
		fail("cannot loop over %s", describe(value))
	}
	return items
}

func toList(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}
