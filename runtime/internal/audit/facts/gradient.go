package facts

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// Gradient says how a step's gradient came from its backward passes.
type Gradient struct {
	// Values are a sample of the whole gradient, and Norms each weight's norm, before clipping and without fp16's scale.
	Values numeric.Vector
	Norms  map[int]float64
	// ClippedNorm is the norm that the optimiser saw.
	ClippedNorm float64
	// Followed is set if the passes were seen to reach the optimiser's weights.
	Followed bool
	// The gradient is Multiple times the mean over ranks of their passes' sum, but for a share of Residual.
	Multiple, Residual float64
	// Unreduced is set if it is instead rank 0's own sum.
	Unreduced bool
	// Clip is the last call that clipped it. ClippedByHand is set if the numbers alone show clipping.
	Clip          *record.Clip
	ClippedByHand bool
	// Tolerance is the residual that rounding may leave.
	Tolerance float64
}

// Explained is true if the gradient is a multiple of its passes' sum.
func (g Gradient) Explained() bool { return g.Followed && g.Residual <= g.Tolerance }

func (g Gradient) Norm() (norm float64) {
	for _, weight := range words.SortedKeys(g.Norms) {
		norm = math.Hypot(norm, g.Norms[weight])
	}
	return norm
}

// Scale is what the script multiplied its gradients by, apart from clipping them.
func (g Gradient) Scale() float64 {
	if !g.Explained() || numeric.Near(g.Multiple, 1, g.Tolerance) {
		return 1
	}
	return g.Multiple
}

// unclippedGradient undoes the clipping that followed the last pass.
func unclippedGradient(own *RankStep) Gradient {
	g, shrunk := Gradient{Values: numeric.Vector{}, Norms: map[int]float64{}}, map[int]float64{}
	for _, clip := range own.finalClips() {
		g.Clip = clip
		for _, norm := range clip.Norms {
			if norm.After > 0 && !clip.ByValue {
				shrunk[norm.Weight] += math.Log(float64(norm.After / norm.Before))
			}
		}
	}
	for _, t := range own.Tensors {
		if t.Gradient != nil {
			unscale, unclip := 1/own.GradientScale.Or(1), math.Exp(-shrunk[t.Weight])
			norm := t.GradientNorm.Or(0) * unscale
			g.Values.Add(t.Weight, t.Gradient, unscale*unclip)
			g.Norms[t.Weight], g.ClippedNorm = norm*unclip, math.Hypot(g.ClippedNorm, norm)
		}
	}
	return g
}

func followGradient(s *Step, followable bool) Gradient {
	lead := s.Lead()
	g := unclippedGradient(lead)
	g.Followed = followable && lead.ClosureCalls <= 1 && !lead.InsidePass && len(SumOfPasses(s.Ranks[:1], lead)) > 0
	// What a script does by hand with gradients that it was only given cannot be seen.
	if g.Followed = g.Followed && (!lead.ByHand || !lead.Passes[0].Returned); !g.Followed {
		return g
	}
	g.Tolerance = 1e-3
	for _, t := range lead.Tensors {
		// Ranks may exchange gradients in half precision.
		if numeric.IsHalf(lead.Process.Weights[t.Weight].DType) || len(s.Ranks) > 1 && slices.ContainsFunc(lead.Passes[0].DTypes, numeric.IsHalf) {
			g.Tolerance = 3e-2
		}
	}
	g.fitPasses(s)
	if !g.Explained() && dropExcusedPasses(s) {
		g.fitPasses(s)
	}
	return g
}

func (g *Gradient) fitPasses(s *Step) {
	g.Multiple, g.Residual = g.Values.Fit(SumOfPasses(s.Ranks, s.Lead()))
	if len(s.Ranks) > 1 && !g.Explained() {
		if multiple, residual := g.Values.Fit(SumOfPasses(s.Ranks[:1], s.Lead())); residual <= g.Tolerance {
			g.Multiple, g.Residual, g.Unreduced = multiple, residual, true
		}
	}
}

func (s *RankStep) ClipsBetween(after, before int) []*record.Clip {
	return Between(s.Process.Clips, after, before)
}

func (s *RankStep) finalClips() []*record.Clip {
	if len(s.Passes) == 0 {
		return s.ClipsBetween(s.since, s.Order)
	}
	return s.ClipsBetween(s.Passes[len(s.Passes)-1].Order, s.Order)
}

