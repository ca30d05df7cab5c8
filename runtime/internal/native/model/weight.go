package model

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/quant"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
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
	// GPTQ is nil unless the checkpoint has it packed.
	GPTQ *quant.GPTQ

	origin  string // the tensor that it starts as: itself, unless it was untied
	adapter bool
	// A stacked weight holds one tensor for each expert, along its first axis. Its name has * for the expert's number.
	stacked bool
	init    initializer
}

// TensorNames are those that it has in a Hugging Face checkpoint.
func (w *Weight) TensorNames() (names []string) {
	if !w.stacked {
		return []string{w.Name}
	}
	for expert := range w.Shape.Dim(0) {
		names = append(names, strings.Replace(w.Name, "*", strconv.Itoa(expert), 1))
	}
	return names
}

// tensorDimensions are those of each of its tensors there.
func (w *Weight) tensorDimensions() []int {
	if w.stacked {
		return w.Shape.Dimensions[1:]
	}
	return w.Shape.Dimensions
}

// join makes its value, in its stored type, from those tensors.
func (w *Weight) join(tensors []tensor.Tensor) tensor.Tensor {
	if !w.stacked {
		return tensors[0].As(w.Shape.DType)
	}
	data := make([]byte, 0, w.Shape.Memory())
	for _, t := range tensors {
		data = append(data, t.As(w.Shape.DType).Data...)
	}
	return tensor.Tensor{Shape: w.Shape, Data: data}
}

// Split gives those tensors by name, in a type. It reads the value once.
func (w *Weight) Split(dtype dtypes.DType, values Values) map[string]tensor.Lazy {
	tensors, names := map[string]tensor.Lazy{}, w.TensorNames()
	shape := shapes.Make(dtype, w.tensorDimensions()...)
	var data []byte
	fetched, size := 0, int(shape.Memory())
	for i, name := range names {
		tensors[name] = tensor.Lazy{Shape: shape, Fetch: func() []byte {
			if data == nil {
				data = values(w).As(dtype).Data
			}
			own := data[i*size:][:size]
			if fetched++; fetched%len(names) == 0 {
				data = nil
			}
			return own
		}}
	}
	return tensors
}

// initializer draws a weight's n values.
type initializer func(key random.Key, n int) []float32

func normal(spread float64) initializer {
	return func(key random.Key, n int) []float32 {
		return key.Draw(n, func(r *rand.Rand) float64 { return spread * r.NormFloat64() })
	}
}

func uniform(bound float64) initializer {
	return func(key random.Key, n int) []float32 {
		return key.Draw(n, func(r *rand.Rand) float64 { return bound * (2*r.Float64() - 1) })
	}
}

func filled(value float32) initializer {
	return func(_ random.Key, n int) []float32 { return slices.Repeat([]float32{value}, n) }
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
