package runtime

import (
	"context"

	"github.com/trainspec/trainspec/runtime/internal/train"
	"github.com/trainspec/trainspec/runtime/internal/worker"
	"github.com/trainspec/trainspec/runtime/job"
)

// assign gives the worker a task. One without a job only opens the device.
func (r *Runner) assign(ctx context.Context, task train.Task, progress func(job.Event)) (job.Device, *job.Result, error) {
	r.busy.Lock()
	defer r.busy.Unlock()
	if r.worker == nil || r.worker.Stopped() {
		var err error
		if r.worker, err = worker.Start(r.device); err != nil {
			return job.Device{}, nil, err
		}
	}
	return r.worker.Do(ctx, task, progress)
}
