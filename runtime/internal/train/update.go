package train

import (
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// update moves the weights and zeroes the gradients, all in place, and returns the norm that those had.
func (e *engine) update(step optim.Step, j *job.Job) float64 {
	values := step.Values(j)
	scalars, squares := e.upload(tensor.Of(values, len(values)), device.Replicated), e.sumSquares()
	defer e.Free(scalars, squares)
	for _, group := range e.groups {
		e.updateGroup(group, scalars, squares)
	}
	return step.NormScale * math.Sqrt(float64(tensor.View[float32](e.Read(squares))[0]))
}

// sumSquares adds up the squares of all the accumulated gradients.
func (e *engine) sumSquares() *device.Array {
	squares := e.upload(tensor.Of([]float32{0}, 1), device.Replicated)
	for _, group := range e.groups {
		var gradients []*device.Array
		for _, p := range group {
			gradients = append(gradients, p.gradient.Array)
		}
		e.Run(device.Call{
			Name: "norm", Quick: e.QuickUpdates, Inputs: gradients, Updates: []*device.Array{squares},
			Build: func(_ *device.Trace, gradients, sum []*graph.Node) (_, updated []*graph.Node) {
				// Joined, they take one reduction. Each rank's shards stay in a row of their own.
				shards := 1
				if group[0].gradient.Placement == device.Sharded {
					shards = e.Ranks
				}
				for i, gradient := range gradients {
					gradients[i] = graph.Reshape(gradient, shards, -1)
				}
				return nil, []*graph.Node{graph.Add(sum[0], graph.ReduceAllSum(graph.Square(graph.Concatenate(gradients, 1))))}
			},
		})
	}
	return squares
}

func (e *engine) updateGroup(group []*parameter, scalars, squares *device.Array) {
	name := "update "
	var state []*device.Array
	for _, p := range group {
		name += fmt.Sprint(p.Decays, p.Shape.Dim(0))
		state = append(state, arrays(p.state())...)
	}
	e.Run(device.Call{
		Name: name, Quick: e.QuickUpdates, Inputs: []*device.Array{scalars, squares}, Updates: state,
		Build: func(_ *device.Trace, inputs, state []*graph.Node) (_, updated []*graph.Node) {
			s := optim.Scalars{Vector: inputs[0], Squares: inputs[1]}
			for _, p := range group {
				updated = append(updated, p.step(take(&state, len(p.state())), s, e.precision == dtypes.Float16)...)
			}
			return nil, updated
		},
	})
}

// step maps a parameter's state to its next. If it skipsOverflows, one changes nothing but the gradient.
func (p *parameter) step(stored []*graph.Node, s optim.Scalars, skipsOverflows bool) []*graph.Node {
	const weight, gradient, slots = 0, 1, 2
	layout := p.state()
	state := make([]*graph.Node, len(layout))
	for i, h := range layout {
		state[i] = h.unpad(stored[i])
	}
	moved, nextSlots := optim.Update(p.rule, graph.ConvertDType(state[weight], dtypes.Float32), state[gradient], state[slots:], p.Decays, s)
	next := append([]*graph.Node{graph.ConvertDType(moved, p.Shape.DType), s.Cleared(state[gradient])}, nextSlots...)
	for i, h := range layout {
		if skipsOverflows && i != gradient {
			next[i] = graph.Where(s.Overflowed(), state[i], next[i])
		}
		next[i] = h.pad(next[i])
	}
	return next
}
