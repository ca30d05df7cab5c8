package engine

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
)

// OptimizerPrefix begins the names of the optimiser's tensors, as in optimizer.WEIGHT.SLOT.
const OptimizerPrefix = "optimizer."

// Trained lists the weights that have a gradient.
func (st *State) Trained() []*model.Weight {
	return lists.Map(st.trained(), func(p *parameter) *model.Weight { return p.Weight })
}

// Buckets counts the arrays that hold the trained weights.
func (st *State) Buckets() int { return len(slices.Concat(st.groups...)) }

// Gradient reads what has been accumulated for a trained weight.
func (st *State) Gradient(w *model.Weight) tensor.Tensor {
	return st.parameters[w].gradient.read(st.Session)
}

// SetValue replaces a weight that is not quantised.
func (st *State) SetValue(w *model.Weight, value tensor.Tensor) {
	st.parameters[w].value[0].write(st.Session, value.As(w.Shape.DType).Data)
}

// ZeroGradients is for a step in which no pass overwrites them.
func (st *State) ZeroGradients() {
	for _, b := range slices.Concat(st.groups...) {
		st.Zero(b.gradient.Array)
	}
}

// FrozenChecksum is a CRC-32 of the weights that are not trainable.
func (st *State) FrozenChecksum() string {
	if st.frozenChecksum == "" {
		sum := crc32.NewIEEE()
		for _, w := range st.Model.Weights {
			if !w.Trainable {
				for _, part := range st.parameters[w].value {
					sum.Write(part.read(st.Session).Data)
				}
			}
		}
		st.frozenChecksum = fmt.Sprintf("%08x", sum.Sum32())
	}
	return st.frozenChecksum
}

// changing names the trainable weights and their optimiser state.
func (st *State) changing() map[string]view {
	views := map[string]view{}
	for _, p := range st.parameters {
		if p.Trainable {
			views[p.Name] = p.value[0]
		}
	}
	for _, p := range st.trained() {
		for i, slot := range p.bucket.rule.Slots(p.Shape) {
			views[OptimizerPrefix+p.Name+"."+slot.Name] = p.slots[i]
		}
	}
	return views
}

// Tensors gives all that training changes, by name.
func (st *State) Tensors() map[string]tensor.Lazy {
	tensors := map[string]tensor.Lazy{}
	for name, v := range st.changing() {
		tensors[name] = tensor.Lazy{Shape: v.shape, Fetch: func() []byte { return v.read(st.Session).Data }}
	}
	return tensors
}

// Restore replaces each of Tensors with what get gives.
func (st *State) Restore(get func(name string, shape shapes.Shape) ([]byte, error)) error {
	views, loader := st.changing(), newLoader(st.Session)
	for _, name := range slices.Sorted(maps.Keys(views)) {
		data, err := get(name, views[name].shape)
		if err != nil {
			return err
		}
		loader.fill(views[name], data)
	}
	return nil
}
