package train

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/attention"
	"github.com/trainspec/trainspec/runtime/internal/batch"
	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/fault"
	"github.com/trainspec/trainspec/runtime/internal/keyed"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// engine runs the model one stage to a program. Like layers share their programs, so
// compiling takes no longer for a deep model than for a shallow one.
type engine struct {
	*store
	batch.Geometry
	seams     *fault.Seams
	precision dtypes.DType
	kernels   map[*model.Stage]kernel
	// keeps is set if the forward pass saves its products for the backward pass.
	// Otherwise, with gradient checkpointing, only each layer's input is saved.
	keeps bool
}

// feed is what every stage is told of a micro-batch.
type feed struct {
	tokens   *device.Array
	bounds   *device.Array // of packs under the fused kernel, or nil
	training bool
}

// tracer builds a stage's program from the ids of its tokens, its activations and its updates.
type tracer func(p *model.Pass, ids *graph.Node, activations, updates []*graph.Node) (outputs, updated []*graph.Node)

// call launches a stage's program, with its weights and tables bound.
func (e *engine) call(name string, stage *model.Stage, f feed, activations, updates []*device.Array, trace tracer) []*device.Array {
	inputs := []*device.Array{f.tokens}
	packed := f.bounds != nil && e.kernels[stage] == fusedKernel
	if packed {
		inputs = append(inputs, f.bounds)
	}
	for _, c := range stage.Constants {
		inputs = append(inputs, e.constants[c])
	}
	for _, w := range stage.Weights {
		inputs = append(inputs, arrays(e.parameters[w].value)...)
	}
	build := func(t *device.Trace, nodes, updates []*graph.Node) (_, _ []*graph.Node) {
		ids, tokens := batch.Decode(take(&nodes, 1)[0])
		p := &model.Pass{
			Trace: t, Precision: e.precision, Training: f.training, Tokens: tokens,
			Weights: map[*model.Weight]*graph.Node{}, Constants: map[*model.Constant]*graph.Node{},
			Keep: func(x *graph.Node) *graph.Node { return x },
		}
		fused := attention.Fused{Span: e.Span}
		if packed {
			fused.Bounds = take(&nodes, 1)[0]
		}
		p.Attend = map[kernel]attention.Method{
			plainKernel: attention.Plain, tiledKernel: attention.Tiled, ringKernel: e.Ring.Attend, fusedKernel: fused.Attend,
		}[e.kernels[stage]]
		for _, c := range stage.Constants {
			p.Constants[c] = take(&nodes, 1)[0]
		}
		for _, w := range stage.Weights {
			p.Weights[w] = e.parameters[w].decode(t, take(&nodes, len(e.parameters[w].value)))
		}
		return trace(p, ids, nodes, updates)
	}
	title, variant, _ := strings.Cut(stage.Kind, " ")
	return e.Run(device.Call{
		Name:   fmt.Sprint(title, "_", name, " ", e.precision, f.training && stage.Random, variant),
		Inputs: append(inputs, activations...), Updates: updates, Build: build, Quick: e.QuickPasses,
	})
}

// take removes the first n from a list.
func take(list *[]*graph.Node, n int) []*graph.Node {
	taken := (*list)[:n]
	*list = (*list)[n:]
	return taken
}

func (e *engine) upload(t tensor.Tensor, placement device.Placement) *device.Array {
	return e.Upload(t.Shape, placement, t.Data)
}

// batches cuts rows into micro-batches, leaving out those that would contribute nothing.
func (e *engine) batches(rows []data.Row, dropout keyed.Key) []*batch.Batch {
	return slices.DeleteFunc(e.Split(rows, dropout), func(b *batch.Batch) bool {
		e.seams.Batch(b)
		return batch.Supervised(b) == 0
	})
}

