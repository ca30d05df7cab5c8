package jinja

import (
	"cmp"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// maxWhole bounds the whole numbers that arithmetic takes and gives, so that a float holds them exactly.
const maxWhole = 1 << 53

func toInt(value any) (int, bool) {
	if value == true {
		return 1, true
	}
	n, ok := value.(int)
	return n, ok || value == false
}

func toFloat(value any) (float64, bool) {
	if n, ok := toInt(value); ok {
		return float64(n), true
	}
	x, ok := value.(float64)
	return x, ok
}

func operate(operator string, a, b any) any {
	textA, isTextA := plain(a).(string)
	textB, isTextB := plain(b).(string)
	switch {
	case operator == "~":
		return concatenate(toText(a), toText(b))
	case operator == "+" && isTextA && isTextB && (is[markup](a) || is[markup](b)):
		return markup(concatenate(string(escape(a)), string(escape(b))))
	case operator == "+" && isTextA && isTextB:
		return concatenate(textA, textB)
	case operator == "+" && is[[]any](a) && is[[]any](b):
		return concatenateLists(iterate(a), iterate(b))
	case operator == "+" && is[tuple](a) && is[tuple](b):
		return tuple(concatenateLists(iterate(a), iterate(b)))
	case operator == "%" && is[string](a):
		return formatPercent(textA, b)
	case operator == "*" && is[string](a):
		return repeat(textA, asInt(b))
	case operator == "*" && is[string](b):
		return repeat(textB, asInt(a))
	}
	return arithmetic(operator, a, b)
}

func concatenate(a, b string) string {
	checkSize(len(a) + len(b))
	return a + b
}

func concatenateLists(a, b []any) []any {
	if len(a)+len(b) > maxSteps {
		fail("it makes a list of over %d items", maxSteps)
	}
	return slices.Concat(a, b)
}

func repeat(text string, n int) string {
	checkSize(len(text) * min(max(n, 0), maxTextBytes+1))
	return strings.Repeat(text, max(n, 0))
}

func escape(value any) markup {
	if text, ok := value.(markup); ok {
		return text
	}
	return markup(html.EscapeString(toText(value)))
}

func arithmetic(operator string, a, b any) any {
	x, okA := toFloat(a)
	y, okB := toFloat(b)
	if !okA || !okB {
		fail("cannot apply %s to %s and %s", operator, describe(a), describe(b))
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		fail("division by zero")
	}
	var result float64
	switch operator {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		return x / y
	case "**":
		result = math.Pow(x, y)
	default:
		if result = math.Mod(x, y); result != 0 && (result < 0) != (y < 0) {
			result += y
		}
		if operator == "//" {
			result = math.Round((x - result) / y)
		}
	}
	if is[float64](a) || is[float64](b) || operator == "**" && y < 0 {
		return result
	}
	if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= maxWhole {
		fail("arithmetic beyond 2^53 is not supported")
	}
	return int(result)
}

// relation is nil for an operator that is none.
func relation(operator string) func(a, b any) bool {
	switch operator {
	case "==", "eq", "equalto":
		return func(a, b any) bool { return equal(a, b, 0) }
	case "!=", "ne":
		return func(a, b any) bool { return !equal(a, b, 0) }
	case "<", "lt", "lessthan":
		return func(a, b any) bool { return compare(a, b) < 0 }
	case "<=", "le":
		return func(a, b any) bool { return compare(a, b) <= 0 }
	case ">", "gt", "greaterthan":
		return func(a, b any) bool { return compare(a, b) > 0 }
	case ">=", "ge":
		return func(a, b any) bool { return compare(a, b) >= 0 }
	case "in":
		return func(a, b any) bool { return contains(b, a) }
	case "not in":
		return func(a, b any) bool { return !contains(b, a) }
	}
	return nil
}

func equal(a, b any, depth int) bool {
	checkDepth(depth)
	same := func(a, b any) bool { return equal(a, b, depth+1) }
	switch a := plain(a).(type) {
	case nil, string, *namespace, *generator, *loop:
		return a == plain(b)
	case undefined:
		return is[undefined](b)
	case []any:
		return is[[]any](b) && slices.EqualFunc(a, iterate(b), same)
	case tuple:
		return is[tuple](b) && slices.EqualFunc(a, iterate(b), same)
	case ordered.Map:
		other, ok := b.(ordered.Map)
		return ok && len(a) == len(other) && !slices.ContainsFunc(a, func(item ordered.Item) bool {
			value, ok := lookUp(other, item.Key)
			return !ok || !same(item.Value, value)
		})
	case view, function:
		if is[view](b) || is[function](b) {
			fail("comparing %s with %s is not supported", describe(a), describe(b))
		}
	}
	x, okA := toFloat(a)
	y, okB := toFloat(b)
	return okA && okB && x == y
}

func compare(a, b any) int {
	if is[string](a) && is[string](b) {
		return strings.Compare(asString(a), asString(b))
	}
	x, okA := toFloat(a)
	y, okB := toFloat(b)
	if !okA || !okB {
		fail("cannot order %s and %s", describe(a), describe(b))
	}
	return cmp.Compare(x, y)
}

func contains(container, part any) bool {
	if text, ok := plain(container).(string); ok {
		return strings.Contains(text, asString(plain(part)))
	}
	return slices.ContainsFunc(iterate(container), func(item any) bool { return equal(item, part, 0) })
}
