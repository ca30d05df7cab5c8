package facts

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// visibleWeights needs the model's weights to have been found in what the optimiser holds.
func visibleWeights(r *Run) string {
	for _, p := range r.Processes() {
		if p.Layout.HidesWeights {
			return fmt.Sprintf("under this form of %s, gradients and weights cannot be followed", p.Layout.Name)
		}
	}
	return ""
}

// FollowedGradients needs to see each gradient from its backward passes to its update.
func FollowedGradients(r *Run) string { return cmp.Or(WholeGradients(r), AllRanks(r)) }

// WholeGradients needs to see the gradient that each rank's optimiser gets.
func WholeGradients(r *Run) string {
	return cmp.Or(visibleWeights(r), Recorded(record.OfGradients, record.OfUpdates)(r))
}

// OptimizedWeights needs to see the model's own weights in the optimiser.
func OptimizedWeights(r *Run) string {
	return cmp.Or(visibleWeights(r), Recorded(record.OfUpdates)(r))
}

// ReachedWeights needs to see which weights the backward passes reach.
func ReachedWeights(r *Run) string {
	return cmp.Or(visibleWeights(r), BackwardPasses(r))
}

// SeveralRanks needs more than one.
func SeveralRanks(r *Run) string { return unless(r.Lead.WorldSize > 1, "there is one rank") }

// SecondRank needs one to have been seen.
func SecondRank(r *Run) string { return unless(len(r.ranks[0]) > 1, AllRanks(r)) }

// DataRanks counts the shares into which the ranks split a step's rows, or their tokens.
func (r *Run) DataRanks() int {
	return max(1, r.Lead.WorldSize/max(1, len(mesh.SharingRows(r.Lead.Mesh)))/max(1, len(r.Lead.Mesh.Pipeline)))
}

// OwnRows needs ranks that are meant to take different rows.
func OwnRows(r *Run) string {
	return cmp.Or(SeveralRanks(r), unless(r.DataRanks() > 1 && !r.Lead.Mesh.TensorSplitsRows, "ranks that split a model rightly share rows"))
}

// SplitModel needs ranks that each hold only a part of the weights, or of the optimiser's.
func SplitModel(r *Run) string {
	m := r.Lead.Mesh
	return unless(m.Shards > 1 || len(m.Tensor)+len(m.Pipeline) > 0, "no rank holds only a part of the model")
}

// DeclaresDataParallel is true if a library has been told that the ranks train one model.
func (r *Run) DeclaresDataParallel() bool { return r.Lead.Layout.DataParallel }

// HasClippingWrapper is true if one object, FSDP1's, can clip the whole gradient.
func (r *Run) HasClippingWrapper() bool {
	return r.Lead.Layout.Name == "FSDP1" && len(r.Lead.Mesh.Pipeline) == 0
}

// IsOptimized is true for a weight that an optimiser holds, or may hold within a library's buffer.
func (r *Run) IsOptimized(w *record.Weight) bool {
	if r.Lead.Layout.HidesWeights {
		return w.Model >= 0
	}
	return w.Optimized
}

// MayTrain is isOptimized for one step's optimiser.
func (s *RankStep) MayTrain(weight int) bool {
	return s.Process.Layout.HidesWeights || slices.Contains(s.Weights, weight)
}
