package train

import (
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// gradientNorm waits for the L2 norm of all the accumulated gradients.
func (e *engine) gradientNorm() float64 {
	squares := e.upload(tensor.Of([]float32{0}, 1), device.Replicated)
	defer e.Free(squares)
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
	return math.Sqrt(float64(tensor.View[float32](e.Read(squares))[0]))
}

// update moves the weights and zeroes the gradients, all in place.
func (e *engine) update(scalarValues []float32) {
	scalars := e.upload(tensor.Of(scalarValues, len(scalarValues)), device.Replicated)
	defer e.Free(scalars)
	for _, group := range e.groups {
		name := "update "
		var state []*device.Array
		for _, p := range group {
			name += fmt.Sprint(p.Decays, p.Shape.Dim(0))
			state = append(state, arrays(p.state())...)
		}
		e.Run(device.Call{
			Name: name, Quick: e.QuickUpdates, Inputs: []*device.Array{scalars}, Updates: state,
			Build: func(_ *device.Trace, inputs, state []*graph.Node) (_, updated []*graph.Node) {
				for _, p := range group {
					updated = append(updated, p.step(take(&state, len(p.state())), optim.Scalars{Vector: inputs[0]})...)
				}
				return nil, updated
			},
		})
	}
}

// step maps a parameter's state to its next.
func (p *parameter) step(stored []*graph.Node, scalars optim.Scalars) []*graph.Node {
	layout := p.state()
	state := make([]*graph.Node, len(layout))
	for i, h := range layout {
		state[i] = h.unpad(stored[i])
	}
	weight, slots := optim.Update(p.rule, graph.ConvertDType(state[0], dtypes.Float32), state[1], state[2:], p.Decays, scalars)
	next := append([]*graph.Node{graph.ConvertDType(weight, p.Shape.DType), graph.ZerosLike(state[1])}, slots...)
	for i, h := range layout {
		next[i] = h.pad(next[i])
	}
	return next
}
