package distributed

import (
	"math/bits"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// unevenEpoch judges an epoch in which each rank's sampler gives a part of one dataset, and no row twice.
func unevenEpoch(r *facts.Run) rule.Verdict {
	var covered []byte
	var rows, drawn, batches int
	if reason := facts.AllRanks(r); reason != "" {
		return rule.Unchecked("%s", reason)
	}
	ranks := r.Finite[0].Ranks
	for _, own := range ranks {
		if own.Process.Epochs == nil || len(own.Process.Epochs.All) == 0 {
			return rule.Held
		}
		e := own.Process.Epochs.All[0]
		// Sampling with replacement leaves rows out on purpose, and a rank that takes all rows may have a dataset of its own.
		if e.Coverage == nil || e.Batches == nil || rows != 0 && *e.Rows != rows || 20*ones(e.Coverage.Bits) < 19*e.Coverage.Drawn || 4*e.Coverage.Drawn > 3**e.Rows || strings.Contains(e.Sampler, "Repeat") || strings.Contains(e.Sampler, "RASampler") {
			return rule.Held
		}
		if rows, drawn, batches = *e.Rows, drawn+e.Coverage.Drawn, max(1, *e.Batches); covered == nil {
			covered = make([]byte, len(e.Coverage.Bits))
		}
		for i, each := range e.Coverage.Bits {
			covered[i] |= each
		}
	}
	// Samplers fill the last batches up, or drop them.
	slack, distinct := drawn/batches+len(ranks), ones(covered)
	twice, never := drawn-distinct, rows-distinct
	at, sampler := r.Finite[0].Lead().At, r.Lead.Epochs.All[0].Sampler
	switch {
	case twice > slack:
		return rule.Found(rule.ErrorIf(sampler == "DistributedSampler"), at, "Ranks get some rows twice in an epoch, and others never",
			"Of the dataset's %s, %d go to more than one rank, and %d to none.\nGive the sampler the same seed on every rank, and that rank's own number.", words.Count(rows, "row"), twice, never)
	case never > slack && sampler == "DistributedSampler":
		return rule.Found(job.Error, at, "No rank gets some of the rows",
			"Of the dataset's %s, %d go to no rank in an epoch.\nGive the sampler the real number of ranks, and do not split the data a second time, as accelerate's prepare() does.", words.Count(rows, "row"), never)
	}
	return rule.Held
}

func ones(bitset []byte) (n int) {
	for _, each := range bitset {
		n += bits.OnesCount8(each)
	}
	return n
}
