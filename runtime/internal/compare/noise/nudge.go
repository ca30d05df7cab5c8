// Package noise measures how far rounding alone moves a step's tensors, and judges two trainers by that floor.
package noise

import (
	"math/rand/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// Rounding is the largest relative error of rounding to a precision, or one unit in the last place of fp32.
func Rounding(precision string) float64 {
	switch precision {
	case "bf16":
		return 0x1p-8
	case "tf32": // it has the bits of fp16, but tensor cores may cut the rest off where they should round
		return 0x1p-10
	case "fp16":
		return 0x1p-11
	}
	return 0x1p-23
}

// Coarsest is the precision that rounds more, or the first.
func Coarsest(a, b string) string {
	if Rounding(b) > Rounding(a) {
		return b
	}
	return a
}

// Nudged moves each element by up to a share of itself, in its own way for each seed and name.
func Nudged(t tensor.Tensor, share float64, seed int, name string) tensor.Tensor {
	values := t.Floats()
	nudged := random.Seed(int64(seed)).Named(name).Draw(len(values), func(r *rand.Rand) float64 { return share * (2*r.Float64() - 1) })
	lists.InChunks(len(values), func(start, end int) {
		for i := start; i < end; i++ {
			nudged[i] = values[i] + values[i]*nudged[i]
		}
	})
	return tensor.Of(nudged, t.Shape.Dimensions...)
}
