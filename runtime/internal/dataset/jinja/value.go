package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// find is the place of a key as Python compares them, for which 1 is 1.0, or -1.
func find(dict ordered.Map, key any) int {
	if text, ok := key.(string); ok {
		return dict.Index(text)
	}
	return slices.IndexFunc(dict, func(item ordered.Item) bool { return equal(item.Key, key, 0) })
}

func lookUp(dict ordered.Map, key any) (value any, ok bool) {
	if i := find(dict, key); i >= 0 {
		return dict[i].Value, true
	}
	return nil, false
}

func put(dict *ordered.Map, key, value any) {
	if i := find(*dict, key); i >= 0 {
		(*dict)[i].Value = value
	} else {
		*dict = append(*dict, ordered.Item{Key: key, Value: value})
	}
}

func keysOf(dict ordered.Map) view {
	return lists.Map(dict, func(item ordered.Item) any { return item.Key })
}

func pairsOf(dict ordered.Map) view {
	return lists.Map(dict, func(item ordered.Item) any { return tuple{item.Key, item.Value} })
}

// The types that only templates make.
type (
	undefined struct{ name string }
	tuple     []any
	view      []any                 // a range, or a dict's keys, values or items
	generator struct{ items []any } // is true even if empty, has no length, and yields its items once
	markup    string                // from the safe filter; it escapes text that is added to it
	namespace struct{ ordered.Map }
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
	case ordered.Map:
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
	case ordered.Map:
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
	case ordered.Map:
		return keysOf(value)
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

func toList(texts []string) []any { return lists.Map(texts, func(text string) any { return text }) }
