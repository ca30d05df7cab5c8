package files

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// withoutNulls is for a table's structs, which have a null for every key that only other rows had.
func withoutNulls(o ordered.Map) ordered.Map {
	return slices.DeleteFunc(o, func(item ordered.Item) bool { return item.Value == nil })
}

// jsonOrText reads a cell of the JSON type, which datasets gives to values whose shape varies.
func jsonOrText(cell []byte) any {
	if value, err := ordered.ParseJSON(cell); err == nil {
		return value
	}
	return string(cell)
}

// catchPanic turns a library's panic on malformed input into an error. Defer it.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}
