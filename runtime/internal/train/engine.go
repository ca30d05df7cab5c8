package train

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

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
	// links is set for a job that spends memory and compile time on quicker steps: see device.Link and model.Pass.Roomy.
	links bool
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
// a scale, it trains: it also accumulates scale × the gradient of their sum.
func (e *engine) pass(b *batch.Batch, scale *device.Array) (losses []*device.Array) {
	f := feed{tokens: e.upload(e.Encode(b), device.Sharded), training: scale != nil}
	defer e.Free(f.tokens)
	if e.Packs() && slices.Contains(slices.Collect(maps.Values(e.kernels)), fusedKernel) {
		span, bounds := e.Stretches(b)
		f.span, f.bounds = span, e.upload(bounds, device.Replicated)
		defer e.Free(f.bounds)
	}
	var targets []*device.Array
	for _, chunk := range e.EncodeTargets(b) {
		targets = append(targets, e.upload(chunk, device.Sharded))
	}
	defer e.Free(targets...)
	if !f.training {
		return e.runStages(f, targets, nil)
	}
	e.link(fmt.Sprint("pass ", e.precision, " ", b.Length, " ", f.span, " ", len(targets)), func() { losses = e.runStages(f, targets, scale) })
	return losses
}

func (e *engine) link(name string, work func()) {
	if e.links {
		e.Link(name, work)
	} else {
		work()
	}
}

func (e *engine) runStages(f feed, targets []*device.Array, scale *device.Array) []*device.Array {
	x := e.embed(f)
	saved := make([][]*device.Array, len(e.model.Layers))
	for i, layer := range e.model.Layers {
		outputs := e.forward(layer, f, x)
		saved[i], x = append([]*device.Array{x}, outputs[1:]...), outputs[0]
		if !f.training {
			e.Free(saved[i]...)
		}
	}
	losses, dy := e.score(targets, x, scale)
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
				return p.WithGradient(take(&saved, 1)[0], []*graph.Node{x}, device.Unchanged)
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
