package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// toText is Python's str.
func toText(value any) string {
	switch value := plain(value).(type) {
	case string:
		return value
	case undefined:
		return ""
	}
	return repr(value, 0)
}

func repr(value any, depth int) string {
	checkDepth(depth)
	inner := func(value any) string { return repr(value, depth+1) }
	switch value := value.(type) {
	case nil:
		return "None"
	case undefined:
		return "Undefined"
	case bool:
		return capitalize(strconv.FormatBool(value))
	case int:
		return strconv.Itoa(value)
	case float64:
		return reprFloat(value)
	case string:
		return reprString(value)
	case []any:
		return "[" + join(value, ", ", inner) + "]"
	case tuple:
		if len(value) == 1 {
			return "(" + inner(value[0]) + ",)"
		}
		return "(" + join(value, ", ", inner) + ")"
	case ordered.Map:
		return "{" + join(pairsOf(value), ", ", func(pair any) string { return join(iterate(pair), ": ", inner) }) + "}"
	}
	fail("cannot print %s", describe(value))
	return ""
}

func reprFloat(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	case size >= 1e16 || size < 1e-4 && size > 0:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

func reprString(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	out := []rune{quote}
	for _, r := range text {
		switch {
		case r == quote || r == '\\':
			out = append(out, '\\', r)
		case unicode.IsPrint(r):
			out = append(out, r)
		case r <= 0xff && r != '\n' && r != '\r' && r != '\t':
			out = append(out, []rune(fmt.Sprintf(`\x%02x`, r))...)
		default:
			out = append(out, []rune(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))...)
		}
	}
	return string(append(out, quote))
}

var (
	percentField = regexp.MustCompile(`%(0?\d{0,2}d|(\.\d{1,2})?f|.?)`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{\w*\}|[{}]`)
)

func formatPercent(format string, operand any) string {
	values, ok := operand.(tuple)
	if !ok {
		values = tuple{operand}
	}
	total := 0
	text := percentField.ReplaceAllStringFunc(format, func(field string) string {
		if field == "%%" {
			return "%"
		}
		if len(values) == 0 {
			fail("too few values for the format %.40q", format)
		}
		text := formatField(field, values[0])
		values, total = values[1:], total+len(text)
		checkSize(total)
		return text
	})
	if len(values) > 0 {
		fail("too many values for the format %.40q", format)
	}
	return text
}

func formatField(field string, value any) string {
	switch x, isNumber := toFloat(value); {
	case field == "%s":
		return toText(value)
	case field == "%r":
		return repr(value, 0)
	case isNumber && strings.HasSuffix(field, "d"):
		return fmt.Sprintf(field, toNumber("int", value, 0))
	case isNumber && strings.HasSuffix(field, "f"):
		return fmt.Sprintf(field, x)
	}
	fail("the format %s is not supported for %s", field, describe(value))
	return ""
}

func formatBraces(format string, a arguments) any {
	next, total := 0, 0
	return braceField.ReplaceAllStringFunc(format, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[1:]
		}
		name := strings.Trim(field, "{}")
		value, found := a.named.Get(name)
		index, err := strconv.Atoi(name)
		if field == "{}" {
			index, err, next = next, nil, next+1
		}
		if err == nil && index < len(a.positional) {
			value, found = a.positional[index], true
		}
		if !found {
			fail("the format %.40q lacks a value, or is not supported", format)
		}
		total += len(toText(value))
		checkSize(total)
		return toText(value)
	})
}
