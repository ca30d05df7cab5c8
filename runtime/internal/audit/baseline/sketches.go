package baseline

import (
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

// These stand beside the tensors' own names.
const (
	clipping     = "the gradient after clipping"
	tokenWeights = "the tokens' weights"
	inputs       = "the model's input"
)

func nameOf(tensor string) string { return tensor[:max(0, strings.LastIndex(tensor, " ["))] }

func shapeOf(tensor string) string { return strings.TrimPrefix(tensor, nameOf(tensor)) }

// trained has the settings of each tensor that a step trains.
func (r *Record) trained(step int) map[string]map[string]float64 {
	all := map[string]map[string]float64{}
	for i, group := range r.Steps[step].Groups {
		if group > 0 {
			all[r.Tensors[i]] = r.Steps[step].Settings[group-1]
		}
	}
	return all
}

// effects are what a step does to the model. Two runs train alike if these agree.
func (r *Record) effects(step int) sketch.Step {
	s, n := r.Steps[step], 0
	all := sketch.Step{{Kind: job.Gradient, Name: clipping}: {s.ClippedNorm}}
	for i, group := range s.Groups {
		if name := nameOf(r.Tensors[i]); group > 0 {
			all[sketch.Key{Kind: job.Weight, Name: name}] = r.Start[i*sampleSize:][:sampleSize]
			all[sketch.Key{Kind: job.Gradient, Name: name}] = s.Gradients[n*foldSize:][:foldSize]
			all[sketch.Key{Kind: job.Update, Name: name}] = s.Updates[n*sampleSize:][:sampleSize]
			n++
		}
	}
	return all
}

// causes only explain a difference in the effects, since right runs differ in them too, as in a layer's output for padding.
func (r *Record) causes(step int) sketch.Step {
	s := r.Steps[step]
	all := sketch.Step{{Kind: job.LogProbability, Name: tokenWeights}: s.TokenWeights, {Kind: job.LogProbability, Name: inputs}: s.Inputs}
	for i, tensor := range r.Tensors {
		all[sketch.Key{Kind: job.Weight, Name: nameOf(tensor)}] = r.Start[i*sampleSize:][:sampleSize]
	}
	for i, layer := range r.Layers {
		if step == 0 {
			all[sketch.Key{Kind: job.Activation, Name: layer}] = r.Outputs[i*foldSize:][:foldSize]
		}
	}
	return all
}

// keepShared drops the sketches that some step lacks.
func keepShared(steps ...sketch.Step) {
	for _, step := range steps {
		maps.DeleteFunc(step, func(key sketch.Key, values []float32) bool {
			return slices.ContainsFunc(steps, func(other sketch.Step) bool { return len(values) == 0 || len(other[key]) != len(values) })
		})
	}
}
