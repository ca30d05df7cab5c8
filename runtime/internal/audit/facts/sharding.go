package facts

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Only this file reads a layout or a shard. Rules see whole tensors, and the ranks that should hold equal ones.

func (r *Run) under(hides func(record.Layout) bool) string {
	for _, p := range r.Processes() {
		if hides(p.Layout) {
			return fmt.Sprintf("under %s, gradients and weights cannot be followed", p.Layout.Name)
		}
	}
	return ""
}

// FollowedGradients needs to see each gradient from its backward passes to its update.
func FollowedGradients(r *Run) string { return cmp.Or(WholeGradients(r), AllRanks(r)) }

// WholeGradients needs to see the gradient that each rank's optimiser gets.
func WholeGradients(r *Run) string {
	return cmp.Or(r.under(func(l record.Layout) bool { return l.HidesGradients }), Recorded(record.OfGradients, record.OfUpdates)(r))
}

// OptimizedWeights needs to see the model's own weights in the optimiser.
func OptimizedWeights(r *Run) string {
	return cmp.Or(r.under(func(l record.Layout) bool { return l.FlatBuffers }), Recorded(record.OfUpdates)(r))
}

// ReachedWeights needs to see which weights the backward passes reach.
func ReachedWeights(r *Run) string {
	return cmp.Or(r.under(func(l record.Layout) bool { return l.HidesPasses }), BackwardPasses(r))
}

// SeveralRanks needs more than one.
func SeveralRanks(r *Run) string { return unless(r.Lead.WorldSize > 1, "there is one rank") }

// SecondRank needs one to have been seen.
func SecondRank(r *Run) string { return unless(len(r.Steps[0].Ranks) > 1, AllRanks(r)) }

// OwnRows needs ranks that are meant to take different rows.
func OwnRows(r *Run) string {
	return cmp.Or(SeveralRanks(r), unless(!r.Lead.Layout.SharesRows, "ranks that split a model's tensors rightly share rows"))
}

// DeclaresDataParallel is true if a library has been told that the ranks train one model.
func (r *Run) DeclaresDataParallel() bool { return r.Lead.Layout.DataParallel }

// IsOptimized is true for a weight that an optimiser holds, or may hold within a library's buffer.
func (r *Run) IsOptimized(w *record.Weight) bool {
	if r.Lead.Layout.FlatBuffers {
		return w.Model >= 0
	}
	return w.Optimized
}

// MayTrain is isOptimized for one step's optimiser.
func (s *RankStep) MayTrain(weight int) bool {
	return s.Process.Layout.FlatBuffers || slices.Contains(s.Weights, weight)
}

func shardsOf(w *record.Weight) int {
	if w.Shard == nil {
		return 1
	}
	return w.Shard.Count
}

// WeightsBefore joins the ranks' samples of the weights that a step finds.
func (s *Step) WeightsBefore() numeric.Vector {
	return s.joined(func(t *record.UpdatedTensor) record.Floats { return t.Before.Values })
}

// WeightsAfter does the same for those that it leaves.
func (s *Step) WeightsAfter() numeric.Vector {
	return s.joined(func(t *record.UpdatedTensor) record.Floats { return t.After.Values })
}

func (s *Step) joined(sample func(*record.UpdatedTensor) record.Floats) numeric.Vector {
	values := numeric.Vector{}
	for rank, own := range s.Ranks {
		for _, t := range own.Tensors {
			if rank < shardsOf(own.Process.Weights[t.Weight]) {
				values.Add(t.Weight, sample(t), 1)
			}
		}
	}
	return values
}

// gatherGradient joins the ranks' shards, and undoes the clipping that followed the last pass.
func gatherGradient(s *Step) Gradient {
	g := Gradient{Values: numeric.Vector{}, Norms: map[int]float64{}}
	for rank, own := range s.Ranks {
		shrunk := map[int]float64{}
		for _, clip := range own.finalClips() {
			g.Clip = clip
			for _, norm := range clip.Norms {
				if norm.After > 0 && !clip.ByValue {
					shrunk[norm.Weight] += math.Log(float64(norm.After / norm.Before))
				}
			}
		}
		for _, t := range own.Tensors {
			shard := own.Process.Weights[t.Weight].Shard
			if t.Gradient == nil || shard == nil && rank > 0 {
				continue
			}
			share := 1.0 // of the ranks that hold this part
			if shard != nil {
				share = float64(shard.Count) / float64(len(s.Ranks))
			}
			unscale := 1 / own.GradientScale.Or(1)
			unclip, norm := math.Exp(-shrunk[t.Weight]), t.GradientNorm.Or(0)*unscale*math.Sqrt(share)
			g.Values.Add(t.Weight, t.Gradient, share*unscale*unclip)
			g.Norms[t.Weight], g.ClippedNorm = math.Hypot(g.Norms[t.Weight], norm*unclip), math.Hypot(g.ClippedNorm, norm)
		}
	}
	return g
}

// Replica are one weight's updates on rank 0, and on another rank that holds the same elements.
type Replica struct {
	Rank         int
	First, Other *record.UpdatedTensor
}

// Replicas lists all the twins of a step.
func Replicas(s *Step) (all []Replica) {
	lead := s.Lead()
	for rank := 1; rank < len(s.Ranks); rank++ {
		own := s.Ranks[rank]
		members := own.Members()
		for _, t := range lead.Tensors {
			other, w := members[t.Weight], lead.Process.Weights[t.Weight]
			if other == nil || rank%shardsOf(w) != 0 {
				continue
			}
			if twin := own.Process.Weights[t.Weight]; twin.Name == w.Name && slices.Equal(twin.Shape, w.Shape) && reflect.DeepEqual(twin.Shard, w.Shard) {
				all = append(all, Replica{rank, t, other})
			}
		}
	}
	return all
}

// Differing lists the twins that a test tells apart.
func Differing(s *Step, differ func(a, b *record.UpdatedTensor) bool) []Replica {
	return slices.DeleteFunc(Replicas(s), func(t Replica) bool { return !differ(t.First, t.Other) })
}

// DifferentAtStart lists the twins whose values differ before the step.
func DifferentAtStart(s *Step) []Replica {
	return Differing(s, func(a, b *record.UpdatedTensor) bool { return !numeric.EqualBits(a.Before.Values, b.Before.Values) })
}
