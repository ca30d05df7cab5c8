package jinja

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

var (
	casedWord = regexp.MustCompile(`[\p{Lu}\p{Ll}\p{Lt}]+`)
	titleWord = regexp.MustCompile(`[^-\s({\[<]+`)
)

func applyFilter(name string, value any, a arguments) any {
	switch name {
	case "trim", "upper", "lower", "capitalize":
		result := stringMethods[strings.Replace(name, "trim", "strip", 1)](toText(value), a)
		if is[markup](value) {
			return markup(asString(result))
		}
		return result
	case "replace":
		for i := range min(2, len(a.positional)) {
			a.positional[i] = toText(a.positional[i])
		}
		return replace(toText(value), a)
	case "default", "d":
		if v := a.bind("default_value", "boolean"); is[undefined](value) || isGiven(v[1]) && !isTrue(value) {
			return or(v[0], "")
		}
		return value
	case "tojson":
		return newJSONStyle(a).write(value, 0)
	case "format":
		return formatPercent(toText(value), tuple(a.positional))
	case "indent":
		return indent(asString(value), a)
	case "int", "float":
		return toNumber(name, value, a.bind("default")[0])
	case "join":
		v := a.bind("d", "attribute")
		return join(iterate(value), toText(or(v[0], "")), func(item any) string { return toText(follow(item, v[1])) })
	case "map":
		return mapItems(value, a)
	case "select", "reject", "selectattr", "rejectattr":
		return selectItems(name, value, a)
	case "sort":
		v := a.bind("reverse", "case_sensitive", "attribute")
		return sorted(iterate(value), sortKey(v[1], v[2]), isGiven(v[0]))
	case "dictsort":
		v := a.bind("case_sensitive", "by", "reverse")
		by := map[string]any{"key": 0, "value": 1}[asString(or(v[1], "key"))]
		return sorted(pairsOf(as[ordered.Map](value, "a dict")), sortKey(v[0], by), isGiven(v[2]))
	case "unique":
		v := a.bind("case_sensitive", "attribute")
		return unique(iterate(value), sortKey(v[0], v[1]))
	}
	result := applyBareFilter(name, value)
	a.bind()
	return result
}

// applyBareFilter has the filters that take no argument.
func applyBareFilter(name string, value any) any {
	switch name {
	case "length", "count":
		n, ok := size(value)
		if !ok {
			fail("%s has no length", describe(value))
		}
		return n
	case "string":
		if is[markup](value) {
			return value
		}
		return toText(value)
	case "safe":
		return markup(toText(value))
	case "escape", "e":
		return escape(value)
	case "title":
		return titleWord.ReplaceAllStringFunc(toText(value), func(word string) string {
			_, n := utf8.DecodeRuneInString(word)
			return upper(word[:n]) + lower(word[n:])
		})
	case "list":
		return iterate(value)
	case "items":
		if is[undefined](value) {
			return &generator{}
		}
		return &generator{pairsOf(as[ordered.Map](value, "a dict"))}
	case "first":
		return item(iterate(value), 0)
	case "last":
		return item(iterate(value), -1)
	case "reverse":
		if text, ok := value.(string); ok {
			return reversed(text)
		}
		return &generator{iterate(slice(iterate(value), nil, nil, -1))}
	case "min", "max":
		return item(sorted(iterate(value), sortKey(false, nil), name == "max"), 0)
	case "abs":
		return arithmetic("*", value, compare(value, 0))
	}
	fail("the filter %.40q is not supported", name)
	return nil
}

// follow reads an attribute argument, such as "function.name".
func follow(value, path any) any {
	text, isText := path.(string)
	switch {
	case or(path, nil) == nil:
		return value
	case !isText:
		return item(value, path)
	case strings.Contains(text, ","):
		fail("several attributes are not supported")
	}
	for part := range strings.SplitSeq(text, ".") {
		if index, err := strconv.Atoi(part); err == nil {
			value = item(value, index)
		} else {
			value = item(value, part)
		}
	}
	return value
}

func sortKey(caseSensitive, path any) func(any) any {
	return func(value any) any {
		key := follow(value, path)
		if text, ok := key.(string); ok && !isGiven(caseSensitive) {
			return lower(text)
		}
		return key
	}
}

func sorted(items []any, key func(any) any, reverse bool) []any {
	return slices.SortedStableFunc(slices.Values(items), func(a, b any) int {
		if a, b = key(a), key(b); reverse {
			a, b = b, a
		}
		if equal(a, b, 0) {
			return 0
		}
		return compare(a, b)
	})
}

func unique(items []any, key func(any) any) *generator {
	var seen, kept []any
	for _, item := range items {
		if !contains(seen, key(item)) {
			seen, kept = append(seen, key(item)), append(kept, item)
		}
	}
	return &generator{kept}
}

// itemsIfAny is for the filters that take any false value, none too, for no items.
func itemsIfAny(value any) []any {
	if !isTrue(value) {
		return nil
	}
	return iterate(value)
}

func mapItems(value any, a arguments) *generator {
	var mapped []any
	for _, item := range itemsIfAny(value) {
		if len(a.positional) > 0 {
			item = applyFilter(asString(a.positional[0]), item, arguments{a.positional[1:], a.named})
		} else {
			v := a.bind("attribute", "default")
			if item = follow(item, v[0]); is[undefined](item) && or(v[1], nil) != nil {
				item = v[1]
			}
		}
		mapped = append(mapped, item)
	}
	return &generator{mapped}
}

func selectItems(name string, value any, a arguments) *generator {
	var path any
	rest := a.positional
	if strings.HasSuffix(name, "attr") {
		if len(rest) == 0 {
			fail("%s needs an attribute", name)
		}
		path, rest = rest[0], rest[1:]
	}
	var kept []any
	for _, item := range itemsIfAny(value) {
		subject := follow(item, path)
		passes := isTrue(subject)
		if len(rest) > 0 {
			passes = applyTest(asString(rest[0]), subject, arguments{rest[1:], a.named})
		}
		if passes == strings.HasPrefix(name, "select") {
			kept = append(kept, item)
		}
	}
	return &generator{kept}
}

var lineBreak = regexp.MustCompile(`\r\n|[\n\r\v\f\x1c-\x1e\x{85}\x{2028}\x{2029}]`)

func indent(text string, a arguments) string {
	v := a.bind("width", "first", "blank")
	margin := indentation(or(v[0], 4))
	lines := lineBreak.Split(text, -1)
	checkSize(len(text) + len(lines)*len(margin))
	for i, line := range lines {
		if i == 0 && isGiven(v[1]) || i > 0 && (line != "" || isGiven(v[2])) {
			lines[i] = margin + line
		}
	}
	return strings.Join(lines, "\n")
}

func indentation(width any) string {
	if text, ok := width.(string); ok {
		return text
	}
	return repeat(" ", asInt(width))
}

func toNumber(kind string, value, fallback any) any {
	x, ok := toFloat(value)
	if text, isText := plain(value).(string); isText {
		var err error
		x, err = strconv.ParseFloat(strings.ReplaceAll(strings.TrimFunc(text, isSpace), "_", ""), 64)
		ok = err == nil && !strings.ContainsAny(text, "xX")
	}
	switch {
	case is[undefined](value):
		fail("cannot make a number of %s", describe(value))
	case kind == "float" && ok:
		return x
	case kind == "float":
		return or(fallback, 0.0)
	case !ok || math.IsNaN(x):
		return or(fallback, 0)
	case math.Abs(x) >= maxWhole:
		fail("whole numbers beyond 2^53 are not supported")
	}
	return int(x)
}
