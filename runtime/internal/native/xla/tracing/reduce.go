package tracing

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// LongSum adds up fp32 values along axes that may be very long. A card adds them as a tree.
// A CPU adds them one after another, so it needs float64.
func (t *Trace) LongSum(x *graph.Node, axes ...int) *graph.Node {
	if !t.OnCard {
		x = graph.ConvertDType(x, dtypes.Float64)
	}
	return graph.ConvertDType(graph.ReduceSum(x, axes...), dtypes.Float32)
}

// onlineSoftmax reduces by merging (peak, total) pairs. It takes the operand's type, the results' and the
// axis. It selects, since a maximum may drop a NaN, and has a floor, since -∞ minus -∞ would make one.
const onlineSoftmax = `%%lowest = stablehlo.constant dense<-3.4e38> : tensor<f32>
%%zero = stablehlo.constant dense<0.0> : tensor<f32>
%%ones = stablehlo.constant dense<1.0> : %[1]s
%%r0, %%r1 = "stablehlo.reduce"(%%a0, %%ones, %%lowest, %%zero) ({
^merge(%%peakA: tensor<f32>, %%totalA: tensor<f32>, %%peakB: tensor<f32>, %%totalB: tensor<f32>):
  %%aLeads = stablehlo.compare GE, %%peakA, %%peakB : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %%peak = stablehlo.select %%aLeads, %%peakA, %%peakB : tensor<i1>, tensor<f32>
  %%lower = stablehlo.select %%aLeads, %%peakB, %%peakA : tensor<i1>, tensor<f32>
  %%floor = stablehlo.constant dense<-3.4e38> : tensor<f32>
  %%sunk = stablehlo.compare LT, %%peak, %%floor : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %%finite = stablehlo.select %%sunk, %%floor, %%peak : tensor<i1>, tensor<f32>
  %%gap = stablehlo.subtract %%lower, %%finite : tensor<f32>
  %%share = stablehlo.exponential %%gap : tensor<f32>
  %%leading = stablehlo.select %%aLeads, %%totalA, %%totalB : tensor<i1>, tensor<f32>
  %%trailing = stablehlo.select %%aLeads, %%totalB, %%totalA : tensor<i1>, tensor<f32>
  %%scaled = stablehlo.multiply %%trailing, %%share : tensor<f32>
  %%total = stablehlo.add %%leading, %%scaled : tensor<f32>
  stablehlo.return %%peak, %%total : tensor<f32>, tensor<f32>
}) {dimensions = array<i64: %[3]d>} : (%[1]s, %[1]s, tensor<f32>, tensor<f32>) -> (%[2]s, %[2]s)`

// SoftmaxStatistics are the highest value along x's last axis, and Σ exp(x - peak), without a gradient.
// On a card they take one pass over x.
func (t *Trace) SoftmaxStatistics(x *graph.Node) (peak, total *graph.Node) {
	if !t.OnCard {
		peak = graph.ReduceAndKeep(x, graph.ReduceMax, -1)
		return peak, graph.InsertAxes(t.LongSum(graph.Exp(graph.Sub(x, peak)), -1), -1)
	}
	return t.onlineStatistics(x)
}

func (t *Trace) onlineStatistics(x *graph.Node) (peak, total *graph.Node) {
	axis := x.Rank() - 1
	reduced := shapes.Make(dtypes.Float32, x.Shape().Dimensions[:axis]...)
	results := t.Kernel(fmt.Sprintf(onlineSoftmax, TypeText(x.Shape()), TypeText(reduced), axis), []*graph.Node{x}, reduced, reduced)
	return graph.InsertAxes(results[0], -1), graph.InsertAxes(results[1], -1)
}
