// Package ordered holds JSON's values, with maps that keep the order of their keys, as Python's do.
// A value is nil, a bool, an int, a float64, a string, a []any or a Map.
package ordered

import "slices"

// Map is a row, a part of one, or a template's dict. Only a template makes keys that are not strings.
type Map []Item

// Item is an entry of a Map.
type Item struct{ Key, Value any }

// Name is the key, if that is a string.
func (item Item) Name() string {
	name, _ := item.Key.(string)
	return name
}

// Index is the place of a key, or -1.
func (m Map) Index(key string) int {
	return slices.IndexFunc(m, func(item Item) bool { return item.Key == key })
}

// Get looks a key up.
func (m Map) Get(key string) (value any, ok bool) {
	if i := m.Index(key); i >= 0 {
		return m[i].Value, true
	}
	return nil, false
}

// With returns a copy in which key has that value.
func (m Map) With(key string, value any) Map {
	if i := m.Index(key); i >= 0 {
		return slices.Replace(slices.Clone(m), i, i+1, Item{key, value})
	}
	return append(slices.Clip(m), Item{key, value})
}

// Without returns a copy that lacks the key.
func (m Map) Without(key string) Map {
	return slices.DeleteFunc(slices.Clone(m), func(item Item) bool { return item.Key == key })
}