// pass takes a micro-batch through the model and returns its targets' losses, by chunk. Given
// a scale, it trains: it also adds scale × the gradient of their sum to the accumulators.
func (e *engine) pass(b *batch.Batch, scale *device.Array) (losses []*device.Array) {
	f := feed{tokens: e.upload(e.Encode(b), device.Sharded), training: scale != nil}
	defer e.Free(f.tokens)
	if e.Span > 0 && slices.Contains(slices.Collect(maps.Values(e.kernels)), fusedKernel) {
		f.bounds = e.upload(e.StretchBounds(b), device.Replicated)
		defer e.Free(f.bounds)
	}

	x := e.embed(f)
	saved := make([][]*device.Array, len(e.model.Layers))
	for i, layer := range e.model.Layers {
		outputs := e.forward(layer, f, x)
		saved[i], x = append([]*device.Array{x}, outputs[1:]...), outputs[0]
		if !f.training {
			e.Free(saved[i]...)
		}
	}
	losses, dy := e.score(b, x, scale)
	if e.Free(x); !f.training {
		return losses
	}
	for i, layer := range slices.Backward(e.model.Layers) {
		e.backward(layer, f, dy, saved[i])
		e.Free(saved[i]...)
	}
	e.embedBackward(f, dy)
	e.Free(dy)
	return losses
}

func (e *engine) embed(f feed) *device.Array {
	stage := e.model.Embedding
	return e.call("forward", stage, f, nil, nil, func(p *model.Pass, ids *graph.Node, _, _ []*graph.Node) (outputs, _ []*graph.Node) {
		return []*graph.Node{stage.Apply(p, ids)}, nil
	})[0]
}

// forward returns a layer's output, then what it keeps.
func (e *engine) forward(layer *model.Stage, f feed, x *device.Array) []*device.Array {
	return e.call("forward", layer, f, []*device.Array{x}, nil, func(p *model.Pass, _ *graph.Node, in, _ []*graph.Node) (outputs, _ []*graph.Node) {
		var kept []*graph.Node
		if e.keeps {
			p.Keep = func(x *graph.Node) *graph.Node { kept = append(kept, x); return x }
		}
		y := layer.Apply(p, in[0])
		return append([]*graph.Node{y}, kept...), nil
	})
}

// backward turns dy, in place, into the gradient of a layer's input. It traces the layer again,
// with each kept value standing in for its computation, which XLA then drops.
func (e *engine) backward(layer *model.Stage, f feed, dy *device.Array, saved []*device.Array) {
	updates := append([]*device.Array{dy}, e.accumulators(layer)...)
	e.call("backward", layer, f, saved, updates, func(p *model.Pass, _ *graph.Node, saved, updates []*graph.Node) (_, updated []*graph.Node) {
		x := take(&saved, 1)[0]
		if e.keeps {
			p.Keep = func(x *graph.Node) *graph.Node {
				return p.WithGradient(take(&saved, 1)[0], []*graph.Node{x}, func(dy *graph.Node) []*graph.Node { return []*graph.Node{dy} })
			}
		}
		return nil, e.differentiate(p, layer, layer.Apply(p, x), updates[0], []*graph.Node{x}, updates[1:])
	})
}

func (e *engine) embedBackward(f feed, dy *device.Array) {
	stage := e.model.Embedding
	if updates := e.accumulators(stage); updates != nil {
		e.call("backward", stage, f, []*device.Array{dy}, updates, func(p *model.Pass, ids *graph.Node, in, updates []*graph.Node) (_, updated []*graph.Node) {
			return nil, e.differentiate(p, stage, stage.Apply(p, ids), in[0], nil, updates)
		})
	}
}

func (e *engine) trainable(stage *model.Stage) (trainable []*parameter) {
	for _, w := range stage.Weights {
		if w.Trainable {
			trainable = append(trainable, e.parameters[w])
		}
	}
	return trainable
}

func (e *engine) accumulators(stage *model.Stage) (accumulators []*device.Array) {
	for _, p := range e.trainable(stage) {
		accumulators = append(accumulators, p.gradient.Array)
	}
	return accumulators
}

// differentiate returns the gradients of inputs, then the stage's accumulators with their weights' gradients added.
func (e *engine) differentiate(p *model.Pass, stage *model.Stage, y, dy *graph.Node, inputs, accumulators []*graph.Node) []*graph.Node {
	trainable, sources := e.trainable(stage), slices.Clone(inputs)
	for _, parameter := range trainable {
		sources = append(sources, p.Weights[parameter.Weight])
	}
	gradients := p.Backpropagate(y, dy, sources)
	for i, parameter := range trainable {
		// Summed over the ranks first, or the partitioner would spread a shard's layout back over the activations.
		summed := p.Place(gradients[len(inputs)+i], device.Replicated)
		if stage == e.model.Head && parameter.Weight == e.model.Output {
			summed = e.seams.HeadGradient(summed)
		}
		gradients[len(inputs)+i] = graph.Add(accumulators[i], parameter.gradient.pad(summed))
	}
	return gradients
}
