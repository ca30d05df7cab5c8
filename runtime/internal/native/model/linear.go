package model

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// linear is a module that multiplies by a weight, then adds its bias and its adapter if it has them.
type linear struct {
	weight  *Weight
	width   int // of its output
	addBias part
	apply   part
}

// linear declares a layer's linear module.
func (b *builder) linear(name string, in, out int, biased bool, spread float64) linear {
	dimensions := []int{out, in}
	if b.transposedLinears {
		dimensions = []int{in, out}
	}
	w := b.weight(name+".weight", normal(spread), dimensions...)
	w.Transposed = b.transposedLinears
	w.NF4 = b.adapters != nil && b.adapters.Quantize != "" && !w.Trainable
	return b.linearOver(name, w, biased)
}

// linearOver declares a linear module around a weight that exists.
func (b *builder) linearOver(name string, w *Weight, biased bool) linear {
	out, in := w.Shape.Dim(-2), w.Shape.Dim(-1)
	if w.Transposed {
		out, in = in, out
	}
	l := linear{weight: w, width: out, addBias: identity}
	if biased {
		l.addBias = b.bias(b.weight(name+".bias", filled(0), out))
	}
	product := func(p *Pass, x *graph.Node) *graph.Node { return multiply(p, x, w) }
	if w.stacked {
		product = w.project
	}
	l.apply = b.adapt(name, w, in, out, chain(product, l.addBias))
	return l
}

// project applies a weight [out, in]. If it is a stack of experts' weights, each row of x takes its own expert's.
func (w *Weight) project(p *Pass, x *graph.Node) *graph.Node {
	if w.stacked {
		return p.Contract("rbti,rboi->rbto", x, rows(p.Weights[w], p.Experts), p.Precision, p.Precision)
	}
	return p.Contract("rbti,oi->rbto", x, p.Weights[w], p.Precision, p.Precision)
}

// multiply applies a weight, or several bucketed ones as the rows of one matrix.
func multiply(p *Pass, x *graph.Node, weights ...*Weight) *graph.Node {
	stack := func(of func(*Weight) *graph.Node) *graph.Node {
		// Once they are flat, XLA sees that they lie end to end already.
		flat := lists.Map(weights, func(w *Weight) *graph.Node { return graph.Reshape(of(w), -1) })
		return graph.Reshape(graph.Concatenate(flat, 0), -1, weights[0].Shape.Dim(1))
	}
	matrix := stack(func(w *Weight) *graph.Node { return p.Weights[w] })
	if p.Rounded(weights[0]) != nil {
		matrix = p.WithGradient(widen(stack(p.Rounded)), []*graph.Node{matrix}, tracing.Unchanged)
	}
	equation := "ni,oi->no"
	if weights[0].Transposed {
		equation = "ni,io->no"
	}
	// As a plain matrix product, its gradients need no transposed copies on a CPU.
	y := p.Contract(equation, graph.Reshape(x, -1, x.Shape().Dim(-1)), matrix, p.Precision, p.Precision)
	return graph.Reshape(y, x.Shape().Dim(0), x.Shape().Dim(1), x.Shape().Dim(2), -1)
}

// fanOut applies linear modules to one input, and passes their products through mark.
// Bucketed weights take one product between them, which is much quicker.
func fanOut(p *Pass, x *graph.Node, mark part, modules ...linear) []*graph.Node {
	outputs := make([]*graph.Node, len(modules))
	if slices.ContainsFunc(modules, func(l linear) bool { return !p.Bucketed(l.weight) || l.weight.Transposed || l.weight.stacked }) {
		for i, l := range modules {
			outputs[i] = mark(p, l.apply(p, x))
		}
		return outputs
	}
	var weights []*Weight
	var widths []int
	for _, l := range modules {
		weights, widths = append(weights, l.weight), append(widths, l.width)
	}
	for i, product := range p.Cut(mark(p, multiply(p, modules[0].keepInput(p, x), weights...)), widths...) {
		outputs[i] = modules[i].addBias(p, product) // a bucketed weight is trained whole, so it has no adapter
	}
	return outputs
}

// keepInput keeps what the weight's gradient needs, if it is bucketed. Beside the products of
// a weight that small, computing the input again would take long.
func (l linear) keepInput(p *Pass, x *graph.Node) *graph.Node {
	if p.KeepCheap && p.Bucketed(l.weight) {
		return p.Keep(x)
	}
	return x
}

func (b *builder) bias(w *Weight) part {
	return func(p *Pass, x *graph.Node) *graph.Node {
		return graph.ConvertDType(graph.Add(widen(x), graph.ExpandLeftToRank(p.Weights[w], x.Rank())), x.DType())
	}
}
