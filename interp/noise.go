package interp

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// measureNoise trains the further seeds of runs that repeat, and says how far each bound is from failing.
// The verdict stays that of the first seed, unless another cannot be trained.
func (t *trial) measureNoise(ctx context.Context, assertions []spec.Assertion) {
	var bounds [][]spec.Margin
	for _, margin := range marginsOf(assertions) {
		bounds = append(bounds, []spec.Margin{margin})
	}
	for replica := 1; replica < t.spec.Seeds && t.verdict.Status < report.Error; replica++ {
		for _, margin := range t.replicate(ctx, replica) {
			same := func(bound []spec.Margin) bool {
				return bound[0].Expression == margin.Expression && bound[0].Location.Line == margin.Location.Line
			}
			if i := slices.IndexFunc(bounds, same); i >= 0 {
				bounds[i] = append(bounds[i], margin)
			}
		}
	}
	for _, measured := range bounds {
		if len(measured) < 2 {
			continue
		}
		margin, warning := judge.Margin(measured)
		t.verdict.Margins = append(t.verdict.Margins, margin)
		if warning == nil {
			t.note("%s", judge.DescribeMargin(margin))
		} else {
			t.verdict.Add(report.Pass, *warning)
		}
	}
}

// replicate goes through the case with the next seed, and turns what fails there into warnings.
func (t *trial) replicate(ctx context.Context, replica int) []spec.Margin {
	other := t.newTrial(t.spec, "", replica, t.alone)
	other.trainAll(ctx)
	other.guard(ctx)
	assertions, problems := other.declared(ctx).Assertions(other.results)
	for _, assertion := range assertions {
		other.record(assertion)
	}
	other.recordProblems(problems)

	seed := "another seed"
	for _, run := range other.finished {
		if first := t.find(run.Name); run.Job.Seed != first.Job.Seed {
			seed = fmt.Sprintf("seed %d", run.Job.Seed)
			t.verdict.Runs[fmt.Sprintf("%s (%s)", run.Name, seed)] = other.verdict.Runs[run.Name]
		}
	}
	if other.verdict.Status == report.Error {
		t.verdict.Add(report.Error, *other.verdict.FirstError())
	} else if other.verdict.Status == report.Fail && t.verdict.Status == report.Pass {
		warning := report.Finding{Diagnostic: other.verdict.FirstError().Diagnostic}
		warning.Severity, warning.Summary = spec.Warning, fmt.Sprintf("With %s: %s", seed, warning.Summary)
		t.verdict.Add(report.Pass, warning)
	}
	return marginsOf(assertions)
}

func marginsOf(assertions []spec.Assertion) []spec.Margin {
	return lists.FlatMap(assertions, func(a spec.Assertion) []spec.Margin { return a.Margins })
}
