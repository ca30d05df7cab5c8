package audit

import (
	"cmp"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// probes answers the job's probe blocks. A probe asks a question outright, so it fails where a rule only warns.
func probes(r *facts.Run) map[string]job.ProbeResult {
	results := map[string]job.ProbeResult{}
	for _, kind := range r.Job.Probes {
		probe := map[string]func(*facts.Run) job.ProbeResult{"causal": causal, "isolation": isolation, "gradients": gradients, "frozen": frozen}[kind]
		if reason := facts.FiniteStep(r); reason != "" {
			results[kind] = unanswered(reason)
		} else if probe != nil {
			results[kind] = probe(r)
		}
	}
	return results
}

func unanswered(reason string) job.ProbeResult {
	return job.ProbeResult{Unanswered: true, Finding: reason}
}

func causal(r *facts.Run) job.ProbeResult {
	if len(r.Text().Batches) == 0 {
		return unanswered(facts.Targets(r))
	}
	outcome, measured := r.JudgeLeak(record.OfFuture)
	if outcome == facts.LeakUnknown {
		return unanswered(measured)
	}
	return job.ProbeResult{Passed: outcome == facts.NoLeak, Finding: r.DescribeProbe(record.OfFuture, measured)}
}

func isolation(r *facts.Run) job.ProbeResult {
	if r.Lead.Leaks[record.OfNeighbours] == nil {
		return unanswered(cmp.Or(r.Lead.Gaps[record.OfNeighbours], facts.Recorded(record.OfTokens)(r), facts.NoPacks))
	}
	outcome, measured := r.JudgeLeak(record.OfNeighbours)
	if outcome == facts.LeakUnknown {
		return unanswered(measured)
	}
	if v := rule.Named("packs_attend").Apply(r); outcome == facts.NoLeak && v.Findings != nil {
		return job.ProbeResult{Finding: v.Findings[0].Detail}
	}
	return job.ProbeResult{Passed: outcome == facts.NoLeak, Finding: r.DescribeProbe(record.OfNeighbours, measured)}
}

func gradients(r *facts.Run) job.ProbeResult {
	starved := rule.Named("no_gradient").Apply(r)
	if !starved.IsAlarm() {
		starved = rule.Held
	}
	switch v := rule.Join(rule.Named("wrong_gradient").Apply(r), starved); {
	case v.Findings != nil:
		return job.ProbeResult{Finding: v.Findings[0].Summary + ". " + v.Findings[0].Detail}
	case v.Reason != "":
		return unanswered(v.Reason)
	}
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf("The gradients match finite differences within %g%%.", 100*facts.GradientTolerance)}
}

func frozen(r *facts.Run) job.ProbeResult {
	if reason := facts.FollowedGradients(r); reason != "" {
		return unanswered(reason)
	}
	inUse := r.ModelsInUse()
	where := func(trainable, moved bool) []int {
		return r.WeightsWhere(func(w *record.Weight, h facts.History) bool {
			return inUse[w.Model] && h.Checked > 0 && w.Trainable == trainable && h.Moved == moved
		})
	}
	switch saved := rule.Named("saved_weights").Apply(r); {
	case len(inUse) == 0:
		return unanswered(cmp.Or(facts.BackwardPasses(r), "no model gets a gradient"))
	case where(false, true) != nil:
		return job.ProbeResult{Finding: "Training moved the frozen " + facts.WeightNames(r.Lead, where(false, true)) + "."}
	case where(true, false) != nil:
		return job.ProbeResult{Finding: "Training did not move the trainable " + facts.WeightNames(r.Lead, where(true, false)) + "."}
	case saved.Findings != nil && saved.Findings[0].Severity == job.Error:
		return job.ProbeResult{Finding: saved.Findings[0].Detail}
	}
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf("All %d trainable tensors moved, and none of the %d frozen ones.", len(where(true, true)), len(where(false, false)))}
}
