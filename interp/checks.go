package interp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// judge applies the guards and checks to the runs that finished.
func (r *caseRun) judge(ctx context.Context) {
	// Comparisons come first, because one may train a run again.
	equivalences, problems := r.spec.Equivalences(r.results)
	var failures []report.Finding
	for _, check := range equivalences {
		failures = append(failures, r.compare(ctx, check)...)
	}
	assertions, moreProblems := r.spec.Assertions(r.results)
	for _, assertion := range assertions {
		failures = append(failures, r.record(assertion)...)
	}
	problems = append(problems, moreProblems...)

	for _, run := range r.finished {
		for _, note := range run.Result.Notes {
			r.verdict.Notes = append(r.verdict.Notes, fmt.Sprintf("run %s: %s", run.Name, note))
		}
		for _, finding := range judge.Guards(r.spec, run.location, run.Outcome) {
			r.mishaps = append(r.mishaps, mishap{run.Name, report.Fail, finding})
		}
	}
	if r.spec.Expects != nil && !errors.Is(ctx.Err(), context.Canceled) {
		r.meetExpectation()
	}
	for _, m := range r.mishaps {
		r.verdict.Add(m.status, m.finding)
	}
	r.verdict.Add(report.Fail, failures...)
	r.recordProblems(problems)

	checks := len(equivalences) + len(assertions) + len(problems)
	if checks == 0 && r.spec.Expects == nil && r.verdict.Status < report.Error && !r.spec.Allows(spec.NoChecks) {
		r.verdict.Add(report.Fail, judge.NoChecks(r.spec.Location))
	}
}

func (r *caseRun) compare(ctx context.Context, check spec.Equivalence) []report.Finding {
	baseline, candidate := r.find(check.Baseline), r.find(check.Candidate)
	// One result always equals itself, so a second training takes the candidate's place.
	if baseline != nil && candidate != nil && baseline.training == candidate.training {
		again := spec.Run{Name: candidate.Name, Location: candidate.location}
		if baseline == candidate {
			again.Name += " (again)"
		}
		candidate = r.train(ctx, again, training{candidate.training.settings, candidate.training.attempt + 1})
	}
	if baseline == nil || candidate == nil {
		return nil // a mishap says why
	}
	return judge.Equivalent(check, baseline.Outcome, candidate.Outcome)
}

// record keeps an assertion's bounds, and returns its failure with one plot for each metric that it reads.
func (r *caseRun) record(assertion spec.Assertion) []report.Finding {
	var plots []report.Plot
	for _, curve := range assertion.Curves {
		i := slices.IndexFunc(plots, func(p report.Plot) bool { return p.Metric == curve.Metric })
		if i < 0 {
			i, plots = len(plots), append(plots, report.Plot{Metric: curve.Metric})
		}
		plots[i].Runs, plots[i].Bounds = append(plots[i].Runs, curve.Run), append(plots[i].Bounds, curve.Bounds...)
		for _, bound := range curve.Bounds {
			r.verdict.Bounds = append(r.verdict.Bounds, report.Bound{Run: curve.Run, Metric: curve.Metric, Value: bound})
		}
	}
	if assertion.Failure == nil {
		return nil
	}
	return []report.Finding{{Diagnostic: *assertion.Failure, Plots: plots}}
}

// recordProblems takes checks that could not be evaluated. That one was left out matters only in a case that passes.
func (r *caseRun) recordProblems(problems spec.Diagnostics) {
	for _, problem := range problems {
		if problem.Severity == spec.Error {
			r.verdict.Add(report.Error, report.Finding{Diagnostic: problem})
		} else if r.verdict.Status == report.Pass {
			r.verdict.Add(report.Pass, report.Finding{Diagnostic: problem})
		}
	}
}
