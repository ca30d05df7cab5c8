package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// microBatch is what every stage is told of a micro-batch.
type microBatch struct {
	tokens  *device.Array
	bounds  *device.Array // of packs under the fused kernel, or nil
	span    int           // of those
	dropout bool
}

// tracer builds a stage's program from the ids of its tokens, its activations and its updates.
type tracer func(p *model.Pass, ids *graph.Node, activations, updates []*graph.Node) (outputs, updated []*graph.Node)

// call launches a stage's program, with its weights and tables bound.
func (e *Engine) call(name string, stage *model.Stage, f microBatch, activations, updates []*device.Array, trace tracer) []*device.Array {
	inputs := []*device.Array{f.tokens}
	packed := f.bounds != nil && e.Kernels[stage] == FusedKernel
	title, variant, _ := strings.Cut(stage.Kind, " ")
	if packed {
		inputs, variant = append(inputs, f.bounds), fmt.Sprint(variant, " ", f.span)
	}
	for _, c := range stage.Constants {
		inputs = append(inputs, e.constants[c])
	}
	valueArrays := e.valueArrays(stage.Weights...)
	copied, copies := withCopies(valueArrays)
	inputs = slices.Concat(inputs, arrays(valueArrays), copies)
	build := func(t *tracing.Trace, nodes, updates []*graph.Node) (_, _ []*graph.Node) {
		ids, tokens := batch.Decode(take(&nodes, 1)[0])
		p := &model.Pass{
			Trace: t, Precision: e.dtype(), Training: f.dropout, Tokens: tokens, KeepCheap: e.SpareMemory,
			Constants: map[*model.Constant]*graph.Node{}, Outputs: map[string]*graph.Node{},
			Keep: func(x *graph.Node) *graph.Node { return x },
		}
		fused := attention.Fused{Span: f.span}
		if packed {
			fused.Bounds = take(&nodes, 1)[0]
		}
		method := map[Kernel]attention.Method{
			PlainKernel: attention.Plain, TiledKernel: attention.Tiled, RingKernel: e.Ring.Attend, FusedKernel: fused.Attend,
		}[e.Kernels[stage]]
		p.Attend = func(problem attention.Problem) *graph.Node {
			problem.Split = e.Ring.Size > 1
			return method(problem)
		}
		for _, c := range stage.Constants {
			p.Constants[c] = take(&nodes, 1)[0]
		}
		stored := gather(t, valueArrays, take(&nodes, len(valueArrays)))
		e.bindWeights(p, stage, stored, gather(t, copied, take(&nodes, len(copied))))
		return trace(p, ids, nodes, updates)
	}
	return e.Run(device.Call{
		Name:   fmt.Sprint(title, "_", name, " ", e.dtype(), f.dropout && stage.Random, variant),
		Inputs: append(inputs, activations...), Updates: updates, Build: build, Quick: e.QuickPasses,
	})
}

func (e *Engine) bindWeights(p *model.Pass, stage *model.Stage, stored, rounded map[*stateArray]*graph.Node) {
	p.Weights = map[*model.Weight]*graph.Node{}
	for _, w := range stage.Weights {
		p.Weights[w] = e.parameters[w].decode(stored)
	}
	p.Bucketed = func(w *model.Weight) bool { return !e.parameters[w].value[0].isWhole() }
	p.Rounded = func(w *model.Weight) *graph.Node {
		value := e.parameters[w].value[0]
		if rounded[value.in] == nil || rounded[value.in].DType() != e.dtype() { // as under InFP32
			if value.isWhole() {
				return nil
			}
			rounded[value.in] = graph.ConvertDType(stored[value.in], e.dtype())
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
