package probe

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	slopeTolerance = 0.02
	// lossNoise is how far fp32 rounding moves a mean loss, relative to it.
	lossNoise = 2e-7
)

// gradients nudges each trainable tensor both ways, and holds the change of loss against what its gradient predicts.
func (s Subject) gradients() job.ProbeResult {
	e, batches := s.InFP32(), s.Batches(s.rows(), s.Dropout)
	if len(e.Trained()) == 0 || len(batches) == 0 {
		return failed("the run has no gradients to check: it takes no step, or its first rows have no supervised token")
	}
	lossAt := func(scale float64) float64 { return s.Loss.Accumulate(e, batches, scale)()[objective.Loss] }
	loss := lossAt(1)
	routing := routingOf(e, batches, s.Loss.Needs().Dropout)
	// The loss jumps where a token changes experts, so such a nudge measures no slope.
	measure := func() (loss float64, smooth bool) {
		return lossAt(0), slices.Equal(routing, routingOf(e, batches, s.Loss.Needs().Dropout))
	}
	probed := oneOfEachKind(e.Model)
	gradients := lists.Map(probed, func(p *model.Weight) []float32 { return e.Gradient(p).Floats() })
	checked := 0
	for i, p := range probed {
		predicted, measured := testSlope(e, p, gradients[i], measure, loss)
		if !agree(predicted, measured, loss) {
			return failed("the gradient of %s predicts that a nudge changes the loss by %.4g, but it changes by %.4g", p.Name, predicted, measured)
		}
		if math.Abs(predicted)*slopeTolerance > lossNoise*loss {
			checked++
		}
	}
	if checked == 0 {
		return failed("every gradient is too small to measure in fp32")
	}
	return passed("%d tensors' gradients match finite differences within %g%%; %d more are too small to tell", checked, 100*slopeTolerance, len(probed)-checked)
}

// routingOf counts the tokens of each expert. It is nil for a model without experts.
func routingOf(e *engine.Engine, batches []*batch.Batch, dropout bool) (counts []float64) {
	if !e.Model.HasExperts() {
		return nil
	}
	for _, b := range batches {
		pass := e.Forward(b, engine.Mode{Dropout: dropout})
		counts = append(counts, pass.Output(model.ExpertTokens)...)
		pass.Release()
	}
	return counts
}

func agree(predicted, measured, loss float64) bool {
	return math.Abs(predicted-measured) <= slopeTolerance*math.Abs(predicted)+lossNoise*max(1, loss)
}

// oneOfEachKind is the trainable parameters of the first stage of each kind. The others run the same program.
func oneOfEachKind(m *model.Model) (parameters []*model.Weight) {
	stages := m.Stages()
	for i, stage := range stages {
		if slices.ContainsFunc(stages[:i], func(s *model.Stage) bool { return s.Kind == stage.Kind }) {
			continue
		}
		for _, p := range stage.Weights {
			if p.Trainable && !slices.Contains(parameters, p) {
				parameters = append(parameters, p)
			}
		}
	}
	return parameters
}

// testSlope takes a central difference along the gradient, or if that is zero, along a random
// direction. A disagreement may be curvature, so it is tried again with shorter nudges.
func testSlope(e *engine.Engine, p *model.Weight, gradient []float32, measure func() (loss float64, smooth bool), loss float64) (predicted, measured float64) {
	original := e.Value(p)
	defer e.SetValue(p, original)
	weights, direction := original.Floats(), gradient
	if tensor.Norm(gradient) == 0 {
		direction = random.Key(0).Named(p.Name).Draw(len(weights), (*rand.Rand).NormFloat64)
	}
	const wantedChange, longestNudge = 4e-3, 0.05
	length := min(wantedChange/tensor.Norm(gradient), longestNudge*max(1, tensor.Norm(weights)))

	// sample returns the loss at a nudge, and what the gradient predicts of the nudge as it was rounded.
	sample := func(length float64) (loss, prediction float64, smooth bool) {
		nudged, scale := make([]float32, len(weights)), float32(length/tensor.Norm(direction))
		for i, w := range weights {
			nudged[i] = w + scale*direction[i]
		}
		stored := tensor.Of(nudged, len(nudged)).As(original.Shape.DType)
		for i, w := range stored.Floats() {
			prediction += float64(gradient[i]) * float64(w-weights[i])
		}
		e.SetValue(p, stored)
		loss, smooth = measure()
		return loss, prediction, smooth
	}
	for attempt, rough := 0, 0; attempt < 3 && rough < 4; length /= 4 {
		up, predictedUp, smoothUp := sample(length)
		down, predictedDown, smoothDown := sample(-length)
		if !smoothUp || !smoothDown {
			rough++
			continue
		}
		attempt++
		// Agreeing only because the nudge has shrunk into the noise is no agreement.
		if attempt > 1 && math.Abs(up-down) < 10*lossNoise*max(1, loss) {
			break
		}
		if predicted, measured = predictedUp-predictedDown, up-down; agree(predicted, measured, loss) {
			break
		}
	}
	return predicted, measured
}
