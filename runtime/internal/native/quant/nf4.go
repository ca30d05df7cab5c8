package quant

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

const nf4Block = 64

// NF4Shapes lays out n values in NF4 with double quantisation: the codes, two to a byte;
// their blocks' scales as 8-bit codes; the scales of those; and the mean that was first
// taken from the blocks' scales.
func NF4Shapes(n int) []shapes.Shape {
	blocks := Blocks(n, nf4Block)
	groups := Blocks(blocks, DynamicBlock)
	return []shapes.Shape{
		shapes.Make(dtypes.Uint8, blocks, nf4Block/2),
		shapes.Make(dtypes.Uint8, groups, DynamicBlock),
		shapes.Make(dtypes.Float32, groups, 1),
		shapes.Make(dtypes.Float32, 1),
	}
}

// EncodeNF4 returns the data for each of NF4Shapes.
func EncodeNF4(values []float32) [][]byte {
	layout := NF4Shapes(len(values))
	codes, scales := normalFloat4.encodeBlocks(values, nf4Block)
	packed := make([]byte, layout[0].Size())
	for i, code := range codes {
		packed[i/2] |= code << (4 * (1 - i%2))
	}
	var sum float64
	for _, scale := range scales {
		sum += float64(scale)
	}
	mean := float32(sum / float64(len(scales)))
	for i := range scales {
		scales[i] -= mean
	}
	scaleCodes, groupScales := Signed.encodeBlocks(scales, DynamicBlock)
	scaleCodes = append(scaleCodes, make([]byte, layout[1].Size()-len(scaleCodes))...)
	return [][]byte{packed, scaleCodes, tensor.Bytes(groupScales), tensor.Bytes([]float32{mean})}
}

// DecodeNF4 unpacks the parts of NF4Shapes, on the device, into fp32.
func DecodeNF4(parts []*graph.Node, dimensions ...int) *graph.Node {
	packed, scaleCodes, groupScales, mean := parts[0], parts[1], parts[2], parts[3]
	blocks := packed.Shape().Dim(0)
	scales := graph.Add(FromBlocks(Signed.Decode(scaleCodes, groupScales), blocks, 1), graph.Reshape(mean))
	shifts := graph.Const(packed.Graph(), [][][]uint8{{{4, 0}}})
	codes := graph.BitwiseShiftRightLogical(graph.InsertAxes(packed, -1), shifts)
	codes = graph.BitwiseAnd(graph.Reshape(codes, blocks, nf4Block), graph.Const(packed.Graph(), uint8(15)))
	return FromBlocks(normalFloat4.Decode(codes, scales), dimensions...)
}
