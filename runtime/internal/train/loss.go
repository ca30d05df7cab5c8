package train

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// score runs the head on x and returns each position's loss. Given a scale, it also returns
// the gradient of x and accumulates the head's.
func (e *engine) score(chunks []*device.Array, x, scale *device.Array) (losses []*device.Array, dx *device.Array) {
	head, training := e.model.Head, scale != nil
	// Too many positions for one chunk are worth thinning to the supervised ones.
	picks := !e.InOneChunk(x.Shape.Dim(1) * x.Shape.Dim(2))
	name, inputs := "loss", []*device.Array{x}
	var updates []*device.Array
	if training {
		name, inputs, updates = "backward", append(inputs, scale), e.accumulators(head)
	}
	if training && picks {
		dx = e.Declare(x.Shape, device.Sharded)
		e.Zero(dx)
		updates = append(updates, dx)
	}
	trace := func(p *model.Pass, targets *graph.Node, in, updates []*graph.Node) (outputs, updated []*graph.Node) {
		chosen := graph.Reshape(in[0], x.Shape.Dim(0), 1, -1, x.Shape.Dim(-1))
		if picks {
			chosen = pick(in[0], p.Tokens.Column)
		}
		logits := head.Apply(p, chosen)
		loss, slope := crossEntropy(p.Trace, graph.ConvertDType(logits, dtypes.Float32), targets)
		if !training {
			return []*graph.Node{loss}, nil
		}
		dLogits := graph.ConvertDType(graph.Mul(slope, graph.Reshape(in[1])), logits.DType())
		gradients := e.differentiate(p, head, logits, dLogits, in[:1], updates)
		if picks {
			return []*graph.Node{loss}, append(gradients[1:], graph.Add(updates[len(updates)-1], gradients[0]))
		}
		return []*graph.Node{loss, gradients[0]}, gradients[1:]
	}
	for _, chunk := range chunks {
		outputs := e.call(name, head, feed{tokens: chunk, training: training}, inputs, updates, trace)
		if losses = append(losses, outputs[0]); training && !picks {
			dx = outputs[1]
		}
	}
	return losses, dx
}

// pick takes, on each rank, the activations at offsets [rank, 1, n] into that rank's tokens.
func pick(x, offsets *graph.Node) *graph.Node {
	flat := graph.Reshape(x, x.Shape().Dim(0), -1, x.Shape().Dim(-1))
	return graph.Gather(flat, graph.Stack([]*graph.Node{graph.Iota(x.Graph(), offsets.Shape(), 0), offsets}, -1))
}

// crossEntropy returns each position's loss and its slope in the logits. Both are 0 where the target is negative.
func crossEntropy(t *device.Trace, logits, targets *graph.Node) (loss, slope *graph.Node) {
	zeros := graph.ZerosLike(logits)
	peak, total := t.SoftmaxStatistics(logits)
	shifted := graph.Sub(logits, peak)
	vocabulary := graph.Iota(logits.Graph(), shapes.Make(dtypes.Int32, logits.Shape().Dimensions...), -1)
	isTarget := graph.Equal(vocabulary, graph.InsertAxes(targets, -1))

	loss = graph.Sub(graph.Log(graph.Squeeze(total, -1)), graph.Sub(atTargets(logits, targets), graph.Squeeze(peak, -1)))
	slope = graph.Sub(graph.Mul(graph.Exp(shifted), graph.Reciprocal(total)), graph.ConvertDType(isTarget, dtypes.Float32))
	supervised := graph.IsNonNegative(targets)
	return graph.Where(supervised, loss, graph.ZerosLike(loss)), graph.Where(supervised, slope, zeros)
}

// atTargets looks up each position's logit for its target. A negative target reads the first.
func atTargets(logits, targets *graph.Node) *graph.Node {
	var indices []*graph.Node
	for axis := range targets.Rank() {
		indices = append(indices, graph.Iota(logits.Graph(), targets.Shape(), axis))
	}
	return graph.Gather(logits, graph.Stack(append(indices, graph.MaxScalar(targets, 0)), -1))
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
