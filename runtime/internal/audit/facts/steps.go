package facts

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Step is one step of one optimiser, on all ranks.
type Step struct {
	Number int
	Ranks  []*RankStep
	// Previous is the same weights' step before, if there was one.
	Previous, next *Step
	// Primary is set for the steps of the optimiser that stepped first, which results follow.
	Primary  bool
	Gradient Gradient
}

// RankStep is a step on one rank, or on the ranks that split a model and share their rows. It has the passes that reached its weights since their last.
type RankStep struct {
	*record.Update
	Process *record.Process
	Passes  []*record.Pass
	// Parts has each of those ranks' own update.
	Parts []mesh.Part
	// since is the order of the weights' last update.
	since int
}

// Lead is the step on the first rank.
func (s *Step) Lead() *RankStep { return s.Ranks[0] }

// addSteps takes the steps that all ranks completed. latest holds the last step of each optimiser's weights.
func (r *Run) addSteps(ranks []*mesh.Group, latest map[string]*Step) {
	byRank := make([][]*RankStep, len(ranks))
	for i, p := range ranks {
		byRank[i] = rankSteps(p)
	}
	shortest := slices.MinFunc(byRank, func(a, b []*RankStep) int { return cmp.Compare(len(a), len(b)) })
	for i := range shortest {
		s := &Step{Number: ranks[0].StepsBefore + 1}
		for _, steps := range byRank {
			s.Ranks = append(s.Ranks, steps[i])
		}
		key := s.Lead().Series
		if s.Previous = latest[key]; s.Previous != nil {
			s.Number, s.Primary, s.Previous.next = s.Previous.Number+1, s.Previous.Primary, s
		} else {
			s.Primary = i == 0
		}
		// A script may build another model, or train other weights, from some step on.
		if last := r.lastPrimary(); s.Previous == nil && last != nil && (i == 0 || isLast(last, byRank[0][i:])) {
			s.Number, s.Primary = last.Number+1, true
		}
		latest[key], r.Steps = s, append(r.Steps, s)
	}
}

func (r *Run) lastPrimary() *Step {
	for _, s := range slices.Backward(r.Steps) {
		if s.Primary {
			return s
		}
	}
	return nil
}

// isLast reports whether an optimiser stepped more than once, and then never again.
func isLast(s *Step, later []*RankStep) bool {
	first := s.Lead().Weights[0]
	return s.Previous != nil && len(later) > 1 && !slices.ContainsFunc(later, func(other *RankStep) bool { return other.Weights[0] == first })
}

func rankSteps(g *mesh.Group) (steps []*RankStep) {
	p, updatedAt := g.Process, map[int]int{}
	for _, u := range p.Updates {
		s, members := &RankStep{Update: u, Process: p, Parts: g.Parts[u]}, map[int]bool{}
		for _, weight := range u.Weights {
			s.since, members[weight] = max(s.since, updatedAt[weight]), true
			updatedAt[weight] = u.Order
		}
		window := Between(p.Passes, s.since, u.Order)
		for _, pass := range window {
			if slices.ContainsFunc(pass.Reached, func(weight int) bool { return members[weight] }) {
				s.Passes = append(s.Passes, pass)
			}
		}
		// Beside a real backward pass, torch.autograd.grad only measures.
		if added := lists.Filter(s.Passes, func(pass *record.Pass) bool { return !pass.Returned }); added != nil {
			s.Passes = added
		}
		// The optimiser may hold copies, or the wrong tensors. The passes still show the loss and the rows.
		if s.Passes == nil {
			s.Passes = window
		}
		steps = append(steps, s)
	}
	return steps
}

// Between gives the events that lie strictly between two orders.
func Between[T interface{ Time() int }](events []T, after, before int) []T {
	compare := func(event T, target int) int { return cmp.Compare(event.Time(), target) }
	start, _ := slices.BinarySearchFunc(events, after+1, compare)
	end, _ := slices.BinarySearchFunc(events, before, compare)
	return events[start:max(start, end)]
}

// LastPass is that of the first rank.
func (s *Step) LastPass() *record.Pass { return s.Lead().Passes[len(s.Lead().Passes)-1] }

