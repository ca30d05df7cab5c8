package settings

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

// Reader reads settings by paths such as "seed" and "parallel.data", with defaults filled in.
// It remembers whether it met an unknown value, so a rule can read freely and ask Sure once.
type Reader struct {
	values *Values
	unsure bool
}

// Read starts a new reader.
func (v *Values) Read() *Reader { return &Reader{values: v} }

// Sure reports whether everything read so far was known.
func (r *Reader) Sure() bool { return !r.unsure }

// find returns what is stated at path, with a nil Attr if nothing is, and the schema of that place.
func (r *Reader) find(path string) (Setting, *schema.Attr) {
	values, kind := r.values, r.values.Block.Schema
	if outer, inner, dotted := strings.Cut(path, "."); dotted {
		r.Has(outer)
		if attr := kind.Attr(outer); attr != nil {
			kind = attr.Input()
		} else {
			kind = kind.Block(outer)
		}
		if values, path = values.Nested[outer], inner; values == nil {
			return Setting{}, kind.Attr(path)
		}
	}
	r.unsure = r.unsure || values.Partial
	return values.Stated[path], kind.Attr(path)
}

// Has reports whether a setting is stated, or a nested block is enabled.
func (r *Reader) Has(path string) bool {
	if nested := r.values.Nested[path]; nested != nil {
		r.unsure = r.unsure || r.values.Partial || !nested.Stated["enabled"].Known()
		return true
	}
	setting, _ := r.find(path)
	if unknown, ok := setting.Value.(Unknown); ok && (!unknown.NotNull || setting.Attr.Schema.Type == schema.Reference) {
		r.unsure = true
	}
	return setting.Attr != nil
}

// Value is what is stated, or else the default. It is nil where there is neither, or it is unknown.
func (r *Reader) Value(path string) any {
	setting, attr := r.find(path)
	switch {
	case setting.Attr == nil:
		return attr.Default
	case !setting.Known():
		r.unsure = true
		return nil
	}
	return setting.Value
}

// Get is Value as a T, or T's zero value.
func Get[T any](r *Reader, path string) T {
	value, _ := r.Value(path).(T)
	return value
}

// Int reads a whole number.
func (r *Reader) Int(path string) int { return Get[int](r, path) }

// Float reads a number.
func (r *Reader) Float(path string) float64 { return Get[float64](r, path) }

// Bool reads a flag.
func (r *Reader) Bool(path string) bool { return Get[bool](r, path) }

// Text reads a string.
func (r *Reader) Text(path string) string { return Get[string](r, path) }

// Texts reads a list of strings.
func (r *Reader) Texts(path string) []string { return Get[[]string](r, path) }

// Blame returns the line of the first of paths that is stated, or else the block's header,
// and says where the others that are stated come from.
func (r *Reader) Blame(paths ...string) (hcl.Range, []diag.Value) {
	var at hcl.Range
	var others []diag.Value
	for _, path := range paths {
		setting, _ := r.find(path)
		switch {
		case setting.Attr == nil:
		case at.Filename == "":
			at = setting.Attr.Range
		default:
			place := setting.Attr.Range
			others = append(others, diag.Value{Expression: path, Value: fmt.Sprintf("set at %s:%d", place.Filename, place.Start.Line)})
		}
	}
	if at.Filename == "" {
		at = r.values.Block.Header
	}
	return at, others
}
