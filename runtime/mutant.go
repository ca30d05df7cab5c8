package runtime

import (
	"context"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// Faults lists the known training bugs that RunMutant can inject.
func Faults() []job.Fault { return fault.List() }

// Applies reports, from a job's settings alone, whether the named fault could touch it.
func Applies(name string, j job.Job) bool { return fault.Applies(name, &j) }

// RunMutant is Run with a fault injected into the built-in trainer, or into an observed script. It is the only way to switch one on.
func (r *Runner) RunMutant(ctx context.Context, j job.Job, name string, progress func(job.Event)) (*job.Result, error) {
	if j.Trainer.Name != job.Native && !fault.Applies(name, &j) {
		return nil, fmt.Errorf("the fault %q cannot be injected into the trainer %q", name, j.Trainer.Name)
	}
	return r.run(ctx, train.Task{Job: &j, Fault: name}, progress)
}
