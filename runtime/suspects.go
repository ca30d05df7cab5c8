package runtime

import (
	"context"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// FindFault trains a native job up to a step under each fault that applies, to explain another trainer's numbers.
// It returns the first fault whose result fits, or "". A fault under which the job cannot be trained explains nothing.
func (r *Runner) FindFault(ctx context.Context, native, other job.Job, lastStep int, fits func(*job.Result) bool, progress func(job.Event)) string {
	j := withoutOutputs(splitLike(native, other))
	for _, name := range fault.Suspects(&j) {
		var err error
		if j.OutputDir, err = os.MkdirTemp("", "trainspec-fault"); err != nil {
			return ""
		}
		result, err := r.run(ctx, train.Task{Job: &j, Fault: name, LastStep: lastStep}, progress)
		_ = os.RemoveAll(j.OutputDir) // it is a temporary one
		if err == nil && result.Mutated && fits(result) {
			return name
		}
	}
	return ""
}

// faultBehindTensors is FindFault for sketches. It returns "" unless just one side is native.
func (r *Runner) faultBehindTensors(ctx context.Context, sides [2]*side, floors noise.Floors, step int, progress func(job.Event)) string {
	native, other := *sides[0], *sides[1]
	if other.isNative() {
		native, other = other, native
	}
	if !native.isNative() || other.isNative() {
		return ""
	}
	native.Job = splitLike(native.Job, other.Job)
	for _, native.Fault = range fault.Suspects(&native.Job) {
		if mutant, _, err := r.sketch(ctx, &native, sketch.Request{Step: step}, progress); err == nil && floors.Reproduces(mutant, other.sketches) {
			return native.Fault
		}
	}
	return ""
}

// splitLike gives a job the other's micro-batch size, if both take as many rows in a step.
// Some faults give other numbers when a step is split otherwise.
func splitLike(native, other job.Job) job.Job {
	atOnce := other.MicroBatchSize * native.Layout().Data
	if other.RowsPerStep() == native.RowsPerStep() && atOnce > 0 && native.RowsPerStep()%atOnce == 0 {
		native.MicroBatchSize, native.GradientAccumulationSteps = other.MicroBatchSize, native.RowsPerStep()/atOnce
	}
	return native
}