// FinitePasses lists the first rank's passes in the finite steps.
func (r *Run) FinitePasses() []*record.Pass {
	return lists.FlatMap(r.Finite, func(s *Step) []*record.Pass { return s.Lead().Passes })
}

// Rate is the learning rate of the first parameter group that has weights. It needs the updates.
func (s *Step) Rate() float64 { return float64(s.Lead().Groups[s.Lead().Tensors[0].Group]["lr"]) }

// PeakRate is the highest learning rate that a group's settings show.
func PeakRate(own *RankStep, group int) float64 {
	settings := own.Groups[group]
	return float64(max(settings["lr"], settings["initial_lr"], settings["max_lr"]))
}

func Rates(steps []*Step) []float64 {
	return lists.Map(steps, func(s *Step) float64 { return s.Rate() })
}

// When names a step, and the rank if there are several.
func (s *Step) When(rank int) string {
	if s.Lead().Process.WorldSize == 1 {
		return fmt.Sprintf("step %d", s.Number)
	}
	return fmt.Sprintf("step %d on rank %d", s.Number, s.RankOf(rank))
}

// Members has the updated tensors by their weights.
func (s *RankStep) Members() map[int]*record.UpdatedTensor {
	members := make(map[int]*record.UpdatedTensor, len(s.Tensors))
	for _, t := range s.Tensors {
		members[t.Weight] = t
	}
	return members
}

func HasMoments(s record.State) bool {
	for _, moment := range s.Moments {
		if !numeric.AllZero(moment) {
			return true
		}
	}
	return false
}

// StartsWithoutMoments is true if the step makes the optimiser's first moments.
func (s *RankStep) StartsWithoutMoments() bool {
	return !slices.ContainsFunc(s.Tensors, func(t *record.UpdatedTensor) bool { return HasMoments(t.Before) }) &&
		slices.ContainsFunc(s.Tensors, func(t *record.UpdatedTensor) bool { return HasMoments(t.After) })
}

// Loaded gives the step counts of the optimiser state that the script has read from a file by now, and given to an optimiser.
func (s *RankStep) Loaded() (read, given int) {
	for _, load := range Between(s.Process.Loads, 0, s.Order) {
		if read = max(read, load.Steps); load.IntoOptimizer {
			given = max(given, load.Steps)
		}
	}
	return read, given
}

// PrimarySteps lists those of the optimiser that stepped first.
func PrimarySteps(steps []*Step) []*Step {
	return lists.Filter(steps, func(s *Step) bool { return s.Primary })
}

// BySeries lists each optimiser's steps.
func BySeries(steps []*Step) (series [][]*Step) {
	for _, s := range steps {
		if i := slices.IndexFunc(series, func(own []*Step) bool { return own[0].Lead().Series == s.Lead().Series }); i >= 0 {
			series[i] = append(series[i], s)
		} else {
			series = append(series, []*Step{s})
		}
	}
	return series
}

// HasRate is false for a step by hand, and for an optimiser that finds its own learning rate.
func (s *Step) HasRate() bool {
	group := s.Lead().Groups[s.Lead().Tensors[0].Group]
	_, has := group["lr"]
	return has && group["relative_step"] == 0
}

// IsAtRateZero is true for a step that is not meant to move anything.
func (s *Step) IsAtRateZero() bool { return s.HasRate() && s.Rate() == 0 }

// WeightsBefore samples the weights that a step finds.
func (s *Step) WeightsBefore() numeric.Vector {
	return s.sampled(func(t *record.UpdatedTensor) record.Floats { return t.Before.Values })
}

// WeightsAfter does the same for those that it leaves.
func (s *Step) WeightsAfter() numeric.Vector {
	return s.sampled(func(t *record.UpdatedTensor) record.Floats { return t.After.Values })
}

func (s *Step) sampled(sample func(*record.UpdatedTensor) record.Floats) numeric.Vector {
	values := numeric.Vector{}
	for _, t := range s.Lead().Tensors {
		values.Add(t.Weight, sample(t), 1)
	}
	return values
}
