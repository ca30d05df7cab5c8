// Package interp carries out a plan: it turns each case's runs into jobs, has a runtime train them,
// judges the results and reports the verdicts.
package interp

import (
	"context"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Runtime trains jobs. Its methods return as soon as the context ends. Only jobs that have Shares are given to it at the same time.
type Runtime interface {
	Device(ctx context.Context, progress func(job.Event)) (job.Device, error)
	Run(ctx context.Context, j job.Job, progress func(job.Event)) (*job.Result, error)
	// CompareTensors serves an equivalent block with tensors.
	CompareTensors(ctx context.Context, baseline, candidate job.Finished, progress func(job.Event)) (*job.TensorComparison, error)
	// FindFault names the known bug under which a native job's result fits, or returns "".
	FindFault(ctx context.Context, native, other job.Job, lastStep int, fits func(*job.Result) bool, progress func(job.Event)) string
}

// Options say which cases to run, and where their output goes.
type Options struct {
	Selection Selection
	// OutDir is the root of the runs' directories. It is made when the first run needs it.
	OutDir   string
	FailFast bool
	// Jobs is the most cases that run at once, and 1 unless it is set. Verdicts and their order do not depend on it.
	Jobs int
	// Update records snapshots in place of comparing with them, and Version is written into them.
	Update  bool
	Version string
	// Console shows progress and each verdict as it falls. It is required.
	Console *Console
	// Rerun gives the command that runs one case again. It may be nil.
	Rerun func(*spec.Case) string
	// Locate says where two jobs part at a step, counted from 1. It may be nil.
	Locate func(ctx context.Context, baseline, candidate job.Job, step int, progress func(job.Event)) (job.Difference, error)
}

// Run carries out the selected cases of a plan, unless the plan has errors.
// When ctx ends it returns at once, with the cases that it did not reach as skipped.
func Run(ctx context.Context, plan *spec.Plan, runtime Runtime, options Options) *Report {
	in := newInvocation(plan, runtime, options)
	defer in.close()
	return in.runAll(ctx, (*trial).followSpec)
}
