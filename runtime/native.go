package runtime

import (
	"context"
	"errors"

	"github.com/trainspec/trainspec/runtime/internal/host/memory"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/internal/native/worker"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// What a worker takes beside its job's arrays: the compiler's memory, and on a card CUDA's.
	workerBytes, cardWorkerBytes = 512 << 20, 3 << 29
	// smallJobBytes is as much as a worker may keep of a card, within cardWorkerBytes.
	smallJobBytes = 256 << 20
)

// assign gives a worker a task. One without a job only opens the device.
func (r *Runner) assign(ctx context.Context, task train.Task, progress func(job.Event)) (job.Device, *job.Result, error) {
	size := memory.All
	if task.Job != nil && task.Job.Shares {
		size = r.workerSize()
	}
	return r.assignWithin(ctx, size, task, progress)
}

// assignWithin starts with a lease of size, and learns what the job needs from its rehearsal.
func (r *Runner) assignWithin(ctx context.Context, size memory.Size, task train.Task, progress func(job.Event)) (job.Device, *job.Result, error) {
	lease, err := r.ledger.Take(ctx, size)
	if err != nil {
		return job.Device{}, nil, err
	}
	w, err := r.workers.Take()
	if err != nil {
		lease.Release()
		return job.Device{}, nil, err
	}
	r.shedWorkers()

	var admit func(train.Footprint) bool
	small := task.Job == nil
	if size == r.workerSize() {
		admit = func(f train.Footprint) bool {
			size, small = r.sizeOf(f), !f.Linked && f.Bytes <= smallJobBytes
			defer r.shedWorkers()
			return lease.Resize(size)
		}
	}
	device, result, err := w.Do(ctx, task, admit, progress)
	// XLA never gives a card's memory back.
	if w.Swollen = w.Swollen || r.onCard && !small; w.Swollen && size != memory.All {
		w.Stop()
	}
	r.workers.Put(w)
	lease.Release()
	if errors.Is(err, worker.ErrNotAdmitted) {
		return r.assignWithin(ctx, size, task, progress)
	}
	return device, result, err
}

func (r *Runner) workerSize() memory.Size {
	if r.onCard {
		return memory.Size{Host: cardWorkerBytes, Card: cardWorkerBytes}
	}
	return memory.Size{Host: workerBytes}
}

// sizeOf doubles what was rehearsed, for the allocator's slack, for copies on the host and for the second model of a probe.
func (r *Runner) sizeOf(f train.Footprint) memory.Size {
	arrays := memory.Size{Host: 2 * f.Bytes * int64(f.Devices)}
	switch {
	case f.Linked:
		return memory.All
	case r.onCard:
		arrays = memory.Size{Host: f.Bytes, Card: 2 * f.Bytes}
	}
	return r.workerSize().Plus(arrays)
}
