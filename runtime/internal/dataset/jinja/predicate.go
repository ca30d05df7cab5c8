package jinja

import "github.com/trainspec/trainspec/runtime/internal/dataset/ordered"

// applyTest is "value is name(a)".
func applyTest(name string, value any, a arguments) bool {
	if holds := relation(name); holds != nil {
		return holds(value, a.bind("other")[0])
	}
	switch name {
	case "divisibleby":
		return !isTrue(arithmetic("%", value, a.bind("num")[0]))
	case "sameas":
		other := a.bind("other")[0]
		if other != nil && !is[bool](other) {
			fail("sameas is supported only for true, false and none")
		}
		return value == other
	}
	a.bind()
	_, sized := size(value)
	switch name {
	case "defined", "undefined":
		return is[undefined](value) == (name == "undefined")
	case "none":
		return value == nil
	case "true", "false":
		return value == (name == "true")
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value)
	case "float":
		return is[float64](value)
	case "number":
		return is[bool](value) || is[int](value) || is[float64](value)
	case "string":
		return is[string](plain(value))
	case "mapping":
		return is[ordered.Map](value)
	case "sequence":
		return sized && !is[view](value)
	case "iterable":
		return sized || is[*generator](value)
	case "callable":
		return is[function](value) || is[undefined](value)
	case "odd", "even":
		return isTrue(arithmetic("%", value, 2)) == (name == "odd")
	}
	fail("the test %.40q is not supported", name)
	return false
}
