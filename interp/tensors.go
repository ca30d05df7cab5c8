package interp

import (
	"context"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// compareTensors reports whether it has named a fault.
func (t *trial) compareTensors(ctx context.Context, check spec.Equivalence, baseline, candidate *finishedRun) (named bool) {
	progress, done := t.follow(t.spec.Name + ", comparing tensors")
	defer done()
	var comparison *job.TensorComparison
	var err error
	t.aside(func() { comparison, err = t.runtime.CompareTensors(ctx, baseline.asJob(), candidate.asJob(), progress) })
	if err != nil {
		t.verdict.Add(report.Error, stopped(ctx, check.Location, "The tensors could not be compared", err))
		return false
	}
	t.verdict.Tensors = append(t.verdict.Tensors, report.Tensors{Baseline: baseline.Name, Candidate: candidate.Name, TensorComparison: *comparison})
	switch comparison.Outcome {
	case job.Agree:
		t.note("runs %s and %s at step %d: %s", baseline.Name, candidate.Name, comparison.Step, comparison.Summary())
	case job.TooNoisy:
		t.verdict.Add(report.Error, judge.TooNoisy(check, comparison))
	default:
		t.verdict.Add(report.Fail, judge.DifferentTensors(check, comparison))
	}
	return comparison.Fault != ""
}

func (run *finishedRun) asJob() job.Finished {
	return job.Finished{Job: run.Job, Fault: run.training.fault, Result: run.Result}
}
