package fault

import (
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

var normPerRank = fault{
	name:        "norm_per_rank",
	description: "clipping counts each gradient once for every rank",
	needs:       "several ranks, and a gradient that is clipped",
	snippet:     twinSnippet("parallel.data = 2 and micro_batch_size = 2", "\n  micro_batch_size = 4\n"+oneRank, curves),
	applies:     func(j *job.Job) bool { return trains(j) && j.Layout().Ranks() > 1 },
	inject: func(s *Hooks, r run) {
		s.NormScale = func(scale float64) float64 { return swap(s, scale, scale*math.Sqrt(float64(r.Layout().Ranks()))) }
	},
}
