package tracing

import (
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
)

// Contract is einsum for two operands, as in "rbsi,oi->rbso". Every matrix product must
// go through it, since it supplies the gradient. Operands are rounded to precision, sums
// are kept in fp32, and each gradient has its operand's type.
func (t *Trace) Contract(equation string, a, b *graph.Node, precision, result dtypes.DType) *graph.Node {
	operands, output, _ := strings.Cut(equation, "->")
	left, right, _ := strings.Cut(operands, ",")
	return t.contract(labelled{a, left}, labelled{b, right}, output, precision, result)
}

// labelled is a tensor with a letter for each axis.
type labelled struct {
	*graph.Node
	axes string
}

func (t *Trace) contract(a, b labelled, output string, precision, result dtypes.DType) *graph.Node {
	if productAxes(b.axes, a.axes, output) == output {
		a, b = b, a // spares a transpose
	}
	axes := productAxes(a.axes, b.axes, output)
	var aBatch, bBatch, aSummed, bSummed []int
	for i, letter := range a.axes {
		switch j := strings.IndexRune(b.axes, letter); {
		case j < 0:
		case strings.ContainsRune(output, letter):
			aBatch, bBatch = append(aBatch, i), append(bBatch, j)
		default:
			aSummed, bSummed = append(aSummed, i), append(bSummed, j)
		}
	}
	var product *graph.Node
	if len(aSummed) == 1 && t.worthSplitting(a, b, result) {
		product = splitProduct(t.operand(a.Node, precision), t.operand(b.Node, precision))
	} else {
		dot := graph.Dot(t.operand(a.Node, precision), t.operand(b.Node, precision))
		if t.OnCard {
			dot = dot.WithOutputDType(wider(precision, result))
		}
		product = graph.ConvertDType(dot.General(aSummed, aBatch, bSummed, bBatch), result)
	}
	product = t.WithGradient(product, []*graph.Node{a.Node, b.Node}, func(dy *graph.Node) []*graph.Node {
		return []*graph.Node{
			t.contract(labelled{dy, axes}, b, a.axes, precision, a.DType()),
			t.contract(labelled{dy, axes}, a, b.axes, precision, b.DType()),
		}
	})
	if axes == output {
		return product
	}
	permutation := make([]int, len(output))
	for i, letter := range output {
		permutation[i] = strings.IndexRune(axes, letter)
	}
	return graph.TransposeAllAxes(product, permutation...)
}

// A small weight's gradient is a long sum into too few tiles to fill a card, so it is taken in parts.
const splitParts, splitFromLength, splitUpToSize = 4, 4096, 600_000

func (t *Trace) worthSplitting(a, b labelled, result dtypes.DType) bool {
	overFirstAxes := len(a.axes) == 2 && len(b.axes) == 2 && a.axes[0] == b.axes[0] && a.axes[1] != b.axes[1]
	length := a.Shape().Dim(0)
	return t.OnCard && t.Ranks == 1 && result == dtypes.Float32 && overFirstAxes &&
		length >= splitFromLength && length%splitParts == 0 && a.Shape().Dim(1)*b.Shape().Dim(1) <= splitUpToSize
}

// splitProduct is aᵀ·b in fp32. Its parts are added as slices, which XLA fuses into whatever reads the sum.
func splitProduct(a, b *graph.Node) *graph.Node {
	cut := func(x *graph.Node) *graph.Node { return graph.Reshape(x, splitParts, -1, x.Shape().Dim(1)) }
	products := graph.Dot(cut(a), cut(b)).WithOutputDType(dtypes.Float32).General([]int{1}, []int{0}, []int{1}, []int{0})
	parts := graph.Split(products, 0, splitParts)
	for _, part := range parts[1:] {
		parts[0] = graph.Add(parts[0], part)
	}
	return graph.Squeeze(parts[0], 0)
}

// operand rounds x. A CPU then multiplies in fp32, which holds such products exactly.
func (t *Trace) operand(x *graph.Node, precision dtypes.DType) *graph.Node {
	x = graph.ConvertDType(x, precision)
	if !t.OnCard {
		return graph.ConvertDType(x, dtypes.Float32)
	}
	return x
}

func wider(a, b dtypes.DType) dtypes.DType {
	if a == b {
		return a
	}
	return dtypes.Float32
}

// productAxes is the order in which dot_general leaves its axes: shared, then a's, then b's.
func productAxes(a, b, output string) string {
	keep := func(axes, other string, shared bool) string {
		return strings.Map(func(letter rune) rune {
			if strings.ContainsRune(output, letter) && strings.ContainsRune(other, letter) == shared {
				return letter
			}
			return -1
		}, axes)
	}
	return keep(a, b, true) + keep(a, b, false) + keep(b, a, false)
}
