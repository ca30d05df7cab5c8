// Package sketch shrinks a step's tensors to a size at which any two trainers' can be kept and compared.
// The observer's sketches.py is its other half.
package sketch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// size bounds a sketch. It is prime, so that a fold mixes the columns of any matrix.
const size = 16381

// Key names a sketch.
type Key struct {
	Kind job.TensorKind
	Name string
}

// Step holds the sketches of one trainer's step.
type Step map[Key][]float32

// Fold adds up the elements that lie size apart. Distances stay about the same, and each element counts.
func Fold(values []float32) []float32 {
	folded := make([]float32, min(len(values), size))
	for chunk := range slices.Chunk(values, size) {
		for i, value := range chunk {
			folded[i] += value
		}
	}
	return folded
}

// Sample takes evenly spaced elements.
func Sample(values []float32) (sample []float32) {
	for i := 0; i < len(values); i += (len(values)+size-1)/size | 1 {
		sample = append(sample, values[i])
	}
	return sample
}

// Set stores a sketch under the name that its tensor has in every trainer.
func (s Step) Set(kind job.TensorKind, name string, values []float32) {
	s[Key{kind, commonName(name)}] = values
}

// Scale multiplies the sketches of a kind.
func (s Step) Scale(kind job.TensorKind, factor float64) {
	for key, values := range s {
		for i := range values {
			if key.Kind == kind {
				values[i] *= float32(factor)
			}
		}
	}
}

// Read takes a safetensors file, whose names are a kind, a space and a tensor's name.
func Read(path string) (Step, error) {
	file, err := tensor.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	step := Step{}
	for _, name := range file.Names() {
		t, err := file.Get(name, file.Dimensions(name))
		if err != nil {
			return nil, err
		}
		kind, tensorName, _ := strings.Cut(name, " ")
		if !t.Shape.DType.IsFloat() {
			return nil, fmt.Errorf("%s: %q is no sketch", path, name)
		}
		step.Set(job.TensorKind(kind), tensorName, slices.Clone(t.Floats()))
	}
	return step, nil
}

// Write makes the file that Read takes.
func (s Step) Write(path string) error {
	tensors := map[string]tensor.Lazy{}
	for key, values := range s {
		t := tensor.Of(values, len(values))
		tensors[string(key.Kind)+" "+key.Name] = tensor.Lazy{Shape: t.Shape, Fetch: func() []byte { return t.Data }}
	}
	return tensor.Write(path, tensors)
}

// transformers 5 renames these as it loads them.
var renamed = strings.NewReplacer(
	"embed_out.", "lm_head.", ".block_sparse_moe.", ".mlp.",
	"*.w1.weight", "gate_proj", "*.w2.weight", "down_proj", "*.w3.weight", "up_proj",
	"*.gate_proj.weight", "gate_proj", "*.down_proj.weight", "down_proj", "*.up_proj.weight", "up_proj",
)

func commonName(name string) string { return renamed.Replace(name) }
