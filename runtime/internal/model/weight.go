package model

import (
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/keyed"
)

// Weight is one tensor of a model, under its Hugging Face name.
type Weight struct {
	Name      string
	Shape     shapes.Shape // with the type in which it is stored, unless it is NF4
	Trainable bool
	Decays    bool
	Embedding bool
	// NF4 weights are stored in four bits; those that are Transposed as if they were [out, in].
	NF4, Transposed bool

	origin  string // the tensor that it starts as: itself, unless it was untied
	adapter bool
	init    initializer
}

// initializer draws a weight's n values.
type initializer func(key keyed.Key, n int) []float32

func normal(spread float64) initializer {
	return func(key keyed.Key, n int) []float32 {
		return key.Draw(n, func(r *rand.Rand) float64 { return spread * r.NormFloat64() })
	}
}

func uniform(bound float64) initializer {
	return func(key keyed.Key, n int) []float32 {
		return key.Draw(n, func(r *rand.Rand) float64 { return bound * (2*r.Float64() - 1) })
	}
}

func filled(value float32) initializer {
	return func(_ keyed.Key, n int) []float32 { return slices.Repeat([]float32{value}, n) }
}

// undecayed is the Trainer's rule, which goes by name. It also spares any LayerNorm.
var undecayed = regexp.MustCompile(`bias|layernorm|rmsnorm|(^|[._])norm($|\.)`)

// StorageType is the type that a precision's name stands for.
func StorageType(precision string) dtypes.DType {
	switch precision {
	case "bf16":
		return dtypes.BFloat16
	case "fp16":
		return dtypes.Float16
	default:
		return dtypes.Float32
	}
}
