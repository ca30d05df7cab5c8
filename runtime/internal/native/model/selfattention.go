package model

import (
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// selfAttention projects, attends and projects back.
func (b *builder) selfAttention(kind layerKind) part {
	project := b.queryKeyValue()
	rotate := b.rotation(kind.rotation)
	shapeQuery, shapeKey := b.shapeHeads(b.names.queryNorm, rotate), b.shapeHeads(b.names.keyNorm, rotate)
	pattern, bias := b.pattern(kind), b.scoreBias()
	var dropoutKeys func(*Pass) *graph.Node
	if b.attentionDropout > 0 {
		dropoutKeys = b.dropoutKeys("scores")
	}
	b.stage.Attention = &AttentionNeeds{Special: b.special(kind), Flash: kind.mixer == flashAttention}

	width := b.Heads * b.HeadSize
	return chain(func(p *Pass, x *graph.Node) *graph.Node {
		query, key, value := project(p, x)
		problem := attention.Problem{
			Trace: p.Trace, Query: shapeQuery(p, query), Key: shapeKey(p, key), Value: p.Keep(value),
			Tokens: p.Tokens, Scale: kind.scale, Cap: b.attentionCap, Pattern: pattern(p), Keep: p.Keep,
		}
		if bias != nil {
			problem.Bias = func(distance *graph.Node) *graph.Node { return bias(p, distance) }
		}
		if p.Training && dropoutKeys != nil {
			problem.Dropout, problem.Tokens.Key = b.attentionDropout, dropoutKeys(p)
		}
		return splitTokens(p.Attend(problem), width)
	}, b.linear(b.names.output, width, b.Hidden, b.outputBias, b.outputInitSpread).apply)
}

func (b *builder) special(kind layerKind) string {
	switch {
	case !isDense(kind.mixer):
		return "the " + kind.mixer + " pattern"
	case kind.window > 0 && kind.window < b.sequenceLen:
		return "a sliding window"
	case b.positions == relativePositions || b.positions == alibiPositions:
		return b.positions + " positions"
	case b.attentionCap > 0:
		return "a soft cap"
	case b.attentionDropout > 0:
		return "attention dropout"
	}
	return ""
}

// splitTokens reshapes what each token holds.
func splitTokens(x *graph.Node, dimensions ...int) *graph.Node {
	return graph.Reshape(x, append(x.Shape().Clone().Dimensions[:3], dimensions...)...)
}

// queryKeyValue gives three tensors [rank, row, token, head, feature].
func (b *builder) queryKeyValue() func(*Pass, *graph.Node) (query, key, value *graph.Node) {
	projection := func(name string, heads int) linear {
		return b.linear(name, b.Hidden, heads*b.HeadSize, b.qkvBias, b.initSpread)
	}
	byHead := func(parts []*graph.Node) (query, key, value *graph.Node) {
		return splitTokens(parts[0], -1, b.HeadSize), splitTokens(parts[1], -1, b.HeadSize), splitTokens(parts[2], -1, b.HeadSize)
	}
	if names := b.names.qkv; len(names) == 3 {
		modules := []linear{projection(names[0], b.Heads), projection(names[1], b.KVHeads), projection(names[2], b.KVHeads)}
		return func(p *Pass, x *graph.Node) (_, _, _ *graph.Node) { return byHead(fanOut(p, x, identity, modules...)) }
	}
	fused := projection(b.names.qkv[0], b.Heads+2*b.KVHeads)
	return func(p *Pass, x *graph.Node) (_, _, _ *graph.Node) {
		if x = fused.apply(p, x); b.interleavedQKV {
			x = splitTokens(x, b.Heads, 3*b.HeadSize)
		}
		key := x.Shape().Dim(-1) * b.KVHeads / (b.Heads + 2*b.KVHeads)
		return byHead(p.Cut(x, x.Shape().Dim(-1)-2*key, key, key))
	}
}

// shapeHeads readies queries or keys. It keeps the last value that the backward pass can start from.
func (b *builder) shapeHeads(norm string, rotate part) part {
	if norm == "" {
		return chain(rotate, lower, keep)
	}
	return chain(keep, b.norm(norm, b.HeadSize), rotate, lower)
}

func (b *builder) pattern(kind layerKind) func(*Pass) attention.Pattern {
	var pattern attention.Pattern
	if kind.window < b.sequenceLen {
		pattern.Window = kind.window
	}
	if !isDense(kind.mixer) {
		pattern.Layout = kind.mixer
	}
	if kind.mixer != "bigbird" {
		return func(*Pass) attention.Pattern { return pattern }
	}
	blocks := b.constant(tabulate(b.sequenceLen/attention.SparseBlock+1, 1, func(block, _ int) int32 {
		return randomBlock(b.number-1, block)
	}))
	return func(p *Pass) attention.Pattern {
		pattern := pattern
		pattern.RandomBlocks = graph.Reshape(p.Constants[blocks], -1)
		return pattern
	}
}

// randomBlock is the extra block that bigbird lets a block of queries see. It takes no seed,
// because it is part of the architecture: an export must see the same blocks.
func randomBlock(layer, block int) int32 {
	return int32(uint64(random.Key(0).Named("bigbird").With(layer).With(block)) % uint64(block+1))
}
