package model

import (
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/keyed"
)

// linear declares a layer's linear module.
func (b *builder) linear(name string, in, out int, biased bool, spread float64) part {
	dimensions := []int{out, in}
	if b.transposedLinears {
		dimensions = []int{in, out}
	}
	w := b.weight(name+".weight", normal(spread), dimensions...)
	w.Transposed = b.transposedLinears
	w.NF4 = b.adapters != nil && b.adapters.Quantize != "" && !w.Trainable
	return b.project(name, w, biased)
}

// project multiplies by w, and adds the module's bias and adapter if it has them.
func (b *builder) project(name string, w *Weight, biased bool) part {
	equation, out, in := "ni,oi->no", w.Shape.Dim(0), w.Shape.Dim(1)
	if w.Transposed {
		equation, out, in = "ni,io->no", in, out
	}
	addBias := identity
	if biased {
		addBias = b.bias(b.weight(name+".bias", filled(0), out))
	}
	return b.adapt(name, w, in, out, chain(func(p *Pass, x *graph.Node) *graph.Node {
		// As a plain matrix product, its gradients need no transposed copies on a CPU.
		y := p.Contract(equation, graph.Reshape(x, -1, in), p.Weights[w], p.Precision, p.Precision)
		return graph.Reshape(y, x.Shape().Dim(0), x.Shape().Dim(1), x.Shape().Dim(2), out)
	}, addBias))
}

func (b *builder) bias(w *Weight) part {
	return func(p *Pass, x *graph.Node) *graph.Node {
		return graph.ConvertDType(graph.Add(widen(x), graph.ExpandLeftToRank(p.Weights[w], x.Rank())), x.DType())
	}
}

// norm is RMSNorm or LayerNorm over the last axis, in fp32.
func (b *builder) norm(name string, width int) part {
	gain := b.weight(name+".weight", filled(1), width)
	gain.Decays = gain.Decays && b.rmsNorm
	addBias := identity
	if b.normBias {
		addBias = b.bias(b.weight(name+".bias", filled(0), width))
	}
	mean := func(x *graph.Node) *graph.Node { return graph.ReduceAndKeep(x, graph.ReduceMean, -1) }
	return chain(func(p *Pass, x *graph.Node) *graph.Node {
		if x = widen(x); !b.rmsNorm {
			x = graph.Sub(x, mean(x))
		}
		x = graph.Mul(x, graph.Reciprocal(graph.Sqrt(graph.AddScalar(mean(graph.Square(x)), b.normEpsilon))))
		return graph.Mul(x, graph.ExpandLeftToRank(p.Weights[gain], x.Rank()))
	}, addBias)
}

// dropoutKeys gives each token a key for one place in the current stage.
func (b *builder) dropoutKeys(site string) func(*Pass) *graph.Node {
	b.stage.Random = true
	key := b.constant(tabulate(1, 1, func(int, int) int32 { return int32(keyed.Key(0).With(b.number).Named(site)) }))
	return func(p *Pass) *graph.Node { return keyed.Extend(p.Tokens.Key, graph.Reshape(p.Constants[key])) }
}

func (b *builder) dropout(site string, rate float64) part {
	if rate == 0 {
		return identity
	}
	keys := b.dropoutKeys(site)
	return func(p *Pass, x *graph.Node) *graph.Node {
		if !p.Training {
			return x
		}
		feature := graph.IotaFull(p.Graph, shapes.Make(dtypes.Uint32, 1, 1, 1, x.Shape().Dim(-1)))
		return keyed.Dropout(x, keyed.Extend(graph.InsertAxes(keys(p), -1), feature), rate)
	}
}

// activations go by transformers' names.
var activations = map[string]func(*graph.Node) *graph.Node{
	"silu": silu, "swish": silu, "gelu": gelu,
	"gelu_new": tanhGELU, "gelu_fast": tanhGELU, "gelu_pytorch_tanh": tanhGELU,
	"relu": func(x *graph.Node) *graph.Node { return graph.Where(graph.IsPositive(x), x, graph.ZerosLike(x)) },
}

func silu(x *graph.Node) *graph.Node { return graph.Mul(x, graph.Sigmoid(x)) }

func gelu(x *graph.Node) *graph.Node {
	return graph.Mul(graph.MulScalar(x, 0.5), graph.OnePlus(graph.Erf(graph.MulScalar(x, 1/math.Sqrt2))))
}

func tanhGELU(x *graph.Node) *graph.Node {
	cubic := graph.Mul(x, graph.OnePlus(graph.MulScalar(graph.Square(x), 0.044715)))
	return graph.Mul(graph.MulScalar(x, 0.5), graph.OnePlus(graph.Tanh(graph.MulScalar(cubic, math.Sqrt(2/math.Pi)))))
}
