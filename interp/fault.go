package interp

import (
	"context"
	"fmt"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// nameFault says which bug gives the built-in trainer another trainer's curves, if one does. It never changes the verdict.
func (t *trial) nameFault(ctx context.Context, check spec.Equivalence, findings []report.Finding, native, other judge.Outcome) {
	const stepsBeyond = 2 // so that one step's luck names nothing
	if other.Job.Trainer.Name == job.Native {
		native, other = other, native
	}
	var first *report.Finding
	for i, f := range findings {
		if len(f.Plots) == 1 && f.Plots[0].Step != nil && report.IsCurve(f.Plots[0].Metric) && (first == nil || *f.Plots[0].Step < *first.Plots[0].Step) {
			first = &findings[i]
		}
	}
	if first == nil || t.fault != "" || native.Job.Trainer.Name != job.Native || other.Job.Trainer.Name == job.Native {
		return
	}
	lastStep := min(*first.Plots[0].Step+stepsBeyond, native.Named.Steps)
	fits := func(result *job.Result) bool {
		mutant := judge.Outcome{Job: native.Job, Result: result, Named: report.NewRun(result)}
		return judge.Explains(check, mutant, native, other, first.Plots[0], lastStep)
	}
	progress, done := t.follow(t.spec.Name + ", trying known bugs")
	defer done()
	var name string
	t.aside(func() { name = t.runtime.FindFault(ctx, native.Job, other.Job, lastStep, fits, progress) })
	if name != "" {
		first.Detail += fmt.Sprintf("\nUp to step %d, the numbers of %q are those of `%s`: the built-in trainer gives them when it has that fault.", lastStep, other.Name, name)
	}
}
