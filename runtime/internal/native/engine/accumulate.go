package engine

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

func (e *Engine) trainable(stage *model.Stage) (trainable []*parameter) {
	for _, w := range stage.Weights {
		if w.Trainable {
			trainable = append(trainable, e.parameters[w])
		}
	}
	return trainable
}

// buckets lists those that a stage's gradients go to.
func (e *Engine) buckets(stage *model.Stage) (buckets []*bucket) {
	for _, p := range e.trainable(stage) {
		if !slices.Contains(buckets, p.bucket) {
			buckets = append(buckets, p.bucket)
		}
	}
	return buckets
}

func (e *Engine) accumulators(stage *model.Stage) []*device.Array {
	return lists.Map(e.buckets(stage), func(b *bucket) *device.Array { return b.gradient.Array })
}

// differentiate returns the gradients of inputs, then the stage's accumulators with their weights' gradients
// added, or in their place where the stage is the writer.
func (e *Engine) differentiate(p *model.Pass, stage *model.Stage, ys, dys, inputs, accumulators []*graph.Node) []*graph.Node {
	trainable, sources := e.trainable(stage), slices.Clone(inputs)
	for _, parameter := range trainable {
		sources = append(sources, p.Weights[parameter.Weight])
	}
	gradients := p.Backpropagate(ys, dys, sources)
	results := take(&gradients, len(inputs))
	summed := func(parameter *parameter) *graph.Node {
		// Summed over the ranks first, or the partitioner would spread a shard's layout back over the activations.
		gradient := p.Place(gradients[slices.Index(trainable, parameter)], device.Replicated)
		// A vector's gradient is a sum over all tokens. Fused into the joining of a bucket, one thread would add up each element.
		if gradient.Rank() == 1 && p.Bucketed(parameter.Weight) {
			gradient = p.Finished(gradient)
		}
		if stage == e.Model.Head && parameter.Weight == e.Model.Output {
			return e.hooks.HeadGradient(gradient)
		}
		return gradient
	}
	for i, b := range e.buckets(stage) {
		gradient := b.gradient.pad(b.join(summed))
		if b.writer != stage {
			gradient = graph.Add(accumulators[i], gradient)
		}
		results = append(results, gradient)
	}
	return results
}

// appointWriters is for jobs whose steps have one micro-batch: see bucket.writer.
func (e *Engine) appointWriters() {
	users := map[*bucket][]*model.Stage{}
	for _, stage := range e.Model.Stages() {
		for _, b := range e.buckets(stage) {
			users[b] = append(users[b], stage)
		}
	}
	for b, stages := range users {
		switch first := stages[len(stages)-1]; { // going backward
		case first == e.Model.Head && !e.InOneChunk(int(e.MostTokens())/e.Ranks):
		case first != e.Model.Head && len(stages) > 1: // layers that share a program must all write, or all add
		default:
			b.writer = first
		}
	}
}
