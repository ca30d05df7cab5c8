package train

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/batch"
	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// score runs the head on the supervised positions of x alone, a chunk at a time, and returns
// each one's loss. Given a scale, it also returns the gradient of x and accumulates the head's.
func (e *engine) score(b *batch.Batch, x, scale *device.Array) (losses []*device.Array, dx *device.Array) {
	head, training := e.model.Head, scale != nil
	name, inputs := "loss", []*device.Array{x}
	var updates []*device.Array
	if training {
		dx = e.Declare(x.Shape, device.Sharded)
		e.Zero(dx)
		name, inputs, updates = "backward", append(inputs, scale), append([]*device.Array{dx}, e.accumulators(head)...)
	}
	trace := func(p *model.Pass, targets *graph.Node, in, updates []*graph.Node) (outputs, updated []*graph.Node) {
		logits := head.Apply(p, pick(in[0], p.Tokens.Column))
		loss, slope := crossEntropy(graph.ConvertDType(logits, dtypes.Float32), targets)
		if training {
			dLogits := graph.ConvertDType(graph.Mul(slope, graph.Reshape(in[1])), logits.DType())
			updated = e.differentiate(p, head, logits, dLogits, in[:1], updates[1:])
			updated[0] = graph.Add(updates[0], updated[0])
		}
		return []*graph.Node{loss}, updated
	}
	for _, chunk := range e.EncodeTargets(b) {
		f := feed{tokens: e.upload(chunk, device.Sharded), training: training}
		losses = append(losses, e.call(name, head, f, inputs, updates, trace)...)
		e.Free(f.tokens)
	}
	return losses, dx
}

// pick takes, on each rank, the activations at offsets [rank, 1, n] into that rank's tokens.
func pick(x, offsets *graph.Node) *graph.Node {
	flat := graph.Reshape(x, x.Shape().Dim(0), -1, x.Shape().Dim(-1))
	return graph.Gather(flat, graph.Stack([]*graph.Node{graph.Iota(x.Graph(), offsets.Shape(), 0), offsets}, -1))
}

// crossEntropy returns each position's loss and its slope in the logits. Both are 0 where the target is negative.
func crossEntropy(logits, targets *graph.Node) (loss, slope *graph.Node) {
	zeros := graph.ZerosLike(logits)
	shifted := graph.Sub(logits, graph.ReduceAndKeep(logits, graph.ReduceMax, -1))
	exponentials := graph.Exp(shifted)
	total := graph.ReduceAndKeep(exponentials, graph.ReduceSum, -1)
	vocabulary := graph.Iota(logits.Graph(), shapes.Make(dtypes.Int32, logits.Shape().Dimensions...), -1)
	isTarget := graph.Equal(vocabulary, graph.InsertAxes(targets, -1))

	loss = graph.Sub(graph.Log(graph.Squeeze(total, -1)), graph.ReduceSum(graph.Where(isTarget, shifted, zeros), -1))
	slope = graph.Sub(graph.Mul(exponentials, graph.Reciprocal(total)), graph.ConvertDType(isTarget, dtypes.Float32))
	supervised := graph.IsNonNegative(targets)
	return graph.Where(supervised, loss, graph.ZerosLike(loss)), graph.Where(supervised, slope, zeros)
}

// collect waits for arrays of losses, and frees them.
func (e *engine) collect(losses []*device.Array) (chunks [][]float32) {
	for _, array := range losses {
		chunks = append(chunks, tensor.View[float32](e.Read(array)))
	}
	e.Free(losses...)
	return chunks
}

// sum collects losses and adds them up in float64.
func (e *engine) sum(losses []*device.Array) (total float64) {
	for _, chunk := range e.collect(losses) {
		for _, loss := range chunk {
			total += float64(loss)
		}
	}
	return total
}
