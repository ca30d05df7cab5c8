// Package numeric compares numbers that have been rounded, and samples of tensors.
package numeric

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func IsFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Near reports whether x is within a relative tolerance of want.
func Near(x, want, tolerance float64) bool { return math.Abs(x-want) <= tolerance*math.Abs(want) }

// IsRound holds for a number of two significant digits, as people choose them.
func IsRound(x float64) bool {
	unit := math.Pow(10, math.Floor(math.Log10(x))-1)
	return x > 0 && Near(x, math.Round(x/unit)*unit, 1e-4)
}

// Median is NaN for no values.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func AllZero(values record.Floats) bool {
	return !slices.ContainsFunc(values, func(x float32) bool { return x != 0 })
}

func IsHalf(dtype string) bool { return dtype == "bfloat16" || dtype == "float16" }

func ShortDType(dtype string) string {
	if short, ok := map[string]string{"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float64": "fp64"}[dtype]; ok {
		return short
	}
	return dtype
}

// ULP is the gap between neighbouring values of a type, at x. Samples hold nothing finer than fp32.
func ULP(x float64, dtype string) float64 {
	bits, lowest := 23, -126
	switch dtype {
	case "bfloat16":
		bits = 7
	case "float16":
		bits, lowest = 10, -14
	}
	return math.Ldexp(1, max(math.Ilogb(x), lowest)-bits)
}

// Stored is x rounded to a type.
func Stored(x float64, dtype string) float64 {
	switch dtype {
	case "bfloat16":
		gap := ULP(x, dtype)
		return math.RoundToEven(x/gap) * gap
	case "float16":
		return float64(float16.Fromfloat32(float32(x)).Float32())
	}
	return float64(float32(x))
}

// Vector holds samples of several weights, by their numbers.
type Vector map[int][]float64

// Add adds a multiple of a sample. It passes over one from a rank whose weight has another size.
func (v Vector) Add(weight int, sample record.Floats, factor float64) {
	sum := v[weight]
	if sum == nil {
		sum = make([]float64, len(sample))
		v[weight] = sum
	}
	for i := range min(len(sample), len(sum)) {
		sum[i] += factor * float64(sample[i])
	}
}

func (v Vector) Dot(other Vector) (sum float64) {
	for _, weight := range words.SortedKeys(v) {
		a, b := v[weight], other[weight]
		for i := range min(len(a), len(b)) {
			sum += a[i] * b[i]
		}
	}
	return sum
}

// Fit finds the multiple of basis that is nearest to v, and the share of v that this leaves unexplained.
func (v Vector) Fit(basis Vector) (multiple, residual float64) {
	along, size, length := v.Dot(basis), v.Dot(v), basis.Dot(basis)
	switch {
	case size == 0 && length == 0:
		return 1, 0
	case size == 0 || length == 0:
		return 0, 1
	}
	return along / length, math.Sqrt(max(0, 1-along*along/(size*length)))
}

// EqualBits takes a NaN to equal itself.
func EqualBits(a, b record.Floats) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) || x == y })
}

// IsRounded reports whether values are the same as others, or as those are stored in a type.
func IsRounded(from, values record.Floats, dtype string) bool {
	return slices.EqualFunc(from, values, func(x, y float32) bool { return x == y || Stored(float64(x), dtype) == float64(y) })
}
