package train

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
)

func (e *engine) trainable(stage *model.Stage) (trainable []*parameter) {
	for _, w := range stage.Weights {
		if w.Trainable {
			trainable = append(trainable, e.parameters[w])
		}
	}
	return trainable
}

// bundles lists those that a stage's gradients go to.
func (e *engine) bundles(stage *model.Stage) (bundles []*bundle) {
	for _, p := range e.trainable(stage) {
		if !slices.Contains(bundles, p.bundle) {
			bundles = append(bundles, p.bundle)
		}
	}
	return bundles
}

func (e *engine) accumulators(stage *model.Stage) (accumulators []*device.Array) {
	for _, b := range e.bundles(stage) {
		accumulators = append(accumulators, b.gradient.Array)
	}
	return accumulators
}

// differentiate returns the gradients of inputs, then the stage's accumulators with their weights' gradients
// added, or in their place where the stage is the writer.
func (e *engine) differentiate(p *model.Pass, stage *model.Stage, y, dy *graph.Node, inputs, accumulators []*graph.Node) []*graph.Node {
	trainable, sources := e.trainable(stage), slices.Clone(inputs)
	for _, parameter := range trainable {
		sources = append(sources, p.Weights[parameter.Weight])
	}
	gradients := p.Backpropagate(y, dy, sources)
	results := take(&gradients, len(inputs))
	summed := func(parameter *parameter) *graph.Node {
		// Summed over the ranks first, or the partitioner would spread a shard's layout back over the activations.
		gradient := p.Place(gradients[slices.Index(trainable, parameter)], device.Replicated)
		// A vector's gradient is a sum over all tokens. Fused into the joining of a bundle, one thread would add up each element.
		if gradient.Rank() == 1 && p.Bundled(parameter.Weight) {
			gradient = p.Finished(gradient)
		}
		if stage == e.model.Head && parameter.Weight == e.model.Output {
			return e.seams.HeadGradient(gradient)
		}
		return gradient
	}
	for i, b := range e.bundles(stage) {
		gradient := b.gradient.pad(b.join(summed))
		if b.writer != stage {
			gradient = graph.Add(accumulators[i], gradient)
		}
		results = append(results, gradient)
	}
	return results
}

// appointWriters is for jobs whose steps have one micro-batch: see bundle.writer.
func (e *engine) appointWriters() {
	users := map[*bundle][]*model.Stage{}
	for _, stage := range e.model.Stages() {
		for _, b := range e.bundles(stage) {
			users[b] = append(users[b], stage)
		}
	}
	for b, stages := range users {
		switch first := stages[len(stages)-1]; { // going backward
		case first == e.model.Head && !e.InOneChunk(int(e.MostTokens())/e.Ranks):
		case first != e.model.Head && len(stages) > 1: // layers that share a program must all write, or all add
		default:
			b.writer = first
		}
	}
}
