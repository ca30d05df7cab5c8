package engine

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// head gives each chunk's log-probabilities. Going backward, it also gives the gradient of x and accumulates its own.
func (e *Engine) head(chunks []*device.Array, x *device.Array, dropout, backward bool) (logProbs []*device.Array, dx *device.Array) {
	head := e.Model.Head
	// Too many positions for one chunk are worth thinning to the supervised ones.
	picks := !e.InOneChunk(x.Shape.Dim(1) * x.Shape.Dim(2))
	name := "forward"
	var updates []*device.Array
	if backward {
		name, updates = "backward", e.accumulators(head)
	}
	if backward && picks {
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
		logProb, slope := logSoftmaxAt(p.Trace, graph.ConvertDType(logits, dtypes.Float32), targets)
		if !backward {
			return []*graph.Node{logProb}, nil
		}
		weights := graph.InsertAxes(graph.Bitcast(p.Tokens.Position, dtypes.Float32), -1)
		dLogits := graph.ConvertDType(graph.Mul(slope, weights), logits.DType())
		gradients := e.differentiate(p, head, []*graph.Node{logits}, []*graph.Node{dLogits}, in, updates)
		if picks {
			return []*graph.Node{logProb}, append(gradients[1:], graph.Add(updates[len(updates)-1], gradients[0]))
		}
		return []*graph.Node{logProb, gradients[0]}, gradients[1:]
	}
	for _, chunk := range chunks {
		outputs := e.call(name, head, microBatch{tokens: chunk, dropout: dropout}, []*device.Array{x}, updates, trace)
		if logProbs = append(logProbs, outputs[0]); backward && !picks {
			dx = outputs[1]
		}
	}
	return logProbs, dx
}

// Logits waits for every position's logits, [rank, row, token, vocabulary], all at once.
func (p *Pass) Logits() tensor.Tensor {
	head := p.Model.Head
	logits := p.call("logits", head, p.input, []*device.Array{p.last}, nil, func(p *model.Pass, _ *graph.Node, in, _ []*graph.Node) (outputs, _ []*graph.Node) {
		return []*graph.Node{graph.ConvertDType(head.Apply(p, in[0]), dtypes.Float32)}, nil
	})[0]
	defer p.Free(logits)
	return tensor.Tensor{Shape: logits.Shape, Data: p.Read(logits)}
}

// pick takes, on each rank, the activations at offsets [rank, 1, n] into that rank's tokens.
func pick(x, offsets *graph.Node) *graph.Node {
	flat := graph.Reshape(x, x.Shape().Dim(0), -1, x.Shape().Dim(-1))
	return graph.Gather(flat, graph.Stack([]*graph.Node{graph.Iota(x.Graph(), offsets.Shape(), 0), offsets}, -1))
}

// logSoftmaxAt returns each target's log-probability, and the slope of its negative in the logits, which is 0 where the target is negative.
func logSoftmaxAt(t *tracing.Trace, logits, targets *graph.Node) (logProb, slope *graph.Node) {
	zeros := graph.ZerosLike(logits)
	peak, total := t.SoftmaxStatistics(logits)
	shifted := graph.Sub(logits, peak)
	vocabulary := graph.Iota(logits.Graph(), shapes.Make(dtypes.Int32, logits.Shape().Dimensions...), -1)
	isTarget := graph.Equal(vocabulary, graph.InsertAxes(targets, -1))

	logProb = graph.Sub(graph.Sub(atTargets(logits, targets), graph.Squeeze(peak, -1)), graph.Log(graph.Squeeze(total, -1)))
	slope = graph.Sub(graph.Mul(graph.Exp(shifted), graph.Reciprocal(total)), graph.ConvertDType(isTarget, dtypes.Float32))
	return logProb, graph.Where(graph.IsNonNegative(targets), slope, zeros)
}

// atTargets looks up each position's logit for its target. A negative target reads the first.
func atTargets(logits, targets *graph.Node) *graph.Node {
	var indices []*graph.Node
	for axis := range targets.Rank() {
		indices = append(indices, graph.Iota(logits.Graph(), targets.Shape(), axis))
	}
	return graph.Gather(logits, graph.Stack(append(indices, graph.MaxScalar(targets, 0)), -1))
}
