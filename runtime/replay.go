package runtime

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/replay"
	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// replay has the built-in trainer repeat the step that a watched script left, and adds the verdict to its audit.
func (r *Runner) replay(ctx context.Context, j *job.Job, found *job.Audit, progress func(job.Event)) error {
	dir := observer.ReplayDir(j.OutputDir)
	if _, err := os.Stat(dir); err != nil {
		return nil //nolint:nilerr // the audit says why there is no step
	}
	watched, err := readRecording(j)
	if err != nil {
		return err
	}
	step, pid := watched.StepToReplay()
	if step == nil {
		return nil
	}
	task := &replay.Task{Dir: filepath.Join(dir, strconv.Itoa(pid)), Step: step}
	_, result, err := r.assign(ctx, train.Task{Job: &job.Job{}, Replay: task}, progress)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		watched.AddFailedReplay(found, err.Error(), task.Dir)
	default:
		restoreLayers(result.Audit.Replay)
		watched.AddReplay(found, result.Audit.Replay)
	}
	return nil
}

// restoreLayers is needed since the worker answers in gob, which turns a pointer to 0 into nil.
func restoreLayers(c *job.TensorComparison) {
	for ; c != nil; c = c.InFP32 {
		for i, d := range c.Tensors {
			c.Tensors[i].Layer = noise.LayerOf(d.Name)
		}
	}
}
