package engine

import (
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
	"github.com/trainspec/trainspec/runtime/job"
)

// Update starts to move the weights, in place. The function that it returns waits for the norm of the gradients.
func (e *Engine) Update(step optim.Step, j *job.Job) (norm func() float64) {
	e.roundWeights() // for a step without a pass: a link's launches must not change
	values := step.Values(j)
	scalars, squares := e.upload(tensor.Of(values, len(values)), device.Replicated), e.Declare(shapes.Make(dtypes.Float32, 1), device.Replicated)
	defer e.Free(scalars)
	e.linkIf(e.LinksUpdates, "update", func() {
		e.Zero(squares)
		e.addSquares(squares)
		for _, group := range e.groups {
			e.updateGroup(group, scalars, squares)
		}
	})
	return func() float64 {
		defer e.Free(squares)
		return step.NormScale * math.Sqrt(float64(tensor.View[float32](e.Read(squares))[0]))
	}
}

// addSquares adds up the squares of all the accumulated gradients.
func (e *Engine) addSquares(squares *device.Array) {
	for _, group := range e.groups {
		gradients := lists.Map(group, func(b *bucket) *device.Array { return b.gradient.Array })
		e.Run(device.Call{
			Name: "norm", Quick: e.QuickUpdates, Inputs: gradients, Updates: []*device.Array{squares},
			Build: func(t *tracing.Trace, gradients, sum []*graph.Node) (_, updated []*graph.Node) {
				if e.Kind == device.CUDA {
					gradients = []*graph.Node{e.joinShards(gradients, group[0].gradient.Placement)}
				}
				for _, gradient := range gradients {
					sum[0] = graph.Add(sum[0], t.LongSum(graph.Square(gradient)))
				}
				return nil, sum
			},
		})
	}
}

// joinShards lets one kernel reduce several tensors. Each rank's shards stay in a row of their own.
func (e *Engine) joinShards(tensors []*graph.Node, placement device.Placement) *graph.Node {
	shards := 1
	if placement == device.Sharded {
		shards = e.Ranks
	}
	rows := lists.Map(tensors, func(x *graph.Node) *graph.Node { return graph.Reshape(x, shards, -1) })
	return graph.Concatenate(rows, 1)
}

func (e *Engine) updateGroup(group []*bucket, scalars, squares *device.Array) {
	name := "update "
	inputs := []*device.Array{scalars, squares}
	var state []*device.Array
	for _, b := range group {
		name += fmt.Sprint(b.decaying(), b.value.shape.Dim(0), b.writer == nil, b.value.rounded == nil, " ")
		if b.value.rounded != nil {
			state = append(state, b.value.rounded)
		}
		if state = append(state, arrays(b.updated())...); b.writer != nil {
			inputs = append(inputs, b.gradient.Array)
		}
	}
	e.Run(device.Call{
		Name: name, Quick: e.QuickUpdates, Inputs: inputs, Updates: state,
		Build: func(_ *tracing.Trace, inputs, state []*graph.Node) (_, updated []*graph.Node) {
			s := optim.Scalars{Vector: take(&inputs, 1)[0], Squares: take(&inputs, 1)[0]}
			skipsOverflows := e.Precision == "fp16"
			for _, b := range group {
				if b.value.rounded != nil {
					take(&state, 1)
				}
				stored := take(&state, 1+len(b.slots))
				var next []*graph.Node
				if b.writer != nil {
					next = b.step(stored, take(&inputs, 1)[0], s, skipsOverflows)
				} else {
					gradient := take(&state, 1)[0]
					next = append(b.step(stored, gradient, s, skipsOverflows), s.Cleared(gradient))
				}
				if b.value.rounded != nil {
					updated = append(updated, graph.ConvertDType(next[0], b.value.rounded.Shape.DType))
				}
				updated = append(updated, next...)
			}
			return nil, updated
		},
	})
}

// updated lists what an update changes: the value, the slots, and the gradient if it must be zeroed.
func (b *bucket) updated() []*stateArray {
	updated := append([]*stateArray{b.value}, b.slots...)
	if b.writer == nil {
		return append(updated, b.gradient)
	}
	return updated
}

// step maps a bucket's value and slots to their next. If it skipsOverflows, one changes nothing.
func (b *bucket) step(stored []*graph.Node, gradient *graph.Node, s optim.Scalars, skipsOverflows bool) []*graph.Node {
	layout := b.updated()
	state := make([]*graph.Node, len(stored))
	for i := range state {
		state[i] = layout[i].unpad(stored[i])
	}
	moved, slots := optim.Update(b.rule, graph.ConvertDType(state[0], dtypes.Float32), b.gradient.unpad(gradient), state[1:], b.decaying(), s)
	next := append([]*graph.Node{graph.ConvertDType(moved, b.value.Shape.DType)}, slots...)
	for i := range next {
		if skipsOverflows {
			next[i] = graph.Where(s.Overflowed(), state[i], next[i])
		}
		next[i] = layout[i].pad(next[i])
	}
	return next
}
