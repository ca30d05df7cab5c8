package optimizer

import (
	"math"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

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

// formula gives an element's change, and the size of the terms that it is made of.
type formula func(element) (change, size float64)

// formulaOf is nil for an optimiser whose rule is not known.
func formulaOf(u *record.Update) formula {
	return map[string]formula{
		"Adam": adam{}.change, "AdamW": adam{decoupled: true}.change, "SGD": sgd, "RMSprop": rmsprop,
	}[u.Family]
}

// adam's other fields are for its known slips.
type adam struct {
	decoupled                       bool
	noBiasCorrection, undampedDecay bool
}

func (a adam) change(e element) (change, size float64) {
	rate, beta1, beta2, decay := e.setting("lr"), e.setting("beta1"), e.setting("beta2"), e.setting("weight_decay")
	if a.decoupled || e.setting("decoupled_weight_decay") != 0 {
		if change, decay = -decay*e.weight(), 0; !a.undampedDecay {
			change *= rate
		}
	}
	g, size := e.gradient(decay)
	mean, square := e.average("exp_avg", beta1, g, size), e.average("exp_avg_sq", beta2, g*g, size*size)
	if e.setting("amsgrad") != 0 {
		highest := max(e.earlier("max_exp_avg_sq"), square)
		square = e.moment("max_exp_avg_sq", highest, highest)
	}
	if count := e.tensor.Before.Count.Or(0) + 1; !a.noBiasCorrection {
		mean, square = mean/(1-math.Pow(beta1, count)), square/(1-math.Pow(beta2, count))
	}
	step := rate * mean / (math.Sqrt(square) + e.setting("eps"))
	return change - step, math.Abs(change) + math.Abs(step)
}

func sgd(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay"))
	if momentum := e.setting("momentum"); momentum != 0 {
		velocity := g
		if e.tensor.Before.Moments["momentum_buffer"] != nil {
			velocity = momentum*e.earlier("momentum_buffer") + (1-e.setting("dampening"))*g
		}
		size += math.Abs(e.earlier("momentum_buffer"))
		velocity = e.moment("momentum_buffer", velocity, size)
		if e.setting("nesterov") != 0 {
			velocity = g + momentum*velocity
		}
		g = velocity
	}
	return -e.setting("lr") * g, e.setting("lr") * size
}

func rmsprop(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay"))
	square := e.average("square_avg", e.setting("alpha"), g*g, size*size)
	if e.setting("centered") != 0 {
		square -= math.Pow(e.average("grad_avg", e.setting("alpha"), g, size), 2)
	}
	root := math.Sqrt(square) + e.setting("eps")
	step, size := g/root, size/root
	if momentum := e.setting("momentum"); momentum > 0 {
		size += math.Abs(e.earlier("momentum_buffer"))
		step = e.moment("momentum_buffer", momentum*e.earlier("momentum_buffer")+step, size)
	}
	return -e.setting("lr") * step, e.setting("lr") * size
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
	dtype, share := own.Process.Weights[t.Weight].DType, 1e-3
	if numeric.IsHalf(dtype) {
		share = 4e-2
	}
	for i := range t.Gradient {
		var mismatches []mismatch
		e := element{tensor: t, index: i, settings: own.Groups[t.Group], gradientScale: own.GradientScale.Or(1)}
		e.moment = func(name string, want, size float64) float64 {
			if t.After.Moments[name] == nil {
				r.lacksState = true
				return want
			}
			got := float64(t.After.Moments[name][i])
			if !(math.Abs(got-want) <= share*size+2*numeric.ULP(want, dtype)) {
				mismatches = append(mismatches, mismatch{name, got, want})
			}
			return got
		}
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

// whyNoFormula says why an optimiser's updates cannot be worked out again, or is "".
func whyNoFormula(own *facts.RankStep) string {
	switch f := formulaOf(own.Update); {
	case f == nil:
		return "the update rule of " + own.Optimizer + " is not known"
	case own.ClosureCalls > 1:
		return own.Optimizer + " evaluates the model several times in a step"
	default:
		for _, t := range own.Tensors {
			if recompute(own, t, f).lacksState {
				return own.Optimizer + " keeps its state in its own way"
			}
		}
	}
	return ""
}
