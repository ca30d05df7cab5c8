package loss

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/job"
)

// withWeighingFault names the fault that gives the token weights of an error, if one does. It needs a replay with
// the script's own token weights that found no difference: a fault that gives those weights then gives its gradients too.
func withWeighingFault(r *facts.Run, v rule.Verdict) rule.Verdict {
	s := r.Replay.Step
	if v.Findings == nil || v.Findings[0].Severity != job.Error || facts.AllOf(facts.Replayed, facts.TokenWeights)(r) != "" || r.Replay.Decisive.Outcome == job.Differ || !s.Gradient.Explained() {
		return v
	}
	var measured []float64
	var batches []*batch.Batch
	for _, each := range shares(r.Text(), s.Ranks) {
		measured, batches = append(measured, each.weight*s.Gradient.Scale()/float64(len(s.Ranks))), append(batches, targetsOf(each.rows))
	}
	best, misfits := "", map[string]float64{}
	weights := fault.TokenWeights(batches)
	for _, name := range words.SortedKeys(weights) {
		for b, weight := range weights[name] {
			misfits[name] = max(misfits[name], math.Abs(measured[b]/weight-1))
		}
		if misfits[name] < misfits[best] {
			best = name
		}
	}
	if tolerance := weightTolerance(r); best != "" && misfits[best] <= tolerance && misfits[best] < misfits[""]/4 {
		named := job.TensorComparison{Fault: best}
		return v.Also(named.NameFault()).Of(job.Subjects{Fault: best})
	}
	return v
}

// targetsOf is as much of a micro-batch as a fault needs to weigh it.
func targetsOf(rows []*facts.Row) *batch.Batch {
	var targets []batch.Target
	for _, r := range rows {
		start := max(0, slices.Index(r.Padding, false))
		for position := range r.IDs {
			if slices.Contains(r.Starts, position) {
				start = position
			}
			if r.Trains(position) {
				targets = append(targets, batch.Target{Site: batch.Site{Position: position - start}})
			}
		}
	}
	return &batch.Batch{Targets: [][]batch.Target{targets}}
}
