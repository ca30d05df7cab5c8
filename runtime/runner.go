// Package runtime carries out training jobs. It knows nothing of HCL.
//
// Native jobs run in a worker process, which is the importing executable started again:
// this package's init takes that process over before main runs.
package runtime

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/host/memory"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/internal/native/worker"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() { worker.ServeIfWorker() }

// Runner carries out jobs, and is safe for concurrent use. Those that have Shares run side by side, as far as
// memory allows, and any other runs alone. It starts workers when they are needed, and again after a crash.
type Runner struct {
	device  string
	onCard  bool
	ledger  *memory.Ledger
	workers worker.Pool
}

// NewRunner returns a runner for "auto", "cpu" or "cuda", which must be closed.
func NewRunner(device string) *Runner {
	r := &Runner{device: device, onCard: external.UsesGPU(device), workers: worker.Pool{Kind: device}}
	r.ledger = memory.NewLedger(r.freeMemory)
	return r
}

// Device says where native jobs run. It installs that device's plugin if need be. progress may be nil.
func (r *Runner) Device(ctx context.Context, progress func(job.Event)) (job.Device, error) {
	device, _, err := r.assign(ctx, train.Task{}, progress)
	return device, err
}

// Run carries out a job, and stops it at once when ctx ends. progress may be nil.
func (r *Runner) Run(ctx context.Context, j job.Job, progress func(job.Event)) (*job.Result, error) {
	return r.run(ctx, train.Task{Job: &j}, progress)
}

func (r *Runner) run(ctx context.Context, task train.Task, progress func(job.Event)) (*job.Result, error) {
	if progress == nil {
		progress = func(job.Event) {}
	}
	if task.Job.Trainer.Observe {
		defer os.RemoveAll(observer.ReplayDir(task.Job.OutputDir)) // it holds a copy of the model
	}
	var result *job.Result
	retried, err := aloneIfCrowded(ctx, task.Job, func() (err error) {
		result, err = r.train(ctx, task, progress)
		return err
	})
	if err != nil {
		return nil, err
	}
	if retried {
		result.Notes = append(result.Notes, "it lacked memory beside other jobs, and was trained again alone")
	}
	result.MissingFiles, err = missingFiles(task.Job)
	return result, err
}

func (r *Runner) train(ctx context.Context, task train.Task, progress func(job.Event)) (*job.Result, error) {
	if task.Job.Trainer.Name == job.Native {
		_, result, err := r.assign(ctx, task, progress)
		return result, err
	}
	done, err := r.leaseMemory(ctx, task.Job, progress)
	if err != nil {
		return nil, err
	}
	done = sync.OnceFunc(done)
	defer done()
	if !task.Job.Trainer.Observe {
		return external.Run(ctx, task.Job, r.device, progress)
	}
	request := observer.Request{Fault: task.Fault, ReplayFamilies: model.Families(), ReplaysLayers: true}
	return external.Observe(ctx, task.Job, r.device, request, r.replays(ctx, task.Job, done, progress), progress)
}

func missingFiles(j *job.Job) (missing []string, err error) {
	for _, pattern := range j.ExpectFiles {
		matches, err := fs.Glob(os.DirFS(j.OutputDir), path.Clean(pattern))
		if err != nil {
			return nil, fmt.Errorf("expect_files: %q: %w", pattern, err)
		}
		if !slices.ContainsFunc(matches, func(match string) bool { return j.Trainer.Name == job.Native || !external.IsOurs(match) }) {
			missing = append(missing, pattern)
		}
	}
	return missing, nil
}

// Close waits for the jobs under way and ends the workers, which frees their device. The runner can be used again.
func (r *Runner) Close() {
	lease, _ := r.ledger.Take(context.Background(), memory.All) // only a context can make it fail
	defer lease.Release()
	r.shedWorkers()
	external.StopPythons()
}
