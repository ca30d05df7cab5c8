package optimizer

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// fp32Tolerance is the share of a formula's terms by which a step may be off.
const fp32Tolerance = 1e-3

// element is one sampled element of a weight, as an update finds and leaves it.
type element struct {
	tensor   *record.UpdatedTensor
	index    int
	settings map[string]record.Number
	// gradientScale is fp16's, where the optimiser divides by it.
	gradientScale float64
	// moment is told each moment's right value and the size of its terms. It returns what the optimiser stored,
	// so that rounding there does not count against the weight.
	moment func(name string, want, size float64) float64
}

func (e element) setting(name string) float64 { return float64(e.settings[name]) }

func (e element) weight() float64 { return float64(e.tensor.Before.Values[e.index]) }

func (e element) earlier(moment string) float64 {
	if values := e.tensor.Before.Moments[moment]; values != nil {
		return float64(values[e.index])
	}
	return 0
}

// gradient includes decay as an L2 penalty, and also gives the size of its terms.
func (e element) gradient(decay float64) (g, size float64) {
	g = float64(e.tensor.Gradient[e.index]) / e.gradientScale
	if e.setting("maximize") != 0 {
		g = -g
	}
	return g + decay*e.weight(), math.Abs(g) + math.Abs(decay*e.weight())
}

// average moves a moment towards x.
func (e element) average(moment string, keep, x, size float64) float64 {
	return e.moment(moment, keep*e.earlier(moment)+(1-keep)*x, math.Abs(e.earlier(moment))+(1-keep)*size)
}

// recomputed is a tensor's update, worked out again in float64.
type recomputed struct {
	// changes holds the right change of each sampled element.
	changes []float64
	// wrong counts the elements that the optimiser left otherwise, and first says what was wrong with the first.
	wrong int
	first mismatch
	// lacksState is set if the optimiser keeps its moments under other names.
	lacksState bool
}

type mismatch struct {
	what      string
	got, want float64
}

// isWrong spares a few elements, whose terms may cancel or underflow.
func (r recomputed) isWrong() bool { return r.wrong*10 > len(r.changes) }

func recompute(own *facts.RankStep, t *record.UpdatedTensor, f formula) (r recomputed) {
	dtype, share := own.Process.Weights[t.Weight].DType, fp32Tolerance
	if numeric.IsHalf(dtype) {
		share = 4e-2
	}
	var mismatches []mismatch
	e := element{tensor: t, settings: own.Groups[t.Group], gradientScale: own.GradientScale.Or(1)}
	e.moment = func(name string, want, size float64) float64 {
		stored := t.After.Moments[name]
		if stored == nil {
			r.lacksState = true
			return want
		}
		got := float64(stored[e.index])
		if !(math.Abs(got-want) <= share*size+2*numeric.ULP(want, dtype)) {
			mismatches = append(mismatches, mismatch{name, got, want})
		}
		return got
	}
	for i := range t.Gradient {
		e.index, mismatches = i, nil
		change, size := f(e)
		after := float64(t.After.Values[i])
		if !(math.Abs(after-e.weight()-change) <= share*size+2*numeric.ULP(max(math.Abs(after), math.Abs(e.weight())), dtype)) {
			mismatches = append(mismatches, mismatch{"change", after - e.weight(), change})
		}
		if r.changes = append(r.changes, change); mismatches != nil {
			if r.wrong++; r.wrong == 1 {
				r.first = mismatches[0]
			}
		}
	}
	return r
}

// lacksState tries one element, since all have the same moments.
func lacksState(own *facts.RankStep, t record.UpdatedTensor, f formula) bool {
	t.Gradient = t.Gradient[:min(1, len(t.Gradient))]
	return recompute(own, &t, f).lacksState
}

// whyNoFormula says why an optimiser's updates cannot be worked out again, or is "".
func whyNoFormula(own *facts.RankStep) string {
	switch f := formulaOf(own.Update); {
	case own.ClosureCalls > 1:
		return own.Optimizer + " evaluates the model several times in a step"
	case own.ByHand:
		return "the weights are updated by hand"
	case f == nil:
		return "the update rule of " + own.Optimizer + " is not known"
	default:
		for _, t := range own.Tensors {
			if needsWhole := own.Family == "Muon" || own.Family == "Adafactor"; needsWhole && t.Gradient != nil && t.Direction == nil || lacksState(own, *t, f) {
				return own.Optimizer + " keeps its state in its own way"
			}
		}
	}
	return ""
}

// wrongTensors lists the weights whose update a formula does not give.
func wrongTensors(own *facts.RankStep, f formula) (weights []int, first mismatch) {
	for _, t := range own.Tensors {
		if r := recompute(own, t, f); r.isWrong() {
			weights, first = append(weights, t.Weight), cmp.Or(first, r.first)
		}
	}
	return weights, first
}

// count is the number of this step.
func (e element) count() float64 { return e.tensor.Before.Count.Or(0) + 1 }

// scalar is a number of the state that the step finds, or its first value.
func (e element) scalar(name string, first float64) float64 {
	if x, ok := e.tensor.Before.Scalars[name]; ok {
		return float64(x)
	}
	return first
}

// earlierOr is for a moment that does not start at 0.
func (e element) earlierOr(moment string, first float64) float64 {
	if e.tensor.Before.Moments[moment] == nil {
		return first
	}
	return e.earlier(moment)
}

// asMeant gives the settings and the formula that a step was meant to follow. It prefers those that it did follow.
func asMeant(own *facts.RankStep) (_ *facts.RankStep, _ formula, isFollowed bool) {
	// A hook or a subclass may set the rate once the step has begun.
	late, update := *own, *own.Update
	late.Update, update.Groups = &update, own.GroupsAfter
	formulas := []formula{formulaOf(own.Update)}
	// Decay that does not go with the rate, as in Composer's AdamW, is set a thousand times lower.
	if own.Customised && own.Family == "AdamW" && !slices.ContainsFunc(own.Groups, func(g map[string]record.Number) bool { return g["weight_decay"] > 1e-3 }) {
		formulas = append(formulas, adam{decoupled: true, undampedDecay: true}.change, adam{decoupled: true, undampedDecay: true, scheduledDecay: true}.change)
	}
	for _, f := range formulas {
		for _, settings := range []*facts.RankStep{own, &late} {
			if wrong, _ := wrongTensors(settings, f); wrong == nil {
				return settings, f, true
			}
		}
	}
	return own, formulas[0], false
}
