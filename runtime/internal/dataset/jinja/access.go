package jinja

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// attribute is object.name, which prefers a method to an item: a schema's .items is the dict's method.
func attribute(object any, name string) any {
	if value, ok := member(object, name); ok {
		return value
	}
	if dict, ok := object.(ordered.Map); ok {
		if value, ok := dict.Get(name); ok {
			return value
		}
	}
	return undefined{name}
}

// item is object[key], which prefers an item to a method.
func item(object, key any) any {
	if dict, ok := object.(ordered.Map); ok {
		if value, ok := lookUp(dict, key); ok {
			return value
		}
	}
	if name, ok := key.(string); ok {
		return attribute(object, name)
	}
	if is[undefined](object) {
		fail("cannot index %s", describe(object))
	}
	if i, ok := toInt(key); ok && !is[ordered.Map](object) {
		if n, sized := size(object); sized && -n <= i && i < n {
			return iterate(object)[(i+n)%n]
		}
	}
	return undefined{"the item"}
}

func member(object any, name string) (any, bool) {
	switch object := object.(type) {
	case undefined:
		fail("cannot read %s of %s", name, describe(object))
	case *namespace:
		return object.Get(name)
	case *loop:
		return object.member(name), true
	case string:
		return stringMethod(object, name)
	case markup:
		fail("attributes of a safe string are not supported")
	case ordered.Map:
		return dictMethod(object, name)
	case []any, tuple:
		return listMethod(iterate(object), name)
	}
	return nil, false
}

func (l *loop) member(name string) any {
	left := len(l.items) - l.index
	switch {
	case name == "index":
		return l.index + 1
	case name == "index0":
		return l.index
	case name == "revindex":
		return left
	case name == "revindex0":
		return left - 1
	case name == "first":
		return l.index == 0
	case name == "last":
		return left == 1
	case name == "length":
		return len(l.items)
	case name == "previtem" && l.index > 0:
		return l.items[l.index-1]
	case name == "nextitem" && left > 1:
		return l.items[l.index+1]
	case slices.Contains([]string{"cycle", "changed", "depth", "depth0"}, name):
		fail("loop.%s is not supported", name)
	}
	return undefined{"loop." + name}
}

func slice(object, from, to, by any) any {
	n, sized := size(object)
	if !sized || is[ordered.Map](object) || is[undefined](object) || is[markup](object) {
		fail("cannot slice %s", describe(object))
	}
	step, low, high := 1, 0, n
	if by != nil {
		step = asInt(by)
	}
	if step < 0 {
		low, high = -1, n-1
	}
	bound := func(value any, isLow bool) int {
		switch {
		case value == nil && isLow:
			return low
		case value == nil:
			return high
		case asInt(value) < 0:
			return max(low, asInt(value)+n)
		}
		return min(high, asInt(value))
	}
	items, picked := iterate(object), []any{}
	for i := range steps(bound(from, step > 0), bound(to, step < 0), step) {
		picked = append(picked, items[i])
	}
	switch object.(type) {
	case string:
		return join(picked, "", toText)
	case tuple:
		return tuple(picked)
	}
	return picked
}

// steps is Python's range.
func steps(from, to, by int) func(yield func(int) bool) {
	if by == 0 || max(by, -by) > maxWhole {
		fail("the step cannot be %d", by)
	}
	return func(yield func(int) bool) {
		for i := from; (by > 0 && i < to || by < 0 && i > to) && yield(i); {
			i += by
		}
	}
}

func join(items []any, separator string, text func(any) string) string {
	var out strings.Builder
	for i, item := range items {
		if i > 0 {
			out.WriteString(separator)
		}
		out.WriteString(text(item))
		checkSize(out.Len())
	}
	return out.String()
}
