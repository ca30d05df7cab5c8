package model

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// derivedTensor matches the masks and frequencies that older checkpoints store.
var derivedTensor = regexp.MustCompile(`\.(inv_freq|(attn|attention)\.(bias|masked_bias))$`)

// inventory is the tensors of some files, whichever release of transformers or PEFT named them.
type inventory struct {
	source  string
	names   names
	entries map[string]storedTensor
	taken   map[string]bool
}

type storedTensor struct {
	file *tensor.File
	name string
}

func newInventory(source string, m *Model, files []*tensor.File) *inventory {
	in := &inventory{source: source, names: m.names, entries: map[string]storedTensor{}, taken: map[string]bool{}}
	for _, file := range files {
		for _, name := range file.Names() {
			if !derivedTensor.MatchString(name) {
				in.entries[in.key(name)] = storedTensor{file, name}
			}
		}
	}
	return in
}

func (in *inventory) key(name string) string {
	name = strings.TrimPrefix(strings.TrimPrefix(name, AdapterPrefix), in.names.base)
	return strings.Replace(strings.Replace(name, usualHead, in.names.head, 1), ".block_sparse_moe.", ".mlp.", 1)
}

func (in *inventory) has(name string) bool { return in.entries[in.key(name)].file != nil }

func (in *inventory) unused(name string) bool { return in.has(name) && !in.taken[in.key(name)] }

func (in *inventory) take(name string, dimensions []int) (tensor.Tensor, error) {
	at := in.entries[in.key(name)]
	if at.file == nil {
		return tensor.Tensor{}, fmt.Errorf("the weights of %s lack the tensor %q", in.source, name)
	}
	in.taken[in.key(name)] = true
	return at.file.Get(at.name, dimensions)
}

func (in *inventory) takeFloats(name string, dimensions []int) (tensor.Tensor, error) {
	t, err := in.take(name, dimensions)
	if err == nil && !t.Shape.DType.IsFloat() {
		err = fmt.Errorf("%s: tensor %q holds integers; of quantised checkpoints, only GPTQ's are read", in.source, name)
	}
	return t, err
}

// takeWeight gives a weight's tensors. Experts' may be fused, as transformers 5 holds them.
func (in *inventory) takeWeight(w *Weight, expert mlpNames) (tensors []tensor.Tensor, err error) {
	if before, _, _ := strings.Cut(w.Name, "*"); w.stacked && in.has(before+"down_proj") {
		return in.takeFused(w, before, expert)
	}
	for _, name := range w.TensorNames() {
		t, err := in.takeFloats(name, w.tensorDimensions())
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// takeFused reads down_proj [expert, out, in], or gate_up_proj, in which each expert's gate comes before its up.
func (in *inventory) takeFused(w *Weight, prefix string, expert mlpNames) (tensors []tensor.Tensor, err error) {
	name, parts, part := "gate_up_proj", 2, 0
	if module := moduleOf(w.Name); strings.HasSuffix(module, expert.down) {
		name, parts = "down_proj", 1
	} else if strings.HasSuffix(module, expert.up) {
		part = 1
	}
	fused, err := in.takeFloats(prefix+name, []int{w.Shape.Dim(0), parts * w.Shape.Dim(1), w.Shape.Dim(2)})
	if err != nil {
		return nil, err
	}
	shape := shapes.Make(fused.Shape.DType, w.tensorDimensions()...)
	for data := range slices.Chunk(fused.Data, parts*int(shape.Memory())) {
		tensors = append(tensors, tensor.Tensor{Shape: shape, Data: data[part*int(shape.Memory()):][:shape.Memory()]})
	}
	return tensors, nil
}

func (in *inventory) checkAllTaken(user string) error {
	for _, key := range slices.Sorted(maps.Keys(in.entries)) {
		if at := in.entries[key]; !in.taken[key] {
			return fmt.Errorf("%s holds the tensor %q, which %s has no use for", at.file.Path, at.name, user)
		}
	}
	return nil
}

func moduleOf(weight string) string { return strings.TrimSuffix(weight, ".weight") }
