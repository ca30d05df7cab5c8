package interp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// judge applies the guards and checks to the runs that finished, and returns the judged assertions.
func (t *trial) judge(ctx context.Context) []spec.Assertion {
	declared := t.declared(ctx)
	// Comparisons come first, because one may train a run again.
	equivalences, equivalenceProblems := declared.Equivalences(t.results)
	for _, check := range equivalences {
		t.compare(ctx, check)
	}
	audits, auditProblems := declared.Audits(t.results)
	for _, check := range audits {
		found := t.audit(check, t.find(check.Run).Outcome)
		t.audited[check.Run] = append(t.audited[check.Run], found...)
		t.recordAudited(found)
	}
	t.guard(ctx)
	t.gatherNotes()

	assertions, assertionProblems := declared.Assertions(t.results)
	for _, assertion := range assertions {
		t.record(assertion)
	}
	probes, probeProblems := declared.Probes(t.results)
	for _, check := range probes {
		status, findings := judge.Probe(check, t.find(check.Run).Outcome)
		t.verdict.Add(status, findings...)
	}
	// Snapshots come last, so that a run that fails anything else is not recorded.
	snapshots, snapshotProblems := declared.Snapshots(t.results)
	problems := slices.Concat(equivalenceProblems, auditProblems, assertionProblems, probeProblems, snapshotProblems)
	t.recordProblems(problems)
	for _, check := range snapshots {
		t.snapshot(check)
	}

	checks := len(equivalences) + len(audits) + len(assertions) + len(probes) + len(snapshots) + len(problems)
	expectsFiles := slices.ContainsFunc(t.finished, func(run *finishedRun) bool { return len(run.Job.ExpectFiles) > 0 })
	if checks == 0 && !expectsFiles && t.spec.Expects == nil && t.verdict.Status < report.Error && !t.spec.Allows(spec.NoChecks) {
		t.verdict.Add(report.Fail, judge.NoChecks(t.spec.Location))
	}
	return assertions
}

// guard records the mishaps that the test does not expect. They lead the findings, as the likely cause of the rest.
func (t *trial) guard(ctx context.Context) {
	for _, run := range t.finished {
		for _, finding := range judge.Guards(t.spec, run.location, run.Outcome) {
			if t.spec.Expects != nil || !judge.IsExplained(finding, t.audited[run.Name]) {
				t.mishaps = append(t.mishaps, mishap{run.Name, report.Fail, finding})
			}
		}
	}
	later := t.verdict.Diagnostics
	t.verdict.Diagnostics = []report.Finding{}
	if t.spec.Expects != nil && !errors.Is(ctx.Err(), context.Canceled) {
		t.meetExpectation()
	}
	for _, m := range t.mishaps {
		t.verdict.Add(m.status, m.finding)
	}
	t.verdict.Diagnostics = append(t.verdict.Diagnostics, later...)
}

// gatherNotes gives each distinct note of the runs once, with the runs that share it.
func (t *trial) gatherNotes() {
	var notes []string
	runsWith := map[string][]string{}
	for _, run := range t.finished {
		for _, note := range slices.Concat(run.Result.Notes, judge.UncheckedGuards(t.spec, run.Outcome)) {
			if runsWith[note] == nil {
				notes = append(notes, note)
			}
			runsWith[note] = append(runsWith[note], run.Name)
		}
	}
	for _, note := range notes {
		if runs := runsWith[note]; len(runs) == 1 {
			t.note("run %s: %s", runs[0], note)
		} else {
			t.note("runs %s: %s", strings.Join(runs, ", "), note)
		}
	}
}

// record keeps an assertion's bounds, and its failure with one plot for each metric that it reads.
func (t *trial) record(assertion spec.Assertion) {
	var plots []report.Plot
	for _, curve := range assertion.Curves {
		i := slices.IndexFunc(plots, func(p report.Plot) bool { return p.Metric == curve.Metric })
		if i < 0 {
			i, plots = len(plots), append(plots, report.Plot{Metric: curve.Metric})
		}
		plots[i].Runs, plots[i].Bounds = append(plots[i].Runs, curve.Run), append(plots[i].Bounds, curve.Bounds...)
		for _, bound := range curve.Bounds {
			t.verdict.Bounds = append(t.verdict.Bounds, report.Bound{Run: curve.Run, Metric: curve.Metric, Value: bound})
		}
	}
	if assertion.Failure != nil {
		t.verdict.Add(report.Fail, report.Finding{Diagnostic: *assertion.Failure, Plots: plots})
	}
}

// recordProblems takes checks that could not be evaluated. That one was left out matters only in a case that passes.
func (t *trial) recordProblems(problems spec.Diagnostics) {
	for _, problem := range problems {
		if problem.Severity == spec.Error {
			t.verdict.Add(report.Error, report.Finding{Diagnostic: problem})
		} else if t.verdict.Status == report.Pass {
			t.verdict.Add(report.Pass, report.Finding{Diagnostic: problem})
		}
	}
}
