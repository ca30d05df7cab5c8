package audit

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// probes answers the job's probe blocks. A probe asks a question outright, so it fails where a rule only warns.
func (r *Run) probes() map[string]job.ProbeResult {
	results := map[string]job.ProbeResult{}
	for _, kind := range r.job.Probes {
		probe := map[string]func() job.ProbeResult{"causal": r.causal, "isolation": r.isolation, "gradients": r.gradients, "frozen": r.frozen}[kind]
		if len(r.sound) == 0 {
			results[kind] = unanswered("no step has finite numbers")
		} else if probe != nil {
			results[kind] = probe()
		}
	}
	return results
}

func unanswered(reason string) job.ProbeResult {
	return job.ProbeResult{Unanswered: true, Finding: reason}
}

func (r *Run) causal() job.ProbeResult {
	if len(r.text.batches) == 0 {
		return unanswered(r.text.whyNoTargets())
	}
	outcome, measured := r.judgeLeak(r.lead.Future)
	if outcome == leakUnknown {
		return unanswered(measured)
	}
	return job.ProbeResult{Passed: outcome == noLeak, Finding: describeFuture(r, measured)}
}

func (r *Run) isolation() job.ProbeResult {
	if r.lead.Neighbours == nil {
		return unanswered(noPacks)
	}
	outcome, measured := r.judgeLeak(r.lead.Neighbours)
	if outcome == leakUnknown {
		return unanswered(measured)
	}
	if v := positionsRunOn(r); outcome == noLeak && v.finding != nil {
		return job.ProbeResult{Finding: v.finding.Detail}
	}
	return job.ProbeResult{Passed: outcome == noLeak, Finding: describeNeighbours(r, measured)}
}

func (r *Run) gradients() job.ProbeResult {
	starved := noGradient(r)
	if !starved.isAlarm() {
		starved = held
	}
	switch v := gravest(wrongGradient(r), starved); {
	case v.finding != nil:
		return job.ProbeResult{Finding: v.finding.Summary + ". " + v.finding.Detail}
	case v.unchecked != "":
		return unanswered(v.unchecked)
	}
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf("The gradients match finite differences within %g%%.", 100*gradientTolerance)}
}

func (r *Run) frozen() job.ProbeResult {
	if reason := r.opaque(); reason != "" {
		return unanswered(reason)
	}
	inUse := r.modelsInUse()
	where := func(trainable, moved bool) []int {
		return r.weightsWhere(func(w *record.Weight, h history) bool {
			return inUse[w.Model] && h.checked > 0 && w.Trainable == trainable && h.moved == moved
		})
	}
	switch saved := savedWeights(r); {
	case len(inUse) == 0:
		return unanswered(noPasses)
	case where(false, true) != nil:
		return job.ProbeResult{Finding: "Training moved the frozen " + weightNames(r.lead, where(false, true)) + "."}
	case where(true, false) != nil:
		return job.ProbeResult{Finding: "Training did not move the trainable " + weightNames(r.lead, where(true, false)) + "."}
	case saved.finding != nil && saved.finding.Severity == job.Error:
		return job.ProbeResult{Finding: saved.finding.Detail}
	}
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf("All %d trainable tensors moved, and none of the %d frozen ones.", len(where(true, true)), len(where(false, false)))}
}
