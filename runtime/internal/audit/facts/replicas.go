package facts

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Replica is one weight's update on the first rank that holds it, and on a rank that holds another copy.
type Replica struct {
	FirstRank, Rank int
	// Weight is its number in the step's first process.
	Weight       int
	First, Other *record.UpdatedTensor
	// InTensorGroup is set if tensor parallelism made the copy, and not data parallelism.
	InTensorGroup bool
}

// Replicas lists those of a step. The ranks that hold the shards of one copy count once.
func Replicas(s *Step) (all []Replica) {
	type holder struct {
		mesh.Part
		tensor *record.UpdatedTensor
	}
	first, seen := map[[2]int]holder{}, map[*record.UpdatedTensor]bool{}
	for i, own := range s.Ranks {
		for _, part := range own.Parts {
			for _, t := range part.Whole.Tensors {
				key := [2]int{part.Stage, t.Weight}
				lead, has := first[key]
				if !has && i == 0 {
					first[key] = holder{part, t}
				} else if has && !seen[t] && isTwin(lead.Weights[t.Weight], part.Weights[t.Weight]) {
					inGroup := slices.Index(part.Mesh.Tensor, part.Rank) != slices.Index(lead.Mesh.Tensor, lead.Rank)
					all = append(all, Replica{lead.Rank, part.Rank, lead.FirstWeight + t.Weight, lead.tensor, t, inGroup})
				}
				seen[t] = true
			}
		}
	}
	return all
}

func isTwin(a, b *record.Weight) bool { return a.Name == b.Name && slices.Equal(a.Shape, b.Shape) }

// Differing lists the replicas that a test tells apart.
func Differing(s *Step, differ func(a, b *record.UpdatedTensor) bool) []Replica {
	return slices.DeleteFunc(Replicas(s), func(t Replica) bool { return !differ(t.First, t.Other) })
}

// DifferentAtStart lists those whose values differ before the step.
func DifferentAtStart(s *Step) []Replica {
	return Differing(s, func(a, b *record.UpdatedTensor) bool { return !numeric.EqualBits(a.Before.Values, b.Before.Values) })
}
