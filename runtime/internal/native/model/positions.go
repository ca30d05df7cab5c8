package model

import (
	"math"
	"math/bits"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// addedPositions is what is added to the embeddings, if anything.
func (b *builder) addedPositions() part {
	var table func(*Pass) *graph.Node
	switch b.positions {
	case learnedPositions:
		w := b.weight(b.names.positionTable+".weight", normal(b.initSpread), b.maxPositions, b.Hidden)
		w.Embedding = true
		table = func(p *Pass) *graph.Node { return p.Weights[w] }
	case sinusoidalPositions:
		waves := b.constant(b.waves(geometricFrequencies(10000, b.Hidden), 1))
		table = func(p *Pass) *graph.Node { return features(p.Constants[waves], 0, b.Hidden) }
	default:
		return identity
	}
	return func(p *Pass, x *graph.Node) *graph.Node { return graph.Add(x, rows(table(p), p.Tokens.Position)) }
}

// waves holds each position's sines, then its cosines. Angles are fp32, as in transformers.
func (b *builder) waves(frequencies []float64, amplitude float64) *Constant {
	pairs := len(frequencies)
	return tabulate(b.sequenceLen, 2*pairs, func(position, column int) float32 {
		sine, cosine := math.Sincos(float64(float32(position) * float32(frequencies[column%pairs])))
		if column < pairs {
			return float32(amplitude * sine)
		}
		return float32(amplitude * cosine)
	})
}

// rotation turns feature k of each head with feature k + pairs.
func (b *builder) rotation(kind rotation) part {
	if b.positions != rotaryPositions || kind == noRotation {
		return identity
	}
	rope := map[rotation]rope{usualRotation: b.rope, localRotation: b.localRope}[kind]
	if b.rotations[kind] == nil {
		b.rotations[kind] = b.waves(rope.frequencies, rope.amplitude)
	}
	table, pairs := b.constant(b.rotations[kind]), len(rope.frequencies)
	return func(p *Pass, x *graph.Node) *graph.Node {
		waves := rows(p.Constants[table], p.Tokens.Position)
		wave := func(from int) *graph.Node { return splitTokens(features(waves, from, from+pairs), 1, 1, pairs) }
		sine, cosine := wave(0), wave(pairs)
		signs := graph.AddScalar(graph.MulScalar(graph.IotaFull(p.Graph, shapes.Make(dtypes.Float32, 1, 1, 1, 1, 2, 1)), 2), -1)
		turn := func(x, sine *graph.Node) *graph.Node {
			halves := splitTokens(x, -1, 2, pairs)
			turned := graph.Add(graph.Mul(halves, cosine), graph.Mul(graph.Reverse(halves, 4), graph.Mul(signs, sine)))
			return graph.ReshapeWithShape(turned, x.Shape())
		}
		parts := []*graph.Node{widen(x)}
		if 2*pairs < b.HeadSize {
			parts = p.Cut(parts[0], 2*pairs, b.HeadSize-2*pairs)
		}
		turnBack := func(dy *graph.Node) []*graph.Node { return []*graph.Node{turn(dy, graph.Neg(sine))} }
		parts[0] = p.WithGradient(turn(parts[0], sine), []*graph.Node{parts[0]}, turnBack)
		return graph.Concatenate(parts, -1)
	}
}

// scoreBias maps distances [rank, row, query, key] to what each head adds to its scores, or is nil.
func (b *builder) scoreBias() part {
	switch b.positions {
	case alibiPositions:
		slopes := b.constant(tabulate(b.Heads, 1, func(head, _ int) float32 { return float32(-alibiSlope(head, b.Heads)) }))
		return func(p *Pass, distance *graph.Node) *graph.Node {
			return graph.Mul(graph.InsertAxes(widen(distance), 2), graph.Reshape(p.Constants[slopes], 1, 1, b.Heads, 1, 1))
		}
	case relativePositions:
		table := b.sharedRelativeTable()
		buckets := b.constant(tabulate(b.sequenceLen, 1, func(distance, _ int) int32 { return relativeBucket(distance) }))
		return func(p *Pass, distance *graph.Node) *graph.Node {
			chosen := graph.OneHot(graph.Squeeze(rows(p.Constants[buckets], distance), -1), relativeBuckets, dtypes.Float32)
			bias := p.Contract("rbqkn,nh->rbhqk", chosen, p.Weights[table], dtypes.Float32, dtypes.Float32)
			return graph.MulScalar(bias, math.Sqrt(float64(b.HeadSize)))
		}
	}
	return nil
}

// alibiSlope follows the ALiBi paper: heads past a power of two take every other slope of the next one.
func alibiSlope(head, heads int) float64 {
	power := 1 << (bits.Len(uint(heads)) - 1)
	if head < power {
		return math.Exp2(-8 * float64(head+1) / float64(power))
	}
	return alibiSlope(2*(head-power), 2*power)
}

const relativeBuckets = 32

// relativeBucket is T5's: exact for short distances, then logarithmic up to 128.
func relativeBucket(distance int) int32 {
	const exact = relativeBuckets / 2
	if distance < exact {
		return int32(distance)
	}
	return min(relativeBuckets-1, exact+int32(exact*math.Log2(float64(distance)/exact)/3))
}

func (b *builder) sharedRelativeTable() *Weight {
	if b.relativeTable != nil {
		return b.use(b.relativeTable)
	}
	defer func(prefix string) { b.prefix = prefix }(b.prefix)
	b.prefix = b.names.base // it belongs to no one layer
	xavier := math.Sqrt(2 / float64(relativeBuckets+b.Heads))
	b.relativeTable = b.weight("relative_positions.weight", normal(xavier), relativeBuckets, b.Heads)
	return b.relativeTable
}
