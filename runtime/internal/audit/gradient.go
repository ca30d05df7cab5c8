package audit

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// gradientFacts says how a step's gradient came from its backward passes.
type gradientFacts struct {
	// values are a sample of the whole gradient, and norms each weight's norm, before clipping and without fp16's scale.
	values vector
	norms  map[int]float64
	// clippedNorm is the norm that the optimiser saw.
	clippedNorm float64
	// followed is set if the passes were seen to reach the optimiser's weights.
	followed bool
	// The gradient is multiple times the mean over ranks of their passes' sum, but for a share of residual.
	multiple, residual float64
	// unreduced is set if it is instead rank 0's own sum.
	unreduced bool
	// clip is the last call that clipped it. clippedByHand is set if the numbers alone show clipping.
	clip          *record.Clip
	clippedByHand bool
	tolerance     float64
}

func (g gradientFacts) explained() bool { return g.followed && g.residual <= g.tolerance }

func (g gradientFacts) norm() (norm float64) {
	for _, weight := range sortedKeys(g.norms) {
		norm = math.Hypot(norm, g.norms[weight])
	}
	return norm
}

// scale is what the script multiplied its gradients by, apart from clipping them.
func (g gradientFacts) scale() float64 {
	if !g.explained() || near(g.multiple, 1, g.tolerance) {
		return 1
	}
	return g.multiple
}

func followGradient(s *step) gradientFacts {
	g := gatherGradient(s)
	lead := s.lead()
	g.followed = lead.process.Engine == "" && lead.ClosureCalls <= 1 && !lead.InsidePass && len(sumOfPasses(s.ranks[:1], lead)) > 0
	if !g.followed {
		return g
	}
	g.tolerance = 1e-3
	for _, t := range lead.Tensors {
		// FSDP2 and DDP may reduce in half precision.
		if isHalf(lead.process.Weights[t.Weight].DType) || len(s.ranks) > 1 && slices.ContainsFunc(lead.passes[0].DTypes, isHalf) {
			g.tolerance = 3e-2
		}
	}
	g.fitPasses(s)
	if !g.explained() && dropExcusedPasses(s) {
		g.fitPasses(s)
	}
	return g
}

func (g *gradientFacts) fitPasses(s *step) {
	g.multiple, g.residual = g.values.fit(sumOfPasses(s.ranks, s.lead()))
	if len(s.ranks) > 1 && !g.explained() {
		if multiple, residual := g.values.fit(sumOfPasses(s.ranks[:1], s.lead())); residual <= g.tolerance {
			g.multiple, g.residual, g.unreduced = multiple, residual, true
		}
	}
}

// gatherGradient joins the ranks' shards, and undoes the clipping that followed the last pass.
func gatherGradient(s *step) gradientFacts {
	g := gradientFacts{values: vector{}, norms: map[int]float64{}}
	for rank, own := range s.ranks {
		shrunk := map[int]float64{}
		for _, clip := range own.finalClips() {
			g.clip = clip
			for _, norm := range clip.Norms {
				if norm.After > 0 && !clip.ByValue {
					shrunk[norm.Weight] += math.Log(float64(norm.After / norm.Before))
				}
			}
		}
		for _, t := range own.Tensors {
			shards := own.process.Weights[t.Weight].Shards
			if t.Gradient == nil || shards == 0 && rank > 0 {
				continue
			}
			share := 1.0 // of the ranks that hold this part
			if shards > 0 {
				share = float64(shards) / float64(len(s.ranks))
			}
			unscale := 1 / own.GradientScale.Or(1)
			unclip, norm := math.Exp(-shrunk[t.Weight]), t.GradientNorm.Or(0)*unscale*math.Sqrt(share)
			g.values.add(t.Weight, t.Gradient, share*unscale*unclip)
			g.norms[t.Weight], g.clippedNorm = math.Hypot(g.norms[t.Weight], norm*unclip), math.Hypot(g.clippedNorm, norm)
		}
	}
	return g
}

func (s *rankStep) clipsBetween(after, before int) []*record.Clip {
	return between(s.process.Clips, func(c *record.Clip) int { return c.Order }, after, before)
}

