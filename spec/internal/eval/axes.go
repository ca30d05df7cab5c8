package eval

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// MaxCases bounds the cases of one test, counted before exclude.
const MaxCases = 10_000

const maxLabelWidth = 60

// Axis is one coordinate of a case: the axis's name, and the name of its value.
type Axis struct {
	Name  string `json:"name"`
	Label string `json:"label"`
}

func (a Axis) String() string { return a.Name + "=" + a.Label }

type coordinate struct {
	Axis
	value cty.Value
}

// point has one coordinate on each axis of its block.
type point []coordinate

func (p point) String() string {
	return "[" + strings.Join(lists.Map(p, coordinate.String), ",") + "]"
}

func (p point) value() cty.Value {
	values := map[string]cty.Value{}
	for _, c := range p {
		values[c.Name] = c.value
	}
	return cty.ObjectVal(values)
}

// grid is a matrix or a sweep, with its axes evaluated.
type grid struct {
	block *syntax.Block
	axes  [][]coordinate
}

// grid reports false if the axes are wrong or unknown.
func (s *scope) grid(block *syntax.Block) (grid, bool) {
	g := grid{block: block, axes: lists.Map(block.FreeAttrs(), s.axis)}
	if len(g.axes) == 0 && !block.Broken {
		s.diags.Errorf(block.Header, "No axes", "A %s needs at least one, such as learning_rate = [1e-3, 1e-4].", block.Schema.Name)
	}
	return g, len(g.axes) > 0 && !slices.ContainsFunc(g.axes, func(axis []coordinate) bool { return axis == nil })
}

// size is a float because a product may pass any integer.
func (g grid) size() float64 {
	size := 1.0
	for _, axis := range g.axes {
		if g.block.Schema == schema.Sweep {
			size += float64(len(axis) - 1)
		} else {
			size *= float64(len(axis))
		}
	}
	return size
}

func (g grid) points() []point {
	if g.block.Schema == schema.Sweep {
		return sweep(g.axes)
	}
	return product(g.axes)
}

func product(axes [][]coordinate) []point {
	points := []point{nil}
	for _, axis := range axes {
		var longer []point
		for _, p := range points {
			for _, c := range axis {
				longer = append(longer, append(slices.Clip(p), c))
			}
		}
		points = longer
	}
	return points
}

func sweep(axes [][]coordinate) []point {
	base := lists.Map(axes, func(axis []coordinate) coordinate { return axis[0] })
	points := []point{base}
	for i, axis := range axes {
		for _, c := range axis[1:] {
			points = append(points, slices.Replace(slices.Clone(base), i, i+1, c))
		}
	}
	return points
}

func (s *scope) axis(attr *syntax.Attr) []coordinate {
	value := s.value(attr)
	var axis []coordinate
	switch {
	case !value.IsKnown() || value.Type().IsSetType() && !value.IsWhollyKnown():
	case value.IsNull() || !value.CanIterateElements() || referent(value) != nil || value.LengthInt() == 0:
		s.refuse(attr, value, &settings.Refusal{Want: "a list or a map with at least one value"})
	case settings.IsMap(value):
		entries := value.AsValueMap()
		for _, key := range s.keysAsWritten(attr, entries) {
			axis = append(axis, coordinate{Axis{attr.Name, key}, entries[key]})
		}
	default:
		taken := map[string]bool{}
		for i, element := range value.AsValueSlice() {
			name := label(element)
			if len(name) > maxLabelWidth {
				name = fmt.Sprintf("#%d", i+1)
			}
			for taken[name] {
				name += fmt.Sprintf("#%d", i+1)
			}
			taken[name] = true
			axis = append(axis, coordinate{Axis{attr.Name, name}, element})
		}
	}
	return axis
}

// keysAsWritten keeps the order of a map that is written in place, since a sweep's first value is its base.
func (s *scope) keysAsWritten(attr *syntax.Attr, entries map[string]cty.Value) []string {
	pairs, notLiteral := hcl.ExprMap(attr.Expr)
	if notLiteral != nil {
		return slices.Sorted(maps.Keys(entries))
	}
	var keys []string
	for _, pair := range pairs {
		// The whole map evaluated, so its keys do.
		key, _ := pair.Key.Value(s.context(attr.Range.Filename))
		keys = append(keys, label(key))
	}
	if len(keys) != len(entries) {
		s.diags.Errorf(attr.Expr.Range(), "Duplicate key", "Two values of the axis %q have the same name.", attr.Name)
		return nil
	}
	return keys
}

func label(value cty.Value) string {
	if value.IsKnown() && !value.IsNull() {
		switch value.Type() {
		case cty.String:
			return value.AsString()
		case cty.Number:
			return strconv.FormatFloat(funcs.Float(value), 'f', -1, 64)
		}
	}
	return strings.NewReplacer(`"`, "", ", ", ",", " = ", "=").Replace(render(value))
}
