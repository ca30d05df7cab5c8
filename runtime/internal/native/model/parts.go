package model

import (
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// norm is RMSNorm or LayerNorm over the last axis, in fp32. One without a name is none.
func (b *builder) norm(name string, width int) part {
	if name == "" {
		return identity
	}
	start, toGain := filled(1), func(weight *graph.Node) *graph.Node { return weight }
	if b.gainsFromOne {
		start, toGain = filled(0), graph.OnePlus
	}
	gain := b.weight(name+".weight", start, width)
	gain.Decays = gain.Decays && b.rmsNorm
	addBias := identity
	if b.normBias {
		addBias = b.bias(b.weight(name+".bias", filled(0), width))
	}
	return chain(func(p *Pass, x *graph.Node) *graph.Node {
		if x = widen(x); !b.rmsNorm {
			x = graph.Sub(x, featureMean(x))
		}
		return graph.Mul(unitRMS(p, x, b.normEpsilon), graph.ExpandLeftToRank(toGain(p.Weights[gain]), x.Rank()))
	}, addBias)
}

func featureMean(x *graph.Node) *graph.Node { return graph.ReduceAndKeep(x, graph.ReduceMean, -1) }

// unitRMS scales each vector to a root mean square of 1. Its gradient is written out, which takes fewer kernels.
func unitRMS(p *Pass, x *graph.Node, epsilon float64) *graph.Node {
	scale := graph.Reciprocal(graph.Sqrt(graph.AddScalar(featureMean(graph.Square(x)), epsilon)))
	return p.WithGradient(graph.Mul(x, scale), []*graph.Node{x}, func(dy *graph.Node) []*graph.Node {
		along := graph.Mul(featureMean(graph.Mul(dy, x)), graph.Square(scale))
		return []*graph.Node{graph.Mul(graph.Sub(dy, graph.Mul(x, along)), scale)}
	})
}

// dropoutKeys gives each token a key for one place in the current stage.
func (b *builder) dropoutKeys(site string) func(*Pass) *graph.Node {
	b.stage.Random = true
	key := b.constant(tabulate(1, 1, func(int, int) int32 { return int32(random.Key(0).With(b.number).Named(site)) }))
	return func(p *Pass) *graph.Node { return random.Extend(p.Tokens.Key, graph.Reshape(p.Constants[key])) }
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
		return random.Dropout(x, random.Extend(graph.InsertAxes(keys(p), -1), feature), rate)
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
