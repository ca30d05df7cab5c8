// Package tensor holds tensors in the host's memory and in safetensors files.
package tensor

import (
	"math"
	"unsafe"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/dtypes/bfloat16"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/x448/float16"

	"github.com/trainspec/trainspec/internal/lists"
)

// Tensor is row-major, little-endian data with its shape.
type Tensor struct {
	Shape shapes.Shape
	Data  []byte
}

// Element is what a tensor's data can be viewed as.
type Element interface {
	float32 | float64 | int32 | uint16 | uint8
}

// Bytes views values as their memory.
func Bytes[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

// View is the reverse of Bytes.
func View[T Element](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}

// Of wraps values without copying them.
func Of[T float32 | int32 | uint8](values []T, dimensions ...int) Tensor {
	return Tensor{shapes.Make(dtypes.FromGenericsType[T](), dimensions...), Bytes(values)}
}

// Floats returns the values of a floating-point tensor. For fp32 they share its memory.
func (t Tensor) Floats() []float32 {
	switch t.Shape.DType {
	case dtypes.BFloat16:
		return converted(View[uint16](t.Data), func(bits uint16) float32 { return bfloat16.FromBits(bits).Float32() })
	case dtypes.Float16:
		return converted(View[uint16](t.Data), func(bits uint16) float32 { return float16.Frombits(bits).Float32() })
	case dtypes.Float64:
		return converted(View[float64](t.Data), func(x float64) float32 { return float32(x) })
	default:
		return View[float32](t.Data)
	}
}

// As converts a floating-point tensor to fp32, bf16 or fp16, rounding to nearest even.
func (t Tensor) As(dtype dtypes.DType) Tensor {
	shape := shapes.Make(dtype, t.Shape.Dimensions...)
	switch dtype {
	case t.Shape.DType:
		return t
	case dtypes.BFloat16:
		return Tensor{shape, Bytes(converted(t.Floats(), roundToBFloat16))}
	case dtypes.Float16:
		return Tensor{shape, Bytes(converted(t.Floats(), func(x float32) uint16 { return float16.Fromfloat32(x).Bits() }))}
	default:
		return Tensor{shape, Bytes(t.Floats())}
	}
}

// converted uses every core, since one tensor may be a third of a model.
func converted[From, To any](values []From, convert func(From) To) []To {
	result := make([]To, len(values))
	lists.InChunks(len(values), func(start, end int) {
		for i := start; i < end; i++ {
			result[i] = convert(values[i])
		}
	})
	return result
}

// roundToBFloat16 is ours because GoMLX's conversion truncates.
func roundToBFloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if x != x {
		return uint16(bits>>16) | 0x40 // stays a NaN
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Transposed swaps the axes of a floating-point matrix, into fp32.
func (t Tensor) Transposed() Tensor {
	rows, columns := t.Shape.Dim(0), t.Shape.Dim(1)
	transposed := make([]float32, rows*columns)
	for i, value := range t.Floats() {
		transposed[i%columns*rows+i/columns] = value
	}
	return Of(transposed, columns, rows)
}

// Norm is the L2 norm, summed in float64.
func Norm(values []float32) float64 {
	var squares float64
	for _, value := range values {
		squares += float64(value) * float64(value)
	}
	return math.Sqrt(squares)
}

// Distance is the L2 norm of a - b.
func Distance(a, b []float32) float64 {
	difference := make([]float32, len(a))
	for i := range a {
		difference[i] = a[i] - b[i]
	}
	return Norm(difference)
}
