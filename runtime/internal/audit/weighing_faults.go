package audit

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/job"
)

// nameWeighingFault is for a step whose gradients were replayed with the script's own token weights.
// If a fault gives those weights, it gives those gradients. The rule that found the weights wrong then says so.
func (r *Run) nameWeighingFault(audit *job.Audit, s *step) {
	i := slices.IndexFunc(audit.Findings, func(f job.Finding) bool {
		return f.Severity == job.Error && (f.Rule == "uneven_token_weights" || f.Rule == "loss_scale")
	})
	if i < 0 || r.text.whyNoWeights() != "" || !s.gradient.explained() {
		return
	}
	var measured []float64
	var batches []*batch.Batch
	for _, each := range r.text.shares(s.ranks) {
		measured, batches = append(measured, each.weight*s.gradient.scale()/float64(len(s.ranks))), append(batches, targetsOf(each.rows))
	}
	best, misfits := "", map[string]float64{}
	weights := fault.TokenWeights(batches)
	for _, name := range sortedKeys(weights) {
		for b, weight := range weights[name] {
			misfits[name] = max(misfits[name], math.Abs(measured[b]/weight-1))
		}
		if misfits[name] < misfits[best] {
			best = name
		}
	}
	if tolerance := r.weightTolerance(); best != "" && misfits[best] <= tolerance && misfits[best] < misfits[""]/4 {
		audit.Replay.Fault = best
		audit.Findings[i].Detail += "\n" + audit.Replay.NameFault()
	}
}

// targetsOf is as much of a micro-batch as a fault needs to weigh it.
func targetsOf(rows []*row) *batch.Batch {
	var targets []batch.Target
	for _, r := range rows {
		start := max(0, slices.Index(r.padding, false))
		for position := range r.ids {
			if slices.Contains(r.starts, position) {
				start = position
			}
			if r.trains(position) {
				targets = append(targets, batch.Target{Site: batch.Site{Position: position - start}})
			}
		}
	}
	return &batch.Batch{Targets: [][]batch.Target{targets}}
}
