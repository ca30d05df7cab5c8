// Package attention computes causal self-attention over rows of one or several samples:
// plainly, in tiles, around a ring of ranks, or with cuDNN's fused kernel.
//
// Tensors have the axes [rank, row, token, head, feature].
package attention

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// Tokens says where each token stands. Each field has the axes [rank, row, token].
type Tokens struct {
	Position *graph.Node // within its sample
	Column   *graph.Node // within its row
	Sample   *graph.Node // equal for the tokens of one sample of a row
	Key      *graph.Node // for dropout
}

// Problem is one layer's attention.
type Problem struct {
	*tracing.Trace
	Query, Key, Value *graph.Node // Key and Value may have fewer heads
	Tokens            Tokens
	Scale             float64
	// Cap, if set, is the scores' soft cap.
	Cap     float64
	Pattern Pattern
	// Bias, if set, maps distances [rank, row, query, key] to scores [rank, row, head, query, key].
	Bias    func(distance *graph.Node) *graph.Node
	Dropout float64
	// Split is set if each rank holds only a part of its rows.
	Split bool
	// Keep marks a value that the backward pass should be handed, not compute again.
	Keep func(*graph.Node) *graph.Node
}

// Method is a way to compute attention. All give the same result, shaped like the query.
type Method func(p Problem) *graph.Node

// refuse stops a method that would otherwise pass over a part of its problem, and give wrong numbers.
func refuse(method, feature string, present bool) {
	if present {
		panic(fmt.Sprintf("%s attention was given %s", method, feature))
	}
}

// Plain scores every query against every key of its row.
func Plain(p Problem) *graph.Node {
	refuse("plain", "a part of a row", p.Split)
	return p.finish(p.attend(p.queries(), p.keys()))
}

// Tiled is flash attention's algorithm in ordinary operations: it cuts the scores into four
// tiles, skips the one above the diagonal, and merges the rest with a running softmax.
func Tiled(p Problem) *graph.Node {
	refuse("tiled", "a part of a row", p.Split)
	return p.finish(p.attendByHalves())
}

// attendByHalves attends within the tokens that each rank holds.
func (p Problem) attendByHalves() (early, late partial) {
	earlyQueries, lateQueries := p.queries().halves()
	earlyKeys, lateKeys := p.keys().halves()
	return p.attend(earlyQueries, earlyKeys), p.attend(lateQueries, lateKeys).merge(p.attend(lateQueries, earlyKeys))
}

// queries groups the heads that share a key head: [rank, row, token, key head, group, feature].
func (p Problem) queries() block {
	d := p.Query.Shape().Dimensions
	grouped := graph.Reshape(p.Query, d[0], d[1], d[2], p.Key.Shape().Dim(3), -1, d[4])
	return block{vectors: grouped, position: p.Tokens.Position, column: p.Tokens.Column, sample: p.Tokens.Sample, dropoutKey: p.Tokens.Key}
}

func (p Problem) keys() block {
	return block{vectors: p.Key, values: p.Value, position: p.Tokens.Position, column: p.Tokens.Column, sample: p.Tokens.Sample}
}

// finish normalises the parts, which follow each other along the row.
func (p Problem) finish(parts ...partial) *graph.Node {
	var weighted, totals []*graph.Node
	for _, part := range parts {
		weighted = append(weighted, graph.Transpose(part.weighted, 2, 3))
		totals = append(totals, graph.Transpose(part.total, 2, 3))
	}
	sum, total := graph.Concatenate(weighted, tokenAxis), graph.Concatenate(totals, tokenAxis)
	output := p.Keep(graph.ConvertDType(graph.Div(sum, total), p.precision()))
	// As in flash attention, the gradient starts from the output, so the sum is not computed again.
	normalised := p.WithGradient(output, []*graph.Node{sum, total}, func(dy *graph.Node) []*graph.Node {
		dSum := graph.Div(graph.ConvertDType(dy, dtypes.Float32), total)
		along := graph.Mul(dSum, graph.ConvertDType(output, dtypes.Float32))
		return []*graph.Node{dSum, graph.Neg(graph.ReduceAndKeep(along, graph.ReduceSum, -1))}
	})
	return graph.ReshapeWithShape(normalised, p.Query.Shape())
}

func (p Problem) precision() dtypes.DType { return p.Query.DType() }
