// Package mesh joins the ranks of a sharded model, so that rules see what they would under plain data parallelism:
// whole tensors, and one process for each share of the rows.
package mesh

import (
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Group is the ranks that take the same rows, and the process that they make together.
type Group struct {
	*record.Process
	// Members are by stage, and then by rank.
	Members []*Member
	// Parts has the members' own updates behind each of the group's.
	Parts map[*record.Update][]Part
}

// Member is one rank of a group.
type Member struct {
	*record.Process
	Stage int
	// FirstWeight is the group's number for the rank's weight 0.
	FirstWeight int
	whole       *record.Process
}

// Part is a rank's update: as it recorded it, and with the other ranks' shards filled in.
type Part struct {
	*Member
	Own, Whole *record.Update
}

// Replicates is true of a weight that the other ranks of a tensor-parallel group hold whole too.
func (p Part) Replicates(w *record.Weight) bool { return w.Shard == nil && len(p.Mesh.Tensor) > 0 }

// Join takes some of one training's ranks, in order, and changes none of them.
func Join(ranks []*record.Process) (groups []*Group) {
	leads, members := leadsOf(ranks), map[int][]*Member{}
	for i, whole := range withWholeTensors(ranks) {
		lead := leads(whole.Rank)
		members[lead] = append(members[lead], &Member{Process: ranks[i], Stage: stageOf(whole), whole: whole})
	}
	for _, lead := range slices.Sorted(maps.Keys(members)) {
		slices.SortStableFunc(members[lead], func(a, b *Member) int { return a.Stage - b.Stage })
		groups = append(groups, joinStages(lists.Map(ByStage(members[lead]), joinTensorParallel)))
	}
	return groups
}

// ByStage splits a group's members.
func ByStage(members []*Member) (stages [][]*Member) {
	for i, m := range members {
		if i == 0 || m.Stage != members[i-1].Stage {
			stages = append(stages, nil)
		}
		stages[len(stages)-1] = append(stages[len(stages)-1], m)
	}
	return stages
}

func stageOf(p *record.Process) int { return max(0, slices.Index(p.Mesh.Pipeline, p.Rank)) }

// SharingRows lists the ranks that split a rank's tensors and take its rows.
func SharingRows(m record.Mesh) []int {
	if m.TensorSplitsRows {
		return nil
	}
	return m.Tensor
}

// leadsOf gives each rank the lowest that it is linked to by tensor or pipeline parallelism.
func leadsOf(ranks []*record.Process) func(rank int) int {
	lower := map[int]int{}
	lead := func(rank int) int {
		for next, has := lower[rank]; has; next, has = lower[rank] {
			rank = next
		}
		return rank
	}
	for _, p := range ranks {
		for _, other := range slices.Concat(SharingRows(p.Mesh), p.Mesh.Pipeline) {
			if a, b := lead(p.Rank), lead(other); a != b {
				lower[max(a, b)] = min(a, b)
			}
		}
	}
	return lead
}

// edited is a changed copy.
func edited[T any](original *T, change func(*T)) *T {
	copied := *original
	change(&copied)
	return &copied
}
