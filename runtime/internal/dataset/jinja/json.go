package jinja

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// jsonStyle holds the arguments of Python's json.dumps.
type jsonStyle struct {
	ascii, sortKeys, indented bool
	margin, comma, colon      string
}

func newJSONStyle(a arguments) jsonStyle {
	v := a.bind("ensure_ascii", "indent", "separators", "sort_keys")
	style := jsonStyle{ascii: isGiven(v[0]), sortKeys: isGiven(v[3]), comma: ", ", colon: ": "}
	if or(v[1], nil) != nil {
		style.indented, style.margin, style.comma = true, indentation(v[1]), ","
	}
	if or(v[2], nil) != nil {
		style.comma, style.colon = asString(item(v[2], 0)), asString(item(v[2], 1))
	}
	return style
}

// ToJSON writes a value as Python does, keeping the order of keys and the point of a whole float.
func ToJSON(value any) (_ json.RawMessage, err error) {
	defer catch(&err, new(1))
	return []byte(newJSONStyle(arguments{}).write(value, 0)), nil
}

var jsonSpelling = strings.NewReplacer("None", "null", "True", "true", "False", "false", "nan", "NaN", "inf", "Infinity")

func (j jsonStyle) write(value any, depth int) string {
	checkDepth(depth)
	switch value := plain(value).(type) {
	case nil, bool, int, float64:
		return jsonSpelling.Replace(repr(value, 0))
	case string:
		return j.quote(value)
	case []any, tuple:
		return "[" + j.items(iterate(value), depth, func(item any) string { return j.write(item, depth+1) }) + "]"
	case ordered.Map:
		pairs := []any(pairsOf(value))
		if j.sortKeys {
			pairs = sorted(pairs, sortKey(true, 0), false)
		}
		return "{" + j.items(pairs, depth, func(pair any) string {
			key, ok := item(pair, 0).(string)
			if !ok {
				key = j.write(item(pair, 0), depth+1)
			}
			return j.quote(key) + j.colon + j.write(item(pair, 1), depth+1)
		}) + "}"
	}
	fail("JSON cannot hold %s", describe(value))
	return ""
}

func (j jsonStyle) items(items []any, depth int, write func(any) string) string {
	if !j.indented || len(items) == 0 {
		return join(items, j.comma, write)
	}
	outer := "\n" + repeat(j.margin, depth)
	return outer + j.margin + join(items, j.comma+outer+j.margin, write) + outer
}

func (j jsonStyle) quote(text string) string {
	const escaped, letters = "\"\\\n\r\t\b\f", `"\nrtbf`
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch i := strings.IndexRune(escaped, r); {
		case i >= 0:
			out.WriteString(`\` + letters[i:i+1])
		case r < ' ' || j.ascii && r > '~':
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	out.WriteByte('"')
	return out.String()
}
