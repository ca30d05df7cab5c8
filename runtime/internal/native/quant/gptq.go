package quant

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

const codesInWord = 8

// GPTQ is a matrix [in, out] in four bits: scale × (code − zero), with a scale and a zero for each group of inputs and each output.
type GPTQ struct {
	Codes  tensor.Tensor // int32 [in/8, out], the lowest bits first
	Zeros  tensor.Tensor // int32 [group, out/8], each less ZeroOffset, modulo 16
	Scales tensor.Tensor // [group, out]
	Groups tensor.Tensor // int32 [in]
	// ZeroOffset is 1 in the first format, and 0 in the second.
	ZeroOffset int
}

// GroupsInOrder is Groups where the inputs were not reordered.
func GroupsInOrder(inputs, groupSize int) tensor.Tensor {
	groups := make([]int32, inputs)
	for i := range groups {
		groups[i] = int32(i / groupSize)
	}
	return tensor.Of(groups, inputs)
}

// Parts lists what a device must hold.
func (g *GPTQ) Parts() []tensor.Tensor {
	return []tensor.Tensor{g.Codes, g.Zeros, g.Scales, g.Groups}
}

// Check refuses what Unpack and Decode would misread.
func (g *GPTQ) Check() error {
	switch {
	case g.Codes.Shape.DType != dtypes.Int32 || g.Zeros.Shape.DType != dtypes.Int32 || g.Groups.Shape.DType != dtypes.Int32:
		return errors.New("qweight, qzeros and g_idx must be int32")
	case g.Groups.Shape.Size()%codesInWord != 0 || g.Scales.Shape.Dim(1)%codesInWord != 0:
		return fmt.Errorf("its inputs and outputs must be multiples of %d", codesInWord)
	}
	for _, group := range tensor.View[int32](g.Groups.Data) {
		if group < 0 || int(group) >= g.Scales.Shape.Dim(0) {
			return fmt.Errorf("g_idx names the group %d, of %d", group, g.Scales.Shape.Dim(0))
		}
	}
	return nil
}

// Unpack gives the matrix in fp32.
func (g *GPTQ) Unpack() tensor.Tensor {
	codes, zeros, scales := tensor.View[int32](g.Codes.Data), tensor.View[int32](g.Zeros.Data), g.Scales.Floats()
	in, out := g.Groups.Shape.Size(), g.Scales.Shape.Dim(1)
	nibble := func(word int32, index int) int { return int(word>>(4*(index%codesInWord))) & 15 }
	values := make([]float32, 0, in*out)
	for i, group := range tensor.View[int32](g.Groups.Data) {
		for o := range out {
			at := int(group)*out + o
			zero := (nibble(zeros[at/codesInWord], o) + g.ZeroOffset) & 15
			values = append(values, scales[at]*float32(nibble(codes[i/codesInWord*out+o], i)-zero))
		}
	}
	return tensor.Of(values, in, out)
}

// Decode is Unpack on the device, from Parts.
func (g *GPTQ) Decode(parts []*graph.Node) *graph.Node {
	in, out := g.Groups.Shape.Size(), g.Scales.Shape.Dim(1)
	// nibbles gives a new axis for the codes of each word.
	nibbles := func(words *graph.Node, axis, offset int) *graph.Node {
		dimensions := slices.Insert(slices.Clone(words.Shape().Dimensions), axis, codesInWord)
		shifts := graph.MulScalar(graph.Iota(words.Graph(), shapes.Make(dtypes.Int32, dimensions...), axis), 4)
		shifted := graph.BitwiseShiftRightLogical(graph.BroadcastToDims(graph.InsertAxes(words, axis), dimensions...), shifts)
		return graph.ConvertDType(graph.BitwiseAnd(graph.AddScalar(shifted, offset), graph.ConstAs(shifted, 15)), dtypes.Float32)
	}
	ofInputs := func(byGroup *graph.Node) *graph.Node { return graph.Gather(byGroup, graph.InsertAxes(parts[3], -1)) }
	zeros := graph.Reshape(nibbles(parts[1], 2, g.ZeroOffset), -1, out)
	return graph.Mul(ofInputs(graph.ConvertDType(parts[2], dtypes.Float32)), graph.Sub(graph.Reshape(nibbles(parts[0], 1, 0), in, out), ofInputs(zeros)))
}
