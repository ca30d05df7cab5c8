package eval

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

const (
	maxValuesShown   = 12
	maxElementsShown = 8
	maxShownWidth    = 160
)

var placeholder = regexp.MustCompile(`\x00(\w+)\x00`)

// explain lists the values of the references and calls in an attribute.
func (s *scope) explain(attr *syntax.Attr) []diag.Value {
	var values []diag.Value
	syntax.Visit(attr.Expr, func(part hclsyntax.Expression) {
		switch part.(type) {
		case *hclsyntax.ScopeTraversalExpr, *hclsyntax.FunctionCallExpr, *hclsyntax.IndexExpr:
		default:
			return
		}
		source := s.quote(part)
		if len(values) == maxValuesShown || slices.ContainsFunc(values, func(v diag.Value) bool { return v.Expression == source }) {
			return
		}
		// A part fails here if it is the error itself, or reads the variable of a for expression.
		if value, ok := s.part(part); ok && (value.IsWhollyKnown() || s.judging) && show(value) != source {
			values = append(values, diag.Value{Expression: source, Value: s.showOf(part, value)})
		}
	})
	return values
}

// quote gives an expression's source on one line.
func (s *scope) quote(expr hclsyntax.Expression) string {
	return diag.Shorten(strings.Join(strings.Fields(s.diags.Sources.Text(expr.Range())), " "), maxShownWidth)
}

// show writes a value briefly, for a person.
func show(value cty.Value) string {
	if !value.IsKnown() || value.IsNull() || !settings.IsList(value) {
		return diag.Shorten(render(value), maxShownWidth)
	}
	elements := value.AsValueSlice()
	count := len(elements)
	if count > maxElementsShown {
		elements = slices.Delete(elements, maxElementsShown/2, count-maxElementsShown/2)
	}
	parts := lists.Map(elements, show)
	if count > maxElementsShown {
		parts = slices.Insert(parts, maxElementsShown/2, "…")
		return fmt.Sprintf("[%s] (%d values)", diag.Shorten(strings.Join(parts, ", "), maxShownWidth), count)
	}
	return "[" + diag.Shorten(strings.Join(parts, ", "), maxShownWidth) + "]"
}

// render writes a whole value much as it is typed.
func render(value cty.Value) string {
	switch {
	case !value.IsKnown() && value.Type() == cty.Number:
		return "NaN"
	case !value.IsKnown():
		return "undefined"
	case value.IsNull():
		return "null"
	case referent(value) != nil:
		return referent(value).Address()
	case value.Type() == cty.String:
		return strconv.Quote(placeholder.ReplaceAllString(value.AsString(), "$${job.$1}"))
	case value.Type() == cty.Number:
		return renderNumber(funcs.Float(value))
	case value.Type() == cty.Bool:
		return strconv.FormatBool(value.True())
	case settings.IsList(value):
		return "[" + strings.Join(lists.Map(value.AsValueSlice(), render), ", ") + "]"
	case settings.IsMap(value):
		entries := value.AsValueMap()
		parts := lists.Map(slices.Sorted(maps.Keys(entries)), func(key string) string { return key + " = " + render(entries[key]) })
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return value.Type().FriendlyName()
}

// renderNumber keeps counts whole, and gives other numbers the digits that a float32 has.
func renderNumber(x float64) string {
	if x == float64(int64(x)) {
		return strconv.FormatInt(int64(x), 10)
	}
	return strconv.FormatFloat(x, 'g', 7, 64)
}
