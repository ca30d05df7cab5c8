package noise

import (
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// tolerance is in floors. docs/measurements.md has how near right runs and bugs come to it.
	tolerance = 5
	// visible is the distance of a halved gradient. Where the tolerance is wider, a real bug would pass.
	visible = 0.5
	// mostBlind is the share of gradients for which that may be so.
	mostBlind = 0.1
	// In half precision, rounding may put this share of the tensors beyond the tolerance, up to twice as far.
	mostStragglers = 0.02
)

func outcome(distances []job.TensorDistance, arithmetic sketch.Arithmetic) job.Agreement {
	tooNoisy := isBlind(distances)
	// Rounding may send a token to another expert in one run, and in none of its twins.
	excused := tooNoisy || arithmetic.Precision != "fp32" && (arithmetic.Routes || onlyStragglers(distances))
	for _, d := range distances {
		switch {
		case d.Floors() <= tolerance:
		case excused && d.Kind != job.Weight:
			tooNoisy = true
		default:
			return job.Differ
		}
	}
	if tooNoisy {
		return job.TooNoisy
	}
	return job.Agree
}

func isBlind(distances []job.TensorDistance) bool {
	var gradients, blind float64
	for _, d := range distances {
		if d.Kind == job.Gradient {
			if gradients++; tolerance*d.Floor > visible {
				blind++
			}
		}
	}
	return blind > mostBlind*gradients
}

func onlyStragglers(distances []job.TensorDistance) bool {
	var beyond, worst float64
	for _, d := range distances {
		if worst = max(worst, d.Floors()); d.Floors() > tolerance {
			beyond++
		}
	}
	return worst <= 2*tolerance && beyond <= mostStragglers*float64(len(distances))
}
