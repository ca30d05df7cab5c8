package tracing

import (
	"sync"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Pullback turns the gradient of a result into the gradients of its inputs.
type Pullback func(dy *graph.Node) []*graph.Node

// Unchanged is the Pullback of a value that stands in for its one input.
func Unchanged(dy *graph.Node) []*graph.Node { return []*graph.Node{dy} }

// traces finds a graph's Trace from inside GoMLX's differentiation.
var traces sync.Map

// registerGradients changes GoMLX for the whole process, so it waits until there is something to trace.
var registerGradients = sync.OnceFunc(func() {
	graph.VJPRegistration[graph.NodeTypeCall] = func(node *graph.Node, dy []*graph.Node, _ shapes.Shape) []*graph.Node {
		t, _ := traces.Load(node.Graph())
		return t.(*Trace).gradients[node](dy...)
	}
	// GoMLX differentiates a matrix product into a broadcast and a sum, 55 times slower.
	// Without that rule, a product that bypasses Contract fails instead of crawling.
	delete(graph.VJPRegistration, graph.NodeTypeDotGeneral)
})

// WithGradient returns value, but sends its gradient through pullback to inputs instead.
// If nothing else needs the inputs' values, XLA does not compute them.
func (t *Trace) WithGradient(value *graph.Node, inputs []*graph.Node, pullback Pullback) *graph.Node {
	operands := append([]*graph.Node{value}, inputs...)
	first := func(parameters []*graph.Node) []*graph.Node { return parameters[:1] }
	result := t.declare(operands, first).Call(operands...)[0]
	t.gradients[result] = func(dy ...*graph.Node) []*graph.Node { return append([]*graph.Node{nil}, pullback(dy[0])...) }
	return result
}

// Cut splits x's last axis. Its gradient joins the parts', where that of slices would pad each and add them up.
func (t *Trace) Cut(x *graph.Node, widths ...int) []*graph.Node {
	if len(widths) == 1 {
		return []*graph.Node{x}
	}
	parts := t.declare([]*graph.Node{x}, func(whole []*graph.Node) (parts []*graph.Node) {
		start := 0
		for _, width := range widths {
			parts = append(parts, graph.SliceAxis(whole[0], -1, graph.AxisRange(start, start+width)))
			start += width
		}
		return parts
	}).Call(x)
	call := parts[0].Inputs()[0]
	t.gradients[call] = func(dy ...*graph.Node) []*graph.Node { return []*graph.Node{graph.Concatenate(dy, -1)} }
	return parts
}

// Backpropagate returns the gradients of sources, given those of results.
func (t *Trace) Backpropagate(results, gradients, sources []*graph.Node) []*graph.Node {
	seed := t.WithGradient(graph.ScalarZero(t.Graph, dtypes.Float32), results, func(*graph.Node) []*graph.Node { return gradients })
	return graph.Gradient(seed, sources...)
}
