package difference

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/tensor"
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

	var differences []job.TensorDifference
	var wholeNorm float64
	distances := map[string]float64{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(baseline.Names(), candidate.Names())))) {
		dimensions := baseline.Dimensions(name)
		if !slices.Equal(dimensions, candidate.Dimensions(name)) {
			return nil, fmt.Errorf("the runs do not train the same tensors: %s is missing from one, or has another shape", name)
		}
		a, errA := baseline.Get(name, dimensions)
		b, errB := candidate.Get(name, dimensions)
		if err := errors.Join(errA, errB); err != nil {
			return nil, err
		}
		norm := tensor.Norm(a.Floats())
		wholeNorm, distances[name] = math.Hypot(wholeNorm, norm), tensor.Distance(a.Floats(), b.Floats())
		differences = append(differences, job.TensorDifference{Name: name, Relative: distances[name] / norm, NormRatio: tensor.Norm(b.Floats()) / norm})
	}
	differences = slices.DeleteFunc(differences, func(d job.TensorDifference) bool { return distances[d.Name] <= rounding*wholeNorm })
	// Negated, so that a NaN, which sorts first, counts as the worst.
	slices.SortStableFunc(differences, func(a, b job.TensorDifference) int { return cmp.Compare(-a.Relative, -b.Relative) })
	return differences[:min(len(differences), mostTensors)], nil
}
