package tracing

import (
	"fmt"
	"strings"

	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
)

// Kernel runs StableHLO that GoMLX has no operation for. The body reads its operands
// as %a0, %a1, … and must define %r0, %r1, … with the result shapes. It has no gradient.
func (t *Trace) Kernel(body string, operands []*graph.Node, results ...shapes.Shape) []*graph.Node {
	function := t.declare(operands, func([]*graph.Node) []*graph.Node {
		return lists.Map(results, func(shape shapes.Shape) *graph.Node { return graph.Iota(t.Graph, shape, 0) })
	})
	var parameters, names []string
	for i, operand := range operands {
		parameters = append(parameters, fmt.Sprintf("%%a%d: %s", i, TypeText(operand.Shape())))
	}
	for i := range results {
		names = append(names, fmt.Sprintf("%%r%d", i))
	}
	t.kernels[function.Name()] = fmt.Sprintf("func.func @%s(%s) -> (%[3]s) {\n%s\nreturn %s : %[3]s\n}",
		function.Name(), strings.Join(parameters, ", "), TypeText(results...), body, strings.Join(names, ", "))
	return function.Call(operands...)
}

// declare adds a function whose parameters are shaped like operands.
func (t *Trace) declare(operands []*graph.Node, body func(parameters []*graph.Node) []*graph.Node) *graph.Function {
	t.functions++
	return graph.NewFunction(t.Graph, fmt.Sprint("function", t.functions), func(g *graph.Graph) []*graph.Node {
		parameters := make([]*graph.Node, len(operands))
		for i, operand := range operands {
			parameters[i] = graph.Parameter(g, fmt.Sprint("a", i), operand.Shape())
		}
		return body(parameters)
	})
}

// TypeText writes shapes as a list of StableHLO types.
func TypeText(list ...shapes.Shape) string {
	types := lists.Map(list, func(shape shapes.Shape) string { return xla.ShapeToXLA(shape).ToStableHLO() })
	return strings.Join(types, ", ")
}

// Finished makes a card compute x in kernels of its own, and not inside those that read it. It has no gradient.
func (t *Trace) Finished(x *graph.Node) *graph.Node {
	if !t.OnCard {
		return x
	}
	return t.Kernel("%r0 = stablehlo.optimization_barrier %a0 : "+TypeText(x.Shape()), []*graph.Node{x}, x.Shape())[0]
}

// Place tells the partitioner how x, and its gradient, lie across the ranks. The
// partitioner adds whatever collective that takes.
func (t *Trace) Place(x *graph.Node, placement Placement) *graph.Node {
	if t.mesh == nil {
		return x
	}
	axes := strings.Repeat(", {}", x.Rank()-1)
	if placement == Sharded {
		axes = fmt.Sprintf("{%q}%s", meshAxis, axes)
	} else {
		axes = "{}" + axes
	}
	body := fmt.Sprintf("%%r0 = sdy.sharding_constraint %%a0 <@%s, [%s]> : %s", meshName, axes, TypeText(x.Shape()))
	placed := t.Kernel(body, []*graph.Node{x}, x.Shape())[0]
	t.gradients[placed] = func(dy ...*graph.Node) []*graph.Node { return []*graph.Node{t.Place(dy[0], placement)} }
	return placed
}
