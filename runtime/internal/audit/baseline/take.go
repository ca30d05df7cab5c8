package baseline

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

const mostSteps = 32

// Take needs a run that was recorded with observer.Request.Compares.
func Take(r *facts.Run) (*Record, error) {
	outputs := r.Lead.Outputs
	if reason := facts.AllOf(facts.Recorded(record.OfOutputs, record.OfUpdates, record.OfTokens), facts.FiniteStep)(r); reason != "" || outputs == nil {
		return nil, errors.New(cmp.Or(reason, facts.NotProbed))
	} else if len(stepsOf(r)) == 0 {
		return nil, errors.New("the command's first training takes no step with finite numbers")
	}
	taken := &Record{FormatVersion: formatVersion, Packages: outputs.Packages, Precision: r.Precision(), Epochs: r.Job.Trainer.Epochs, Generators: outputs.Generators}
	if outputs.UsesTF32 && !r.IsHalf() {
		taken.Precision = "tf32"
	}
	for number, w := range r.Lead.Weights {
		taken.Tensors = append(taken.Tensors, distinct(facts.WeightName(r.Lead, number), taken.Tensors)+" "+words.Shape(w.Shape))
		taken.Start = append(taken.Start, sample(widened(w.Initial))...)
	}
	for _, layer := range outputs.Layers {
		taken.Layers, taken.Outputs = append(taken.Layers, layer.Name), append(taken.Outputs, fold(widened(layer.Values))...)
	}
	taken.Steps = lists.Map(stepsOf(r), func(s *facts.Step) Step { return takeStep(r, s) })
	return taken, nil
}

func stepsOf(r *facts.Run) []*facts.Step {
	steps := lists.Filter(r.Finite, func(s *facts.Step) bool { return s.Lead().Process == r.Lead })
	return steps[:min(len(steps), mostSteps)]
}

// distinct numbers a name that two models of one class share.
func distinct(name string, tensors []string) string {
	found := name
	for n := 2; slices.ContainsFunc(tensors, func(tensor string) bool { return nameOf(tensor) == found }); n++ {
		found = fmt.Sprintf("%s (%d)", name, n)
	}
	return found
}

// neutral settings choose a kernel, or are not read by the step.
var neutral = []string{"params", "default_lr", "initial_lr", "fused", "foreach", "capturable", "differentiable"}

func takeStep(r *facts.Run, s *facts.Step) Step {
	own := s.Lead()
	step := Step{Optimizer: own.Optimizer, Groups: make(numbers, len(r.Lead.Weights)), ClippedNorm: float32(s.Gradient.ClippedNorm)}
	before, after, members := s.WeightsBefore(), s.WeightsAfter(), own.Members()
	for _, weight := range words.SortedKeys(members) {
		settings := map[string]float64{}
		for name, value := range own.Groups[members[weight].Group] {
			if !slices.Contains(neutral, name) && numeric.IsFinite(float64(value)) {
				settings[name] = float64(value)
			}
		}
		group := slices.IndexFunc(step.Settings, func(other map[string]float64) bool { return maps.Equal(other, settings) })
		if group < 0 {
			group, step.Settings = len(step.Settings), append(step.Settings, settings)
		}
		step.Groups[weight] = uint32(group + 1)

		gradient, scale := fold(s.Gradient.Values[weight]), math.Sqrt(float64(r.Lead.Weights[weight].Size())/float64(max(1, len(before[weight]))))
		for i := range gradient {
			gradient[i] *= float32(scale)
		}
		gradient[0] = float32(s.Gradient.Norms[weight])
		for i, x := range before[weight] {
			after[weight][i] -= x
		}
		step.Gradients, step.Updates = append(step.Gradients, gradient...), append(step.Updates, sample(after[weight])...)
	}
	step.takeRows(r, s)
	return step
}

// takeRows does not depend on the rows' order or padding, nor on how they are split into micro-batches and ranks.
func (step *Step) takeRows(r *facts.Run, s *facts.Step) {
	t := r.Text()
	samples, mask := t.SamplesOf(s.Ranks...), func(each facts.Sample) uint32 { return maskOf(each, t.FitsTargets()) }
	slices.SortFunc(samples, func(a, b facts.Sample) int {
		return cmp.Or(cmp.Compare(digest(a.IDs()), digest(b.IDs())), cmp.Compare(mask(a), mask(b)))
	})
	weights := map[uint32]float64{}
	for _, each := range samples {
		step.Rows, step.Masks = append(step.Rows, digest(each.IDs())), append(step.Masks, mask(each))
		for position := each.Start; position < each.End; position++ {
			if weight := each.Row.Weight(position); !math.IsNaN(weight) {
				weights[digest(each.IDs())] += weight / float64(len(s.Ranks))
			}
		}
	}
	if step.Supervised = t.SupervisedAt(s); samples != nil && t.FitsTargets() {
		step.TokenWeights = fold(lists.Map(words.SortedKeys(weights), func(row uint32) float64 { return weights[row] }))
	}
	var inputs []float64
	for _, pass := range s.Lead().Passes {
		if number := slices.Index(r.Lead.Passes, pass); number < len(r.Lead.Outputs.Inputs) {
			inputs = append(inputs, widened(r.Lead.Outputs.Inputs[number])...)
		}
	}
	if inputs != nil {
		step.Inputs = fold(inputs)
	}
}

func maskOf(s facts.Sample, withTargets bool) uint32 {
	targets := slices.Clone(s.Row.Targets[s.Start:s.End])
	for i := range targets {
		if !withTargets {
			targets[i] = min(targets[i], 0)
		}
	}
	return digest(targets)
}

func digest(ids []int) uint32 { return crc32.ChecksumIEEE(fmt.Append(nil, ids)) }

func widened(values record.Floats) []float64 {
	return lists.Map(values, func(x float32) float64 { return float64(x) })
}

func sample(values []float64) record.Floats {
	taken := make(record.Floats, sampleSize)
	for i := range min(sampleSize, len(values)) {
		taken[i] = float32(values[i*max(1, len(values)/sampleSize)])
	}
	return taken
}

// fold keeps distances about the same. The signs keep a common offset from drowning the rest.
func fold(values []float64) record.Floats {
	sums := make([]float64, foldSize)
	for i, x := range values {
		sums[0] = math.Hypot(sums[0], x)
		sums[1+i%(foldSize-1)] += x * float64(1-bits.OnesCount(uint(i))%2*2)
	}
	return lists.Map(sums, func(x float64) float32 { return float32(x) })
}
