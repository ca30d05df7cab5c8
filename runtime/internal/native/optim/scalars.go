package optim

import (
	"math"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/job"
)

// Scalars are the numbers that change between steps or jobs. They are a program's
// inputs, so that jobs which differ only in them share it.
type Scalars struct {
	Vector *graph.Node // of Step.Values
	// Squares is the sum of the squares of all the gradients. It stays on the device, so
	// that updates can be launched before the backward pass has finished.
	Squares *graph.Node
}

const (
	learningRate = iota
	decayFactor
	unscale
	normScale
	maxNorm
	beta1
	beta2
	oneMinusBeta1
	oneMinusBeta2
	correction1
	rootCorrection2
	epsilon
	zero
	scalarCount
)

// Step is what sets one update apart from the others of its job.
type Step struct {
	Number    int // from 1
	Rate      float64
	LossScale float64
	// NormScale turns the norm of the accumulated gradients into the one that clipping goes by.
	NormScale float64
}

// Values fills Scalars.Vector.
func (s Step) Values(j *job.Job) []float32 {
	values := [scalarCount]float64{
		learningRate: s.Rate, decayFactor: 1 - s.Rate*j.WeightDecay,
		unscale: 1 / s.LossScale, normScale: s.NormScale, maxNorm: j.MaxGradNorm,
		beta1: j.AdamBeta1, beta2: j.AdamBeta2, oneMinusBeta1: 1 - j.AdamBeta1, oneMinusBeta2: 1 - j.AdamBeta2,
		correction1:     1 - math.Pow(j.AdamBeta1, float64(s.Number)),
		rootCorrection2: math.Sqrt(1 - math.Pow(j.AdamBeta2, float64(s.Number))),
		epsilon:         j.AdamEpsilon,
	}
	vector := make([]float32, scalarCount)
	for i, value := range values {
		vector[i] = float32(value)
	}
	return vector
}

func (s Scalars) get(index int) *graph.Node {
	return graph.Reshape(graph.Slice(s.Vector, graph.AxisElem(index)))
}

// gradientFactor undoes the loss scale, and clips as PyTorch does. A limit of 0 is off.
func (s Scalars) gradientFactor() *graph.Node {
	norm, limit := graph.Mul(graph.Sqrt(graph.Reshape(s.Squares)), s.get(normScale)), s.get(maxNorm)
	clip := graph.MinScalar(graph.Div(limit, graph.AddScalar(norm, 1e-6)), 1)
	return graph.Mul(s.get(unscale), graph.Where(graph.IsZero(limit), graph.OnesLike(clip), clip))
}

// Overflowed holds if any gradient is not finite.
func (s Scalars) Overflowed() *graph.Node { return graph.Not(graph.IsFinite(graph.Reshape(s.Squares))) }

// Cleared is zeros shaped like a gradient. XLA cannot tell that they are, so it writes them in
// the update's own kernel, where a constant would take two more launches.
func (s Scalars) Cleared(gradient *graph.Node) *graph.Node {
	return graph.Where(graph.IsZero(s.get(zero)), graph.ZerosLike(gradient), gradient)
}
