package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

// LogProbs holds the log-probability of each target of a batch, laid out as its Targets are.
type LogProbs [][]float32

// Pending waits for the device, once.
type Pending func() LogProbs

// Mode says what a pass is for.
type Mode struct {
	Dropout bool
	// Backward saves what the backward pass needs.
	Backward bool
}

// Pass is a micro-batch on its way through the model.
type Pass struct {
	*Engine
	batch *batch.Batch
	input microBatch
	// saved has each layer's input, and then what it keeps. last is the head's input.
	saved   [][]*device.Array
	last    *device.Array
	outputs map[string][]*device.Array
}

// Score gives a micro-batch's log-probabilities, as evaluation does.
func (e *Engine) Score(b *batch.Batch) LogProbs {
	p := e.Forward(b, Mode{})
	defer p.Release()
	return p.LogProbs()
}

// Train is Forward and Backward for targets whose weights are known beforehand. It never waits for the device.
func (e *Engine) Train(b *batch.Batch, dropout bool) Pending {
	p := e.begin(b, dropout)
	defer p.Release()
	targets := p.uploadTargets()
	defer e.Free(targets...)
	var chunks []*device.Array
	e.linkIf(e.LinksPasses, fmt.Sprint("pass ", e.Precision, " ", dropout, " ", b.Length, " ", p.input.span, " ", len(targets)), func() {
		p.forward(true)
		chunks = p.backward(targets, nil)
	})
	return p.pending(chunks)
}

// Forward takes a micro-batch through the embedding and the layers. The pass must be released.
func (e *Engine) Forward(b *batch.Batch, mode Mode) *Pass {
	p := e.begin(b, mode.Dropout)
	p.forward(mode.Backward)
	return p
}

// LogProbs runs the head, and waits for it.
func (p *Pass) LogProbs() LogProbs {
	targets := p.uploadTargets()
	defer p.Free(targets...)
	chunks, _ := p.head(targets, p.last, p.input.dropout, false)
	return p.pending(chunks)()
}

// Output waits for a named output, and adds it up over the stages and the ranks.
func (p *Pass) Output(name string) (total []float64) {
	for _, array := range p.outputs[name] {
		if total == nil {
			total = make([]float64, array.Shape.Dim(1))
		}
		for i, value := range tensor.View[float32](p.Read(array)) {
			total[i%len(total)] += float64(value)
		}
	}
	return total
}

// Activations waits for what a stage gave: the embedding for 0, and then each layer. The pass must be one for Backward.
func (p *Pass) Activations(stage int) tensor.Tensor {
	array := p.last
	if stage < len(p.saved) {
		array = p.saved[stage][0]
	}
	return tensor.Tensor{Shape: array.Shape, Data: p.Read(array)}
}

// Backward accumulates the gradient of -Σ weight × log-probability over the targets, plus slopes · output for each named output.
func (p *Pass) Backward(slopes map[string][]float32) Pending {
	targets, uploaded := p.uploadTargets(), map[string]*device.Array{}
	for name, values := range slopes {
		uploaded[name] = p.upload(tensor.Of(values, 1, len(values)), device.Replicated)
	}
	defer p.Free(slices.AppendSeq(targets, maps.Values(uploaded))...)
	return p.pending(p.backward(targets, uploaded))
}

// Release frees what the pass still holds.
func (p *Pass) Release() {
	p.releaseActivations()
	if p.Free(p.input.tokens); p.input.bounds != nil {
		p.Free(p.input.bounds)
	}
}

func (p *Pass) releaseActivations() {
	if p.last != nil {
		p.Free(p.last)
	}
	p.Free(slices.Concat(slices.AppendSeq(p.saved, maps.Values(p.outputs))...)...)
	p.saved, p.last, p.outputs = nil, nil, nil
}

func (e *Engine) begin(b *batch.Batch, dropout bool) *Pass {
	e.roundWeights()
	p := &Pass{Engine: e, batch: b, input: microBatch{tokens: e.upload(e.Encode(b), device.Sharded), dropout: dropout}}
	if e.Packs() && slices.Contains(slices.Collect(maps.Values(e.Kernels)), FusedKernel) {
		span, bounds := e.Segments(b)
		p.input.span, p.input.bounds = span, e.upload(bounds, device.Replicated)
	}
	return p
}

func (p *Pass) uploadTargets() (targets []*device.Array) {
	for _, chunk := range p.EncodeTargets(p.batch) {
		targets = append(targets, p.upload(chunk, device.Sharded))
	}
	return slices.Clip(targets)
}

func (p *Pass) forward(saves bool) {
	p.last, p.outputs = p.embed(p.input), map[string][]*device.Array{}
	for _, layer := range p.Model.Layers {
		y, named, kept := p.layerForward(layer, p.input, p.last)
		for i, name := range layer.Outputs {
			p.outputs[name] = append(p.outputs[name], named[i])
		}
		if saved := append([]*device.Array{p.last}, kept...); saves {
			p.saved = append(p.saved, saved)
		} else {
			p.Free(saved...)
		}
		p.last = y
	}
}

func (p *Pass) backward(targets []*device.Array, slopes map[string]*device.Array) (chunks []*device.Array) {
	chunks, dy := p.head(targets, p.last, p.input.dropout, true)
	p.Free(p.last)
	p.last = nil
	for i, layer := range slices.Backward(p.Model.Layers) {
		p.layerBackward(layer, p.input, dy, slopes, p.saved[i])
		p.Free(p.saved[i]...)
		p.saved[i] = nil
	}
	p.embedBackward(p.input, dy)
	p.Free(dy)
	p.releaseActivations()
	return chunks
}

func (p *Pass) pending(chunks []*device.Array) Pending {
	return func() LogProbs {
		values := lists.Map(chunks, func(array *device.Array) []float32 { return tensor.View[float32](p.Read(array)) })
		p.Free(chunks...)
		return p.ByTarget(p.batch, values)
	}
}