// SumOfPasses is the mean over ranks of what their passes added to an update's weights.
func SumOfPasses(ranks []*RankStep, update *RankStep) numeric.Vector {
	sum, members := numeric.Vector{}, update.Members()
	hasGradient := slices.ContainsFunc(update.Tensors, func(t *record.UpdatedTensor) bool { return t.Gradient != nil })
	for _, own := range ranks {
		for _, pass := range own.Passes {
			for _, c := range pass.Gradients {
				// A script may drop some tensors' gradients, to hold them still for a while.
				if t := members[c.Weight]; t != nil && (t.Gradient != nil || !hasGradient) {
					sum.Add(c.Weight, c.Added, 1/pass.LossScale.Or(1)/float64(len(ranks)))
				}
			}
		}
	}
	return sum
}

// Carried is the share of what the earlier passes left in the gradients that each pass found there.
// It is 1 where they left nothing.
func (s *RankStep) Carried() []float64 {
	shares, left, members := make([]float64, len(s.Passes)), map[int]float64{}, s.Members()
	for i, pass := range s.Passes {
		var was, is float64
		for _, c := range pass.Gradients {
			if members[c.Weight] != nil && left[c.Weight] > 0 {
				was, is = math.Hypot(was, left[c.Weight]), math.Hypot(is, c.NormBefore)
			}
			if !pass.Returned {
				left[c.Weight] = c.NormAfter
			}
		}
		if shares[i] = 1; was > 0 {
			shares[i] = is / was
		}
	}
	return shares
}

// Cleared is the number of passes whose gradients were zeroed before the step.
func (s *RankStep) Cleared() int {
	for i, share := range slices.Backward(s.Carried()) {
		if share == 0 {
			return i
		}
	}
	return 0
}

// dropExcusedPasses leaves out cleared passes that were made for another end: another optimiser's step,
// an attack on the input, or a first look at the same rows.
func dropExcusedPasses(s *Step) bool {
	for _, own := range s.Ranks {
		cleared := own.Cleared()
		if cleared == 0 {
			return false
		}
		next := own.Passes[cleared]
		for _, pass := range own.Passes[:cleared] {
			stepped := len(Between(own.Process.Updates, pass.Order, next.Order)) > 0
			sameRows := len(pass.Rows) > 0 && slices.Equal(pass.Rows, next.Rows)
			if !stepped && !pass.ReachesInputs && !sameRows && !isTrialPass(s, pass, next) {
				return false
			}
		}
	}
	for _, own := range s.Ranks {
		own.Passes = own.Passes[own.Cleared():]
	}
	return true
}

// isTrialPass holds for a pass before training, to warm up or to measure memory: another line makes it, or the
// next step clears none. The first steps by hand may also have gone unnoticed.
func isTrialPass(s *Step, pass, next *record.Pass) bool {
	return s.Previous == nil && (!SameLine(pass, next) || s.Lead().ByHand || s.next != nil && s.next.Lead().Cleared() == 0)
}

// SameLine is true for two passes that one line makes.
func SameLine(a, b *record.Pass) bool { return SamePlace(a.At, b.At) }

// SamePlace is also true if neither line is known.
func SamePlace(a, b *job.SourceLine) bool { return a == b || a != nil && b != nil && *a == *b }

// inferClipping finds clipping that no call of PyTorch's shows: it leaves a norm that someone chose.
func inferClipping(steps []*Step) {
	var shrunk []*Step
	for _, s := range steps {
		multiple := s.Gradient.Scale()
		isDivision := numeric.Near(1/multiple, math.Round(1/multiple), 1e-5)
		if s.Gradient.Clip == nil && multiple > 0 && multiple < 1 && !isDivision {
			shrunk = append(shrunk, s)
		}
	}
	for i, s := range shrunk {
		g, neighbour := &s.Gradient, shrunk[max(i-1, min(1-i, len(shrunk)-1))]
		if !numeric.IsRound(g.ClippedNorm) && (neighbour == s || !numeric.Near(neighbour.Gradient.ClippedNorm, g.ClippedNorm, g.Tolerance)) {
			continue
		}
		for weight := range g.Norms {
			g.Norms[weight] /= g.Multiple
			for j := range g.Values[weight] {
				g.Values[weight][j] /= g.Multiple
			}
		}
		g.Multiple, g.ClippedByHand = 1, true
	}
}
