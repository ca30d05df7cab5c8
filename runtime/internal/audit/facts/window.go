package facts

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// IsLater is true for a window of a real run that does not begin at its first step.
func (r *Run) IsLater() bool { return r.Lead.StepsBefore > 0 }

// AllRanks needs every rank, where some may run on other hosts, or have no part in a window.
func AllRanks(r *Run) string {
	return unless(len(r.ranks[0]) == r.Lead.WorldSize, "only some of the ranks were seen")
}

// RanksSeen lists those of the first launch.
func (r *Run) RanksSeen() []int {
	return lists.Map(r.ranks[0], func(p *record.Process) int { return p.Rank })
}

// OfSaves gathers a window that holds saves and no step. It has only its processes.
func OfSaves(ranks []*record.Process, j *job.Job) *Run {
	return &Run{Job: j, ranks: [][]*record.Process{slices.Clone(ranks)}, Lead: ranks[0]}
}

// RankOf turns a place in a step's Ranks into the rank's own number.
func (s *Step) RankOf(place int) int { return s.Ranks[place].Process.Rank }
