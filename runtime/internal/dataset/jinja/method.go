package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// forbidden is what the sandbox gives for a method that would change its object.
func forbidden(name string) (any, bool) {
	return undefined{name + ", a method that the sandbox forbids"}, true
}

func dictMethod(d ordered.Map, name string) (any, bool) {
	switch name {
	case "get", "items", "keys", "values", "copy":
	case "clear", "pop", "popitem", "setdefault", "update":
		return forbidden(name)
	default:
		return nil, false
	}
	return function(func(a arguments) any {
		if name == "get" {
			v := a.bind("", "")
			if value, ok := lookUp(d, v[0]); ok {
				return value
			}
			return or(v[1], nil)
		}
		switch a.bind(); name {
		case "items":
			return pairsOf(d)
		case "keys":
			return keysOf(d)
		case "values":
			return view(lists.Map(d, func(item ordered.Item) any { return item.Value }))
		}
		return d
	}), true
}

func listMethod(items []any, name string) (any, bool) {
	switch name {
	case "index":
		return function(func(a arguments) any {
			wanted := a.bind("")[0]
			i := slices.IndexFunc(items, func(item any) bool { return equal(item, wanted, 0) })
			if i < 0 {
				fail("%s is not in the list", describe(wanted))
			}
			return i
		}), true
	case "count", "copy":
		return unsupported("a list's " + name), true
	case "append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort":
		return forbidden(name)
	}
	return nil, false
}

var otherStringMethods = strings.Fields(`casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal isdigit
	isidentifier islower isnumeric isprintable isspace istitle isupper ljust partition rindex rjust rpartition splitlines swapcase translate zfill`)

var stringMethods = map[string]func(s string, a arguments) any{
	"strip":        func(s string, a arguments) any { return strings.TrimFunc(s, cutset(a)) },
	"lstrip":       func(s string, a arguments) any { return strings.TrimLeftFunc(s, cutset(a)) },
	"rstrip":       func(s string, a arguments) any { return strings.TrimRightFunc(s, cutset(a)) },
	"startswith":   func(s string, a arguments) any { return hasAffix(s, a, strings.HasPrefix) },
	"endswith":     func(s string, a arguments) any { return hasAffix(s, a, strings.HasSuffix) },
	"removeprefix": func(s string, a arguments) any { return strings.TrimPrefix(s, soleString(a)) },
	"removesuffix": func(s string, a arguments) any { return strings.TrimSuffix(s, soleString(a)) },
	"count":        func(s string, a arguments) any { return strings.Count(s, soleString(a)) },
	"find":         func(s string, a arguments) any { return characterIndex(s, strings.Index(s, soleString(a))) },
	"rfind":        func(s string, a arguments) any { return characterIndex(s, strings.LastIndex(s, soleString(a))) },
	"join":         func(s string, a arguments) any { return join(iterate(a.bind("")[0]), s, asString) },
	"split":        func(s string, a arguments) any { return toList(split(s, a.bind("sep", "maxsplit"))) },
	"rsplit":       splitFromRight,
	"upper":        recasing(upper),
	"lower":        recasing(lower),
	"capitalize":   recasing(capitalize),
	"title":        recasing(func(s string) string { return casedWord.ReplaceAllStringFunc(s, capitalize) }),
	"replace":      replace,
	"format":       formatBraces,
}

func stringMethod(s, name string) (any, bool) {
	if method := stringMethods[name]; method != nil {
		return function(func(a arguments) any { return method(s, a) }), true
	}
	return unsupported("a string's " + name), slices.Contains(otherStringMethods, name)
}

func soleString(a arguments) string { return asString(a.bind("")[0]) }

// isSpace is Python's, which counts the four separators from U+001C.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func cutset(a arguments) func(rune) bool {
	chars := or(a.bind("chars")[0], nil)
	if chars == nil {
		return isSpace
	}
	set := asString(chars)
	return func(r rune) bool { return strings.ContainsRune(set, r) }
}

func hasAffix(s string, a arguments, has func(s, affix string) bool) bool {
	affix := a.bind("")[0]
	if choices, ok := affix.(tuple); ok {
		return slices.ContainsFunc(choices, func(choice any) bool { return has(s, asString(choice)) })
	}
	return has(s, asString(affix))
}

func characterIndex(s string, offset int) int {
	if offset < 0 {
		return offset
	}
	return utf8.RuneCountInString(s[:offset])
}

// split takes the separator and the limit.
func split(s string, v []any) (parts []string) {
	separator, limit := or(v[0], nil), min(asInt(or(v[1], -1)), len(s))
	switch {
	case separator == "":
		fail("the separator is empty")
	case separator != nil && limit < 0:
		return strings.Split(s, asString(separator))
	case separator != nil:
		return strings.SplitN(s, asString(separator), limit+1)
	}
	for s = strings.TrimLeftFunc(s, isSpace); s != ""; s = strings.TrimLeftFunc(s, isSpace) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 || len(parts) == limit {
			end = len(s)
		}
		parts, s = append(parts, s[:end]), s[end:]
	}
	return parts
}

func splitFromRight(s string, a arguments) any {
	v := a.bind("sep", "maxsplit")
	if separator, ok := v[0].(string); ok {
		v[0] = reversed(separator)
	}
	parts := split(reversed(s), v)
	slices.Reverse(parts)
	return toList(lists.Map(parts, reversed))
}

func reversed(s string) string {
	chars := []rune(s)
	slices.Reverse(chars)
	return string(chars)
}

func replace(s string, a arguments) any {
	v := a.bind("old", "new", "count")
	old, replacement := asString(v[0]), asString(v[1])
	checkSize(len(s) + strings.Count(s, old)*len(replacement))
	return strings.Replace(s, old, replacement, asInt(or(v[2], -1)))
}

func recasing(change func(string) string) func(string, arguments) any {
	return func(s string, a arguments) any {
		a.bind()
		return change(s)
	}
}

func upper(s string) string { return cases.Upper(language.Und).String(s) }
func lower(s string) string { return cases.Lower(language.Und).String(s) }

func capitalize(s string) string {
	_, n := utf8.DecodeRuneInString(s)
	return cases.Title(language.Und).String(s[:n]) + lower(s[n:])
}
