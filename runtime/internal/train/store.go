package train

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

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// store is a model's training state on the device. ZeRO is no more than where this puts
// things: the partitioner derives the collectives.
type store struct {
	*device.Session
	model      *model.Model
	parameters map[*model.Weight]*parameter
	constants  map[*model.Constant]*device.Array
	// groups holds each bundle once, by stage, so that layers share their update program.
	groups [][]*bundle
}

func newStore(s *device.Session, m *model.Model) *store {
	return &store{Session: s, model: m, parameters: map[*model.Weight]*parameter{}, constants: map[*model.Constant]*device.Array{}}
}

// trained lists the parameters that have a gradient.
func (st *store) trained() (trained []*parameter) {
	for _, b := range slices.Concat(st.groups...) {
		trained = append(trained, b.members...)
	}
	return trained
}

// holders lists the arrays that hold the weights' values, each once.
func (st *store) holders(weights ...*model.Weight) (holders []*held) {
	for _, w := range weights {
		for _, part := range st.parameters[w].value {
			if part.start == 0 {
				holders = append(holders, part.in)
			}
		}
	}
	return holders
}

// load fills in the state as it is before the first step.
func (st *store) load() {
	var group errgroup.Group
	group.SetLimit(min(8, runtime.GOMAXPROCS(0))) // each holds a whole tensor in fp32
	var session sync.Mutex
	filler := newFiller(st.Session)
	for _, w := range st.model.Weights {
		group.Go(func() error {
			p := st.parameters[w]
			parts := p.encode(st.model.Initial(w))
			session.Lock()
			defer session.Unlock()
			for i, part := range parts {
				filler.fill(p.value[i], part)
			}
			return nil
		})
	}
	_ = group.Wait() // failures stick to the session
	st.model.Release()
	for c, array := range st.constants {
		st.Write(array, c.Data)
	}
	st.clear()
}

// clear zeroes the gradients and the optimiser's state.
func (st *store) clear() {
	for _, b := range slices.Concat(st.groups...) {
		for _, h := range b.zeroed() {
			st.Zero(h.Array)
		}
	}
}

// bytesPerRank measures the weights, gradients and optimiser state that one rank holds.
func (st *store) bytesPerRank() (total int64) {
	state := st.holders(st.model.Weights...)
	for _, b := range slices.Concat(st.groups...) {
		state = append(state, b.zeroed()...)
	}
	for _, h := range state {
		total += st.BytesPerRank(h.Array)
	}
	return total
}

// moved reports whether any trainable weight differs from its initial value.
func (st *store) moved() bool {
	trainable := st.trained()
	// Nearly always the smallest settles it.
	slices.SortStableFunc(trainable, func(a, b *parameter) int { return a.Shape.Size() - b.Shape.Size() })
	return slices.ContainsFunc(trainable, st.changed)
}

// changed reports whether a parameter differs from its initial value.
func (st *store) changed(p *parameter) bool {
	return !slices.EqualFunc(p.value, p.encode(st.model.Initial(p.Weight)), func(part piece, initial []byte) bool {
		return bytes.Equal(part.read(st.Session).Data, initial)
	})
}

// value reads a weight back, as the model computes with it.
func (st *store) value(w *model.Weight) tensor.Tensor {
	p := st.parameters[w]
	if !w.NF4 {
		return p.value[0].read(st.Session)
	}
	decoded := declareHeld(st.Session, shapes.Make(dtypes.Float32, w.Shape.Dimensions...), false)
	defer st.Free(decoded.Array)
	st.Zero(decoded.Array)
	st.Run(device.Call{
		Name: fmt.Sprint("decode ", w.Transposed), Inputs: arrays(st.holders(w)), Updates: []*device.Array{decoded.Array},
		Build: func(t *device.Trace, inputs, _ []*graph.Node) (_, updated []*graph.Node) {
			return nil, []*graph.Node{p.decode(gather(t, st.holders(w), inputs))}
		},
	})
	return decoded.whole().read(st.Session)
}
