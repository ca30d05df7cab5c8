package model

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
)

// gatedMLP is gMLP's block: half of an expansion gates a learned, causal mix of the other half's positions.
func (b *builder) gatedMLP() part {
	expand := chain(b.linear("input_linear", b.Hidden, 2*b.Intermediate, b.mlpBias, b.initSpread).apply, keep)
	normalise := b.norm("sgu.norm", b.Intermediate)
	mixer := b.weight("sgu.proj.weight", filled(0), b.maxPositions, b.maxPositions)
	offset := b.weight("sgu.proj.bias", filled(1), b.maxPositions)

	return chain(func(p *Pass, x *graph.Node) *graph.Node {
		halves := graph.Split(activations[b.activation](widen(expand(p, x))), -1, 2)
		// The mixer goes by position in the sample, so that a pack equals its samples alone.
		position, column, sample := p.Tokens.Position, p.Tokens.Column, p.Tokens.Sample
		sources := graph.OneHot(position, b.maxPositions, dtypes.Float32)
		mix := p.Contract("rbqn,rbkn->rbqk", rows(p.Weights[mixer], position), sources, dtypes.Float32, dtypes.Float32)
		mix = graph.Where(attention.Causal(sample, column, sample, column), mix, graph.ZerosLike(mix))
		mixed := p.Contract("rbqk,rbkf->rbqf", mix, normalise(p, halves[1]), p.Precision, dtypes.Float32)
		return graph.Mul(halves[0], graph.Add(mixed, graph.InsertAxes(rows(p.Weights[offset], position), -1)))
	}, lower, b.linear("output_linear", b.Intermediate, b.Hidden, b.mlpBias, b.outputInitSpread).apply)
}

func (a *Architecture) hasGatedMLP() bool {
	return slices.ContainsFunc(a.layers, func(l layerKind) bool { return l.mixer == gatedMLP })
}
