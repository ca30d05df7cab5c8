package runtime

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/host/memory"
	"github.com/trainspec/trainspec/runtime/internal/native/worker"
	"github.com/trainspec/trainspec/runtime/job"
)

// freeMemory is what jobs can share.
func (r *Runner) freeMemory() memory.Size {
	r.workers.Retain(func(w *worker.Process) bool { return !w.Swollen })
	return memory.Free(r.onCard)
}

// shedWorkers keeps as many idle workers as fit in what no job has leased.
func (r *Runner) shedWorkers() {
	spare := r.ledger.Spare()
	r.workers.Retain(func(*worker.Process) bool {
		spare = spare.Minus(r.workerSize())
		return spare.Holds(memory.Size{})
	})
}

// leaseMemory waits until an external trainer may start, and holds its share of memory until done is called.
func (r *Runner) leaseMemory(ctx context.Context, j *job.Job, progress func(job.Event)) (done func(), err error) {
	size := memory.All
	if j.Shares {
		size = external.Footprint(ctx, *j, r.onCard, progress)
	}
	lease, err := r.ledger.Take(ctx, size)
	if err != nil {
		return nil, err
	}
	if r.onCard || j.Shares {
		r.shedWorkers()
	} else {
		// One worker on a CPU takes too little to matter, and the next job will want it.
		kept := 0
		r.workers.Retain(func(*worker.Process) bool { kept++; return kept == 1 })
	}
	return lease.Release, nil
}

// lackOfMemory matches the words of our own check, XLA, CUDA's libraries, PyTorch and Python.
var lackOfMemory = regexp.MustCompile(`(?i)too large for memory|(?:ran |cuda |error: |cuda_error_|: )out.of.memory|RESOURCE_EXHAUSTED|ALLOC_FAILED|allocate memory|MemoryError`)

// aloneIfCrowded tries a job again by itself if it lacked memory beside others, and reports whether it did.
func aloneIfCrowded(ctx context.Context, j *job.Job, attempt func() error) (retried bool, err error) {
	if !j.Shares {
		return false, attempt()
	}
	kills := memory.Kills()
	earlier, _ := os.ReadDir(j.OutputDir) // the job reports a directory that it cannot use
	if err = attempt(); err == nil || ctx.Err() != nil || memory.Kills() == kills && !lackOfMemory.MatchString(err.Error()) {
		return false, err
	}
	entries, _ := os.ReadDir(j.OutputDir)
	for _, entry := range entries {
		if slices.ContainsFunc(earlier, func(old os.DirEntry) bool { return old.Name() == entry.Name() }) {
			continue
		}
		if removeErr := os.RemoveAll(filepath.Join(j.OutputDir, entry.Name())); removeErr != nil {
			return false, errors.Join(err, removeErr)
		}
	}
	j.Shares = false
	return true, attempt()
}
