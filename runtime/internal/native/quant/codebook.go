// Package quant holds bitsandbytes' block formats: NF4 for frozen weights, and 8-bit
// dynamic codes for optimiser state.
package quant

import (
	"math"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
)

// Codebook is the sorted values in [-1, 1] that codes stand for. Its length is a power of two.
type Codebook struct {
	values    []float32
	midpoints []float32 // between neighbours
}

// The two 8-bit codebooks.
var (
	Signed   = dynamicCodebook(true)
	Unsigned = dynamicCodebook(false)
)

var normalFloat4 = newCodebook([]float32{
	-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
	-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
	0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
	0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
})

func newCodebook(values []float32) Codebook {
	slices.Sort(values)
	c := Codebook{values: values}
	for i := range len(values) - 1 {
		c.midpoints = append(c.midpoints, (values[i]+values[i+1])/2)
	}
	return c
}

// dynamicCodebook covers seven decades, each cut twice as finely as the one below it.
func dynamicCodebook(signed bool) Codebook {
	values := []float32{0, 1}
	for decade := range 7 {
		parts := 2 << decade
		if signed {
			parts /= 2
		}
		for part := range parts {
			value := float32(math.Pow10(decade-6) * (0.1 + 0.9*(float64(part)+0.5)/float64(parts)))
			values = append(values, value)
			if signed {
				values = append(values, -value)
			}
		}
	}
	return newCodebook(values)
}

// encodeBlocks divides each block by its largest magnitude, and takes the nearest codes.
func (c Codebook) encodeBlocks(values []float32, blockSize int) (codes []uint8, scales []float32) {
	codes = make([]uint8, 0, len(values))
	for block := range slices.Chunk(values, blockSize) {
		scale := max(slices.Max(block), -slices.Min(block))
		scales = append(scales, scale)
		inverse := 1 / max(scale, tiniestScale)
		for _, value := range block {
			code, _ := slices.BinarySearch(c.midpoints, value*inverse)
			codes = append(codes, uint8(code))
		}
	}
	return codes, scales
}

// tiniestScale keeps a block of zeros from dividing by zero.
const tiniestScale = 1e-37

// Encode is encodeBlocks on the device, for x of shape [blocks, block size].
func (c Codebook) Encode(x *graph.Node) (codes, scales *graph.Node) {
	scales = graph.ReduceAndKeep(graph.Abs(x), graph.ReduceMax, 1)
	x = graph.Div(x, graph.MaxScalar(scales, tiniestScale))
	codes = graph.ConvertDType(graph.ZerosLike(x), dtypes.Int32)
	for stride := len(c.values) / 2; stride > 0; stride /= 2 {
		above := graph.GreaterThan(x, lookUp(c.midpoints, graph.AddScalar(codes, stride-1)))
		codes = graph.Where(above, graph.AddScalar(codes, stride), codes)
	}
	// As in bitsandbytes, a tiny negative value stays negative.
	zero := slices.Index(c.values, 0)
	codes = graph.Where(graph.IsNegative(x), graph.MinScalar(codes, zero-1), codes)
	return graph.ConvertDType(codes, dtypes.Uint8), scales
}

// Decode takes codes of shape [blocks, block size] and scales of shape [blocks, 1].
func (c Codebook) Decode(codes, scales *graph.Node) *graph.Node {
	return graph.Mul(lookUp(c.values, codes), scales)
}

func lookUp(table []float32, indices *graph.Node) *graph.Node {
	return graph.Gather(graph.Const(indices.Graph(), table), graph.InsertAxes(graph.ConvertDType(indices, dtypes.Int32), -1))
}

// DynamicBlock is how many 8-bit codes share a scale.
const DynamicBlock = 256

// Blocks is how many blocks hold n values.
func Blocks(n, blockSize int) int { return (n + blockSize - 1) / blockSize }

// ToBlocks flattens x and fills its last block with zeros.
func ToBlocks(x *graph.Node, blockSize int) *graph.Node {
	n := x.Shape().Size()
	filler := graph.PadAxis{End: Blocks(n, blockSize)*blockSize - n}
	return graph.Reshape(graph.Pad(graph.Reshape(x, n), graph.ScalarZero(x.Graph(), x.DType()), filler), -1, blockSize)
}

// FromBlocks is the reverse of ToBlocks.
func FromBlocks(blocks *graph.Node, dimensions ...int) *graph.Node {
	n := 1
	for _, length := range dimensions {
		n *= length
	}
	return graph.Reshape(graph.Slice(graph.Reshape(blocks, -1), graph.AxisRange(0, n)), dimensions...)
}
