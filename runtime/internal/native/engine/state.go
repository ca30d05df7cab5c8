package engine

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"golang.org/x/sync/errgroup"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// State is a model's training state on the device. ZeRO is no more than where this puts
// things: the partitioner derives the collectives.
type State struct {
	*device.Session
	Model      *model.Model
	parameters map[*model.Weight]*parameter
	constants  map[*model.Constant]*device.Array
	// groups holds each bucket once, by stage, so that layers share their update program.
	groups [][]*bucket

	frozenChecksum string // once it has been worked out
}

func newState(s *device.Session, m *model.Model) *State {
	return &State{Session: s, Model: m, parameters: map[*model.Weight]*parameter{}, constants: map[*model.Constant]*device.Array{}}
}

// trained lists the parameters that have a gradient.
func (st *State) trained() []*parameter {
	return lists.FlatMap(slices.Concat(st.groups...), func(b *bucket) []*parameter { return b.members })
}

// valueArrays lists the arrays that hold the weights' values, each once.
func (st *State) valueArrays(weights ...*model.Weight) (valueArrays []*stateArray) {
	for _, w := range weights {
		for _, part := range st.parameters[w].value {
			if part.start == 0 {
				valueArrays = append(valueArrays, part.in)
			}
		}
	}
	return valueArrays
}

// Load fills in the state as it is before the first step. values is usually the model's Initial.
func (st *State) Load(values model.Values) {
	var group errgroup.Group
	group.SetLimit(min(8, runtime.GOMAXPROCS(0))) // each holds a whole tensor in fp32
	var session sync.Mutex
	loader := newLoader(st.Session)
	for _, w := range st.Model.Weights {
		group.Go(func() error {
			p := st.parameters[w]
			parts := p.encode(values)
			session.Lock()
			defer session.Unlock()
			for i, part := range parts {
				loader.fill(p.value[i], part)
			}
			return nil
		})
	}
	_ = group.Wait() // failures stick to the session
	st.Model.Release()
	for c, array := range st.constants {
		st.Write(array, c.Data)
	}
	st.Clear()
}

// Clear zeroes the gradients and the optimiser's state.
func (st *State) Clear() {
	for _, b := range slices.Concat(st.groups...) {
		for _, h := range b.zeroed() {
			st.Zero(h.Array)
		}
	}
}

// StateBytesPerRank measures the weights, gradients and optimiser state that one rank holds.
func (st *State) StateBytesPerRank() (total int64) {
	state := st.valueArrays(st.Model.Weights...)
	for _, b := range slices.Concat(st.groups...) {
		state = append(state, b.zeroed()...)
	}
	for _, h := range state {
		total += st.BytesPerRank(h.Array)
	}
	return total
}

// Moved reports whether any trainable weight differs from its initial value.
func (st *State) Moved() bool {
	trainable := st.Trained()
	// Nearly always the smallest settles it.
	slices.SortStableFunc(trainable, func(a, b *model.Weight) int { return a.Shape.Size() - b.Shape.Size() })
	return slices.ContainsFunc(trainable, st.Changed)
}

// Changed reports whether a weight differs from its initial value.
func (st *State) Changed(w *model.Weight) bool {
	p := st.parameters[w]
	return !slices.EqualFunc(p.value, p.encode(st.Model.Initial), func(part view, initial []byte) bool {
		return bytes.Equal(part.read(st.Session).Data, initial)
	})
}

// Value reads a weight back, as the model computes with it.
func (st *State) Value(w *model.Weight) tensor.Tensor {
	p := st.parameters[w]
	if !w.NF4 && w.GPTQ == nil {
		return p.value[0].read(st.Session)
	}
	decoded := declareState(st.Session, shapes.Make(dtypes.Float32, w.Shape.Dimensions...), false)
	defer st.Free(decoded.Array)
	st.Zero(decoded.Array)
	st.Run(device.Call{
		Name: fmt.Sprint("decode ", w.Transposed, w.NF4), Inputs: arrays(st.valueArrays(w)), Updates: []*device.Array{decoded.Array},
		Build: func(t *tracing.Trace, inputs, _ []*graph.Node) (_, updated []*graph.Node) {
			return nil, []*graph.Node{p.decode(gather(t, st.valueArrays(w), inputs))}
		},
	})
	return decoded.whole().read(st.Session)
}
