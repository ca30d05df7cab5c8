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
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/quant"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// The ZeRO stage from which each kind of state is sharded.
const (
	shardsOptimizer = 1
	shardsGradients = 2
	shardsWeights   = 3
)

// store is a model's training state on the device. ZeRO is no more than where this puts
// things: the partitioner derives the collectives.
type store struct {
	*device.Session
	model      *model.Model
	parameters map[*model.Weight]*parameter
	constants  map[*model.Constant]*device.Array
	// groups holds each trainable parameter once, by stage, so that layers share their update program.
	groups [][]*parameter
}

func newStore(s *device.Session, m *model.Model) *store {
	return &store{Session: s, model: m, parameters: map[*model.Weight]*parameter{}, constants: map[*model.Constant]*device.Array{}}
}

// declare lays the state out, but allocates nothing. A job that takes no step needs only weights.
func (st *store) declare(j *job.Job, trains bool) error {
	for _, stage := range st.model.Stages() {
		var group []*parameter
		for _, w := range stage.Weights {
			if st.parameters[w] != nil {
				continue
			}
			p, err := st.declareParameter(w, j, trains && w.Trainable)
			if err != nil {
				return err
			}
			if st.parameters[w] = p; p.rule != nil {
				group = append(group, p)
			}
		}
		if group != nil {
			st.groups = append(st.groups, group)
		}
		for _, c := range stage.Constants {
			if st.constants[c] == nil {
				st.constants[c] = st.Declare(c.Shape, device.Replicated)
			}
		}
	}
	return nil
}

func (st *store) declareParameter(w *model.Weight, j *job.Job, trains bool) (p *parameter, err error) {
	declare := func(shape shapes.Shape, fromStage int) held {
		return declareHeld(st.Session, shape, j.Layout().ZeroStage >= fromStage)
	}
	p = &parameter{Weight: w}
	parts := []shapes.Shape{w.Shape}
	if w.NF4 {
		parts = quant.NF4Shapes(w.Shape.Size())
	}
	for _, part := range parts {
		p.value = append(p.value, declare(part, shardsWeights))
	}
	if !trains {
		return p, nil
	}
	if p.rule, err = optim.RuleFor(j.Optimizer, w.Shape, w.Embedding); err != nil {
		return nil, err
	}
	p.gradient = declare(shapes.Make(dtypes.Float32, w.Shape.Dimensions...), shardsGradients)
	for _, slot := range p.rule.Slots(w.Shape) {
		p.slots = append(p.slots, declare(slot.Shape, shardsOptimizer))
	}
	return p, nil
}

// load fills in the state as it is before the first step.
func (st *store) load() {
	var group errgroup.Group
	group.SetLimit(min(8, runtime.GOMAXPROCS(0))) // each holds a whole tensor in fp32
	var session sync.Mutex
	for _, w := range st.model.Weights {
		group.Go(func() error {
			p := st.parameters[w]
			parts := p.encode(st.model.Initial(w))
			session.Lock()
			defer session.Unlock()
			for i, part := range parts {
				p.value[i].write(st.Session, part)
			}
			return nil
		})
	}
	_ = group.Wait() // failures stick to the session
	for c, array := range st.constants {
		st.Write(array, c.Data)
	}
	st.clear()
}

// clear zeroes the gradients and the optimiser's state.
func (st *store) clear() {
	for _, p := range slices.Concat(st.groups...) {
		for _, h := range p.state()[len(p.value):] {
			st.Zero(h.Array)
		}
	}
}

// bytesPerRank measures the weights, gradients and optimiser state that one rank holds.
func (st *store) bytesPerRank() (total int64) {
	for _, p := range st.parameters {
		for _, h := range p.state() {
			total += st.BytesPerRank(h.Array)
		}
	}
	return total
}

// moved reports whether any trainable weight differs from its initial value.
func (st *store) moved() bool {
	trainable := slices.Concat(st.groups...)
	// Nearly always the smallest settles it.
	slices.SortStableFunc(trainable, func(a, b *parameter) int { return a.Shape.Size() - b.Shape.Size() })
	return slices.ContainsFunc(trainable, st.changed)
}

// changed reports whether a parameter differs from its initial value.
func (st *store) changed(p *parameter) bool {
	return !slices.EqualFunc(p.value, p.encode(st.model.Initial(p.Weight)), func(part held, initial []byte) bool {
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
		Name: fmt.Sprint("decode ", w.Transposed), Inputs: arrays(p.value), Updates: []*device.Array{decoded.Array},
		Build: func(t *device.Trace, inputs, _ []*graph.Node) (_, updated []*graph.Node) {
			return nil, []*graph.Node{p.decode(t, inputs)}
		},
	})
	return decoded.read(st.Session)
}
