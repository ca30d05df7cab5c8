package model

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// Stage is the embedding, a layer or the head: the unit that becomes a program.
type Stage struct {
	// Kind is equal for stages that differ only in the values of their weights and constants.
	Kind      string
	Weights   []*Weight
	Constants []*Constant
	// Random stages compute something else in training than in evaluation.
	Random bool
	// Attention is nil unless the stage attends.
	Attention *AttentionNeeds
	// Outputs names what it gives beside its activations, in Pass.Outputs.
	Outputs []string
	// Apply maps fp32 activations [rank, row, token, hidden] to the next stage's. The embedding
	// takes ids [rank, row, token] instead, and the head gives logits.
	Apply part
}

// AttentionNeeds is what decides how a layer's attention can be computed.
type AttentionNeeds struct {
	// Special names the feature, if any, that makes it more than causal attention.
	Special string
	// Flash is set where the model itself asks for flash attention.
	Flash bool
}

// Constant is a table that follows from the architecture.
type Constant struct{ tensor.Tensor }

// Pass is a stage's surroundings while it is traced.
type Pass struct {
	*tracing.Trace
	Precision dtypes.DType // of matrix products
	Training  bool
	Tokens    attention.Tokens
	// Experts says whose weights each row takes, while the rows are blocks of routed tokens: [rank, row].
	Experts   *graph.Node
	Weights   map[*Weight]*graph.Node // whole, and in fp32
	Constants map[*Constant]*graph.Node
	Attend    attention.Method
	// Outputs takes the stage's named outputs, each [rank, n] in fp32. They are added up over ranks and stages.
	Outputs map[string]*graph.Node
	// Bucketed reports whether a weight is trained, and stored end to end with the others of its stage.
	Bucketed func(*Weight) bool
	// Rounded gives a weight in Precision, without a gradient, if it is bucketed or kept so. Otherwise it gives nil.
	Rounded func(*Weight) *graph.Node
	// KeepCheap is set if memory is so plentiful that even cheap values are worth keeping.
	KeepCheap bool
	// Keep marks a value that the backward pass should be handed, not compute again.
	Keep func(*graph.Node) *graph.Node
}

// part is a piece of a stage, bound to its weights.
type part func(p *Pass, x *graph.Node) *graph.Node

func identity(_ *Pass, x *graph.Node) *graph.Node { return x }

// chain applies parts in order.
func chain(parts ...part) part {
	return func(p *Pass, x *graph.Node) *graph.Node {
		for _, next := range parts {
			x = next(p, x)
		}
		return x
	}
}

func keep(p *Pass, x *graph.Node) *graph.Node { return p.Keep(x) }

// lower rounds to the precision of matrix products.
func lower(p *Pass, x *graph.Node) *graph.Node { return graph.ConvertDType(x, p.Precision) }

func widen(x *graph.Node) *graph.Node { return graph.ConvertDType(x, dtypes.Float32) }

// rows looks up a table's rows.
func rows(table, indices *graph.Node) *graph.Node {
	return graph.Gather(table, graph.InsertAxes(indices, -1))
}

// features slices the last axis.
func features(x *graph.Node, from, to int) *graph.Node {
	return graph.SliceAxis(x, -1, graph.AxisRange(from, to))
}
