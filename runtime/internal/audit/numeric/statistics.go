package numeric

import (
	"math"
	"slices"
)

// Mean is NaN for no values.
func Mean(values []float64) (mean float64) {
	for _, x := range values {
		mean += x
	}
	return mean / float64(len(values))
}

// Spread is the range of the middle half of some values, or of all if they are few.
func Spread(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[len(sorted)-1-len(sorted)/4] - sorted[len(sorted)/4]
}

// Scale finds the multiple of xs that is nearest to ys, and the share of ys that this leaves unexplained.
func Scale(xs, ys []float64) (multiple, residual float64) { return Vector{0: ys}.Fit(Vector{0: xs}) }

// Centred takes the mean away.
func Centred(values []float64) []float64 {
	centred, mean := slices.Clone(values), Mean(values)
	for i := range centred {
		centred[i] -= mean
	}
	return centred
}

// Correlation is 0 if either list is constant.
func Correlation(xs, ys []float64) float64 {
	a, b := Vector{0: Centred(xs)}, Vector{0: Centred(ys)}
	if r := a.Dot(b) / math.Sqrt(a.Dot(a)*b.Dot(b)); IsFinite(r) {
		return r
	}
	return 0
}
