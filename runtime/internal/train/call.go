package train

import (
	"fmt"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/attention"
	"github.com/trainspec/trainspec/runtime/internal/batch"
	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
)

// feed is what every stage is told of a micro-batch.
type feed struct {
	tokens   *device.Array
	bounds   *device.Array // of packs under the fused kernel, or nil
	span     int           // of those
	training bool
}

// tracer builds a stage's program from the ids of its tokens, its activations and its updates.
type tracer func(p *model.Pass, ids *graph.Node, activations, updates []*graph.Node) (outputs, updated []*graph.Node)

// call launches a stage's program, with its weights and tables bound.
func (e *engine) call(name string, stage *model.Stage, f feed, activations, updates []*device.Array, trace tracer) []*device.Array {
	inputs := []*device.Array{f.tokens}
	packed := f.bounds != nil && e.kernels[stage] == fusedKernel
	title, variant, _ := strings.Cut(stage.Kind, " ")
	if packed {
		inputs, variant = append(inputs, f.bounds), fmt.Sprint(variant, " ", f.span)
	}
	for _, c := range stage.Constants {
		inputs = append(inputs, e.constants[c])
	}
	holders := e.holders(stage.Weights...)
	inputs = append(inputs, arrays(holders)...)
	build := func(t *device.Trace, nodes, updates []*graph.Node) (_, _ []*graph.Node) {
		ids, tokens := batch.Decode(take(&nodes, 1)[0])
		p := &model.Pass{
			Trace: t, Precision: e.precision, Training: f.training, Tokens: tokens, Roomy: e.links,
			Constants: map[*model.Constant]*graph.Node{},
			Keep:      func(x *graph.Node) *graph.Node { return x },
		}
		fused := attention.Fused{Span: f.span}
		if packed {
			fused.Bounds = take(&nodes, 1)[0]
		}
		p.Attend = map[kernel]attention.Method{
			plainKernel: attention.Plain, tiledKernel: attention.Tiled, ringKernel: e.Ring.Attend, fusedKernel: fused.Attend,
		}[e.kernels[stage]]
		for _, c := range stage.Constants {
			p.Constants[c] = take(&nodes, 1)[0]
		}
		e.bindWeights(p, stage, gather(t, holders, take(&nodes, len(holders))))
		return trace(p, ids, nodes, updates)
	}
	return e.Run(device.Call{
		Name:   fmt.Sprint(title, "_", name, " ", e.precision, f.training && stage.Random, variant),
		Inputs: append(inputs, activations...), Updates: updates, Build: build, Quick: e.QuickPasses,
	})
}

func (e *engine) bindWeights(p *model.Pass, stage *model.Stage, stored map[*held]*graph.Node) {
	p.Weights = map[*model.Weight]*graph.Node{}
	for _, w := range stage.Weights {
		p.Weights[w] = e.parameters[w].decode(stored)
	}
	p.Bundled = func(w *model.Weight) bool { return !e.parameters[w].value[0].isWhole() }
	rounded := map[*held]*graph.Node{}
	p.Rounded = func(w *model.Weight) *graph.Node {
		value := e.parameters[w].value[0]
		if rounded[value.in] == nil {
			rounded[value.in] = graph.ConvertDType(stored[value.in], e.precision)
			// What is kept is sharded, so several ranks would have to gather it again.
			if e.links && e.Ranks == 1 && e.precision != value.shape.DType {
				rounded[value.in] = p.Keep(rounded[value.in])
			}
		}
		return value.of(rounded[value.in])
	}
}

// take removes the first n from a list.
func take(list *[]*graph.Node, n int) []*graph.Node {
	taken := (*list)[:n:n]
	*list = (*list)[n:]
	return taken
}