func (s *rankStep) finalClips() []*record.Clip {
	if len(s.passes) == 0 {
		return s.clipsBetween(s.since, s.Order)
	}
	return s.clipsBetween(s.passes[len(s.passes)-1].Order, s.Order)
}

func (s *rankStep) members() map[int]*record.UpdatedTensor {
	members := make(map[int]*record.UpdatedTensor, len(s.Tensors))
	for _, t := range s.Tensors {
		members[t.Weight] = t
	}
	return members
}

// sumOfPasses is the mean over ranks of what their passes added to an update's weights.
func sumOfPasses(ranks []*rankStep, update *rankStep) vector {
	sum, members := vector{}, update.members()
	for _, own := range ranks {
		for _, pass := range own.passes {
			for _, c := range pass.Gradients {
				if members[c.Weight] != nil {
					sum.add(c.Weight, c.Added, 1/pass.LossScale.Or(1)/float64(len(ranks)))
				}
			}
		}
	}
	return sum
}

// carried is the share of what the earlier passes left in the gradients that each pass found there.
// It is 1 where they left nothing.
func (s *rankStep) carried() []float64 {
	shares, left, members := make([]float64, len(s.passes)), map[int]float64{}, s.members()
	for i, pass := range s.passes {
		var was, is float64
		for _, c := range pass.Gradients {
			if members[c.Weight] != nil && left[c.Weight] > 0 {
				was, is = math.Hypot(was, left[c.Weight]), math.Hypot(is, c.NormBefore.Or(0))
			}
			left[c.Weight] = c.NormAfter.Or(0)
		}
		if shares[i] = 1; was > 0 {
			shares[i] = is / was
		}
	}
	return shares
}

// cleared is the number of passes whose gradients were zeroed before the step.
func (s *rankStep) cleared() int {
	for i, share := range slices.Backward(s.carried()) {
		if share == 0 {
			return i
		}
	}
	return 0
}

// dropExcusedPasses leaves out cleared passes that were made for another end: another optimiser's step,
// an attack on the input, or a first look at the same rows.
func dropExcusedPasses(s *step) bool {
	for _, own := range s.ranks {
		cleared := own.cleared()
		if cleared == 0 {
			return false
		}
		next := own.passes[cleared]
		for _, pass := range own.passes[:cleared] {
			stepped := len(between(own.process.Updates, func(u *record.Update) int { return u.Order }, pass.Order, next.Order)) > 0
			sameRows := len(pass.Rows) > 0 && slices.Equal(pass.Rows, next.Rows)
			if !stepped && !pass.ReachesInputs && !sameRows && !isTrialPass(s, pass, next) {
				return false
			}
		}
	}
	for _, own := range s.ranks {
		own.passes = own.passes[own.cleared():]
	}
	return true
}

// isTrialPass holds for a pass that another line makes before training, to warm up or to measure memory.
func isTrialPass(s *step, pass, next *record.Pass) bool {
	return s.previous == nil && !sameLine(pass, next)
}

func sameLine(a, b *record.Pass) bool {
	return a.At == b.At || a.At != nil && b.At != nil && *a.At == *b.At
}

// inferClipping finds clipping that no call of PyTorch's shows: it leaves a norm that someone chose.
func inferClipping(steps []*step) {
	var shrunk []*step
	for _, s := range steps {
		multiple := s.gradient.scale()
		isDivision := near(1/multiple, math.Round(1/multiple), 1e-5)
		if s.gradient.clip == nil && multiple > 0 && multiple < 1 && !isDivision {
			shrunk = append(shrunk, s)
		}
	}
	for i, s := range shrunk {
		g, neighbour := &s.gradient, shrunk[max(i-1, min(1-i, len(shrunk)-1))]
		if !isRound(g.clippedNorm) && (neighbour == s || !near(neighbour.gradient.clippedNorm, g.clippedNorm, g.tolerance)) {
			continue
		}
		for weight := range g.norms {
			g.norms[weight] /= g.multiple
			for j := range g.values[weight] {
				g.values[weight][j] /= g.multiple
			}
		}
		g.multiple, g.clippedByHand = 1, true
	}
}
