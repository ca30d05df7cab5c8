package difference

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	mostTensors = 5
	// Below this share of the whole gradient's norm, a difference is fp32 rounding.
	rounding = 2e-6
)

// Gradients lists the tensors of two safetensors files that differ most.
func Gradients(baselinePath, candidatePath string) ([]job.TensorDifference, error) {
	baseline, err := tensor.Open(baselinePath)
	if err != nil {
		return nil, err
	}
	defer baseline.Close()
	candidate, err := tensor.Open(candidatePath)
	if err != nil {
		return nil, err
	}
	defer candidate.Close()

	var distances []Distance
	for _, name := range lists.SortedSet(slices.Concat(baseline.Names(), candidate.Names())) {
		dimensions := baseline.Dimensions(name)
		if !slices.Equal(dimensions, candidate.Dimensions(name)) {
			return nil, fmt.Errorf("the runs do not train the same tensors: %s is missing from one, or has another shape", name)
		}
		a, errA := baseline.Get(name, dimensions)
		b, errB := candidate.Get(name, dimensions)
		if err := errors.Join(errA, errB); err != nil {
			return nil, err
		}
		distances = append(distances, Distance{name, tensor.Distance(a.Floats(), b.Floats()), tensor.Norm(a.Floats()), tensor.Norm(b.Floats())})
	}
	return Worst(distances), nil
}

// Distance compares one tensor in two runs.
type Distance struct {
	Name                                  string
	Distance, BaselineNorm, CandidateNorm float64
}

// Worst lists the tensors that differ most, beyond rounding.
func Worst(distances []Distance) (differences []job.TensorDifference) {
	var wholeNorm float64
	for _, d := range distances {
		wholeNorm = math.Hypot(wholeNorm, d.BaselineNorm)
	}
	for _, d := range distances {
		if isRounding := d.Distance <= rounding*wholeNorm; !isRounding {
			differences = append(differences, job.TensorDifference{Name: d.Name, Relative: d.Distance / d.BaselineNorm, NormRatio: d.CandidateNorm / d.BaselineNorm})
		}
	}
	// Negated, so that a NaN, which sorts first, counts as the worst.
	slices.SortStableFunc(differences, func(a, b job.TensorDifference) int { return cmp.Compare(-a.Relative, -b.Relative) })
	return differences[:min(len(differences), mostTensors)]
}
