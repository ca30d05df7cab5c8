// Package interp carries out a plan: it turns each case's runs into jobs, has a runtime train them,
// judges the results and reports the verdicts.
package interp

import (
	"context"
	"time"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Runtime trains jobs, one at a time. Its methods return as soon as the context ends.
type Runtime interface {
	Device(ctx context.Context, progress func(job.Event)) (job.Device, error)
	Run(ctx context.Context, j job.Job, progress func(job.Event)) (*job.Result, error)
}

// Options say which cases to run, and where their output goes.
type Options struct {
	Selection Selection
	// OutDir is the root of the runs' directories. It is made when the first run needs it.
	OutDir   string
	FailFast bool
	// Console shows progress and each verdict as it falls. It is required.
	Console *Console
	// Rerun gives the command that runs one case again. It may be nil.
	Rerun func(*spec.Case) string
}

// Run carries out the selected cases of a plan, unless the plan has errors.
// When ctx ends it returns at once, with the cases that it did not reach as skipped.
func Run(ctx context.Context, plan *spec.Plan, runtime Runtime, options Options) *Report {
	start := time.Now()
	r := &Report{FormatVersion: report.FormatVersion, Shard: options.Selection.Shard, Cases: []*report.Case{}, Sources: map[string]string{}}
	for name, text := range plan.Sources {
		r.Sources[name] = string(text)
	}
	var cases []*spec.Case
	cases, r.Diagnostics = options.Selection.Of(plan)

	index := make(map[*spec.Case]int, len(plan.Cases))
	for i, c := range plan.Cases {
		index[c] = i
	}
	trainer := newTrainer(runtime, plan, options)
	defer trainer.close()
	failed := false
	for _, c := range cases {
		verdict := newVerdict(c, index[c], options.Rerun)
		r.Cases = append(r.Cases, verdict)
		switch {
		case ctx.Err() != nil:
			verdict.SkipReason = "interrupted"
		case failed && options.FailFast:
			verdict.SkipReason = "an earlier case failed"
		default:
			if !c.Skipped {
				runCase(ctx, c, trainer, verdict)
			}
			options.Console.Verdict(verdict)
			failed = failed || verdict.Status > report.Pass
		}
	}
	r.Device, r.Interrupted, r.Seconds = trainer.device, ctx.Err() != nil, time.Since(start).Seconds()
	return r
}

func newVerdict(c *spec.Case, index int, rerun func(*spec.Case) string) *report.Case {
	verdict := &report.Case{
		Suite: c.Suite, Name: c.Name, Status: report.Skip, SkipReason: c.SkipReason,
		Diagnostics: []report.Finding{}, Runs: map[string]*report.Run{},
		Test: c.Test, Axes: c.Axes, Description: c.Description, Tags: c.Tags, Location: c.Location, Index: index,
	}
	if rerun != nil {
		verdict.Rerun = rerun(c)
	}
	return verdict
}
