package optimizer

import (
	"cmp"
	"math"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// formula gives an element's change, and the size of the terms that it is made of.
type formula func(element) (change, size float64)

// formulaOf is nil for an optimiser whose rule is not known.
func formulaOf(u *record.Update) formula {
	return map[string]formula{
		"Adam": adam{}.change, "AdamW": adam{decoupled: true}.change, "SGD": sgd, "RMSprop": rmsprop,
		"Adadelta": adadelta, "Adagrad": adagrad, "Adamax": adamax, "ASGD": asgd, "NAdam": nadam, "RAdam": radam, "Rprop": rprop, "SparseAdam": sparseAdam,
		"Muon": alongDirection, "Adafactor": alongDirection,
	}[u.Family]
}

// adam's other fields are for its known slips.
type adam struct {
	decoupled                       bool
	noBiasCorrection, undampedDecay bool
	// scheduledDecay has undamped decay follow the shape of the schedule.
	scheduledDecay bool
}

func (a adam) change(e element) (change, size float64) {
	rate, beta1, beta2, decay := e.setting("lr"), e.setting("beta1"), e.setting("beta2"), e.setting("weight_decay")
	if a.decoupled || e.setting("decoupled_weight_decay") != 0 {
		if change, decay = -decay*e.weight(), 0; !a.undampedDecay {
			change *= rate
		} else if peak := e.setting("initial_lr"); a.scheduledDecay && peak > 0 {
			change *= rate / peak
		}
	}
	g, size := e.gradient(decay)
	mean, square := e.average("exp_avg", beta1, g, size), e.average("exp_avg_sq", beta2, g*g, size*size)
	if e.setting("amsgrad") != 0 {
		highest := max(e.earlier("max_exp_avg_sq"), square)
		square = e.moment("max_exp_avg_sq", highest, highest)
	}
	if count := e.count(); !a.noBiasCorrection {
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

func adadelta(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay"))
	rho, eps := e.setting("rho"), e.setting("eps")
	factor := math.Sqrt((e.earlier("acc_delta") + eps) / (e.average("square_avg", rho, g*g, size*size) + eps))
	e.average("acc_delta", rho, factor*factor*g*g, factor*factor*size*size)
	return -e.setting("lr") * factor * g, e.setting("lr") * factor * size
}

func adagrad(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay"))
	before := e.earlierOr("sum", e.setting("initial_accumulator_value"))
	factor := e.setting("lr") / (1 + (e.count()-1)*e.setting("lr_decay")) / (math.Sqrt(e.moment("sum", before+g*g, before+size*size)) + e.setting("eps"))
	return -factor * g, factor * size
}

func adamax(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay"))
	highest := max(e.setting("beta2")*e.earlier("exp_inf"), math.Abs(g)+e.setting("eps"))
	step := e.setting("lr") / (1 - math.Pow(e.setting("beta1"), e.count())) * e.average("exp_avg", e.setting("beta1"), g, size) / e.moment("exp_inf", highest, highest+size)
	return -step, math.Abs(step)
}

func asgd(e element) (change, size float64) {
	g, size := e.gradient(e.setting("weight_decay") + e.setting("lambd"))
	rate := e.scalar("eta", e.setting("lr"))
	return -rate * g, rate * size
}

// adamMoments gives the gradient and its two averages, and the change that decoupled decay makes.
func adamMoments(e element) (g, mean, square, decayed float64) {
	decay := e.setting("weight_decay")
	if e.setting("decoupled_weight_decay") != 0 {
		decayed, decay = -e.setting("lr")*decay*e.weight(), 0
	}
	g, size := e.gradient(decay)
	return g, e.average("exp_avg", e.setting("beta1"), g, size), e.average("exp_avg_sq", e.setting("beta2"), g*g, size*size), decayed
}

func nadam(e element) (change, size float64) {
	g, mean, square, decayed := adamMoments(e)
	momentum := func(count float64) float64 {
		return e.setting("beta1") * (1 - math.Pow(0.96, count*e.setting("momentum_decay"))/2)
	}
	now, next := momentum(e.count()), momentum(e.count()+1)
	product := e.scalar("mu_product", 1) * now
	factor := e.setting("lr") / (math.Sqrt(square/(1-math.Pow(e.setting("beta2"), e.count()))) + e.setting("eps"))
	ofGradient, ofMean := factor*g*(1-now)/(1-product), factor*mean*next/(1-product*next)
	return decayed - ofGradient - ofMean, math.Abs(decayed) + math.Abs(ofGradient) + math.Abs(ofMean)
}

func radam(e element) (change, size float64) {
	_, mean, square, decayed := adamMoments(e)
	step, kept := e.setting("lr")*mean/(1-math.Pow(e.setting("beta1"), e.count())), math.Pow(e.setting("beta2"), e.count())
	limit := 2/(1-e.setting("beta2")) - 1
	// The second moment counts only once it is an average of enough steps.
	if length := limit - 2*e.count()*kept/(1-kept); length > 5 {
		step *= math.Sqrt((length-4)*(length-2)*limit/((limit-4)*(limit-2)*length)*(1-kept)) / (math.Sqrt(square) + e.setting("eps"))
	}
	return decayed - step, math.Abs(decayed) + math.Abs(step)
}

func rprop(e element) (change, size float64) {
	g, _ := e.gradient(0)
	step, agreement := e.earlierOr("step_size", e.setting("lr")), float32(g)*float32(e.earlier("prev"))
	if agreement > 0 {
		step *= e.setting("eta2")
	} else if agreement < 0 {
		step, g = step*e.setting("eta1"), 0
	}
	step = e.moment("step_size", min(max(step, e.setting("step_size1")), e.setting("step_size2")), step)
	return -float64(cmp.Compare(g, 0)) * step, step
}

// sparseAdam leaves the rows without a gradient as they are.
func sparseAdam(e element) (change, size float64) {
	if e.tensor.Gradient[e.index] == 0 {
		return 0, 0
	}
	_, mean, square, _ := adamMoments(e)
	step := e.setting("lr") * math.Sqrt(1-math.Pow(e.setting("beta2"), e.count())) / (1 - math.Pow(e.setting("beta1"), e.count())) * mean / (math.Sqrt(square) + e.setting("eps"))
	return -step, math.Abs(step)
}

// alongDirection is for the formulas that the observer works out, since they need the whole tensor.
func alongDirection(e element) (change, size float64) {
	rate, direction := e.setting("lr"), e.tensor.Direction
	decayed, step := rate*e.setting("weight_decay")*e.weight(), rate*float64(direction.Values[e.index])
	return -decayed - step, math.Abs(decayed) + math.Abs(step) + 3*rate*float64(direction.Noise)/fp32Tolerance
}
