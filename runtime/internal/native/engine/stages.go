package engine

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

func (e *Engine) embed(in microBatch) *device.Array {
	stage := e.Model.Embedding
	return e.call("forward", stage, in, nil, nil, func(p *model.Pass, ids *graph.Node, _, _ []*graph.Node) (outputs, _ []*graph.Node) {
		return []*graph.Node{stage.Apply(p, ids)}, nil
	})[0]
}

// layerForward returns a layer's activations, its named outputs and what it keeps.
func (e *Engine) layerForward(layer *model.Stage, in microBatch, x *device.Array) (y *device.Array, named, kept []*device.Array) {
	all := e.call("forward", layer, in, []*device.Array{x}, nil, func(p *model.Pass, _ *graph.Node, x, _ []*graph.Node) (outputs, _ []*graph.Node) {
		var kept []*graph.Node
		if e.keeps {
			p.Keep = func(x *graph.Node) *graph.Node { kept = append(kept, x); return x }
		}
		outputs = append(outputs, layer.Apply(p, x[0]))
		for _, name := range layer.Outputs {
			outputs = append(outputs, p.Outputs[name])
		}
		return append(outputs, kept...), nil
	})
	return all[0], all[1:][:len(layer.Outputs)], all[1+len(layer.Outputs):]
}

// layerBackward turns dy, in place, into the gradient of a layer's input. It traces the layer again,
// with each kept value standing in for its computation, which XLA then drops.
func (e *Engine) layerBackward(layer *model.Stage, in microBatch, dy *device.Array, slopes map[string]*device.Array, saved []*device.Array) {
	var sloped []string
	for _, name := range layer.Outputs {
		if slopes[name] != nil {
			sloped, saved = append(sloped, name), append(saved, slopes[name])
		}
	}
	updates := append([]*device.Array{dy}, e.accumulators(layer)...)
	e.call(fmt.Sprint("backward ", sloped), layer, in, saved, updates, func(p *model.Pass, _ *graph.Node, saved, updates []*graph.Node) (_, updated []*graph.Node) {
		x := take(&saved, 1)[0]
		if e.keeps {
			p.Keep = func(x *graph.Node) *graph.Node {
				return p.WithGradient(take(&saved, 1)[0], []*graph.Node{x}, tracing.Unchanged)
			}
		}
		results, gradients := []*graph.Node{layer.Apply(p, x)}, []*graph.Node{updates[0]}
		for i, name := range sloped {
			results, gradients = append(results, p.Outputs[name]), append(gradients, graph.BroadcastToShape(saved[i], p.Outputs[name].Shape()))
		}
		return nil, e.differentiate(p, layer, results, gradients, []*graph.Node{x}, updates[1:])
	})
}

func (e *Engine) embedBackward(in microBatch, dy *device.Array) {
	stage := e.Model.Embedding
	if updates := e.accumulators(stage); len(updates) > 0 {
		e.call("backward", stage, in, []*device.Array{dy}, updates, func(p *model.Pass, ids *graph.Node, dy, updates []*graph.Node) (_, updated []*graph.Node) {
			return nil, e.differentiate(p, stage, []*graph.Node{stage.Apply(p, ids)}, dy, nil, updates)
		})
	}
}
