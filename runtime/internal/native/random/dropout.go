package random

import (
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
)

// Extend is With on the device, for uint32 keys and integers that broadcast against
// them. It mixes with MurmurHash3's finaliser.
func Extend(keys, numbers *graph.Node) *graph.Node {
	constant := func(n uint32) *graph.Node { return graph.Const(keys.Graph(), n) }
	fold := func(x *graph.Node, bits uint32) *graph.Node {
		return graph.BitwiseXor(x, graph.BitwiseShiftRightLogical(x, constant(bits)))
	}
	x := graph.Add(keys, graph.Mul(graph.OnePlus(graph.ConvertDType(numbers, dtypes.Uint32)), constant(0x9e3779b9)))
	x = graph.Mul(fold(x, 16), constant(0x85ebca6b))
	x = graph.Mul(fold(x, 13), constant(0xc2b2ae35))
	return fold(x, 16)
}

// Dropout zeroes each element of x with probability rate, as its own key decides, and scales up the rest.
func Dropout(x, keys *graph.Node, rate float64) *graph.Node {
	kept := graph.GreaterOrEqual(keys, graph.Const(x.Graph(), uint32(rate*math.MaxUint32)))
	scaled := graph.MulScalar(graph.ConvertDType(x, dtypes.Float32), 1/(1-rate))
	return graph.ConvertDType(graph.Where(kept, scaled, graph.ZerosLike(scaled)), x.DType())
}
