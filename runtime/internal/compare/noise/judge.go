package noise

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// In a trained model, one twin may move a tensor ten times as far as another does.
	mostTwins = 6
	// farthestByLuck is the distance, in floors, that no more twins would explain.
	farthestByLuck = 25
)

// Twins are steps that differ from Of only by rounding.
type Twins struct {
	Of         sketch.Step
	Arithmetic sketch.Arithmetic
	// Fewest is how many are drawn in any case.
	Fewest int
	Draw   func(seed int) (sketch.Step, error)
}

// Judge compares two steps. While some tensor is off by no more than a lucky twin explains, it draws another.
func (t Twins) Judge(baseline, candidate sketch.Step) (*job.TensorComparison, Floors, error) {
	var drawn []sketch.Step
	for {
		twin, err := t.Draw(len(drawn))
		if err != nil {
			return nil, nil, err
		}
		if drawn = append(drawn, twin); len(drawn) < t.Fewest {
			continue
		}
		floors, err := Measure(t.Of, t.Arithmetic.Vocabulary, drawn...)
		if err != nil {
			return nil, nil, err
		}
		c, err := floors.Compare(baseline, candidate, t.Arithmetic)
		if err != nil || len(drawn) >= mostTwins || !inDoubt(c.Tensors) {
			return c, floors, err
		}
	}
}

func inDoubt(distances []job.TensorDistance) bool {
	beyond := func(floors float64) bool {
		return slices.ContainsFunc(distances, func(d job.TensorDistance) bool { return d.Floors() > floors })
	}
	return beyond(tolerance) && !beyond(farthestByLuck) && !isBlind(distances)
}
