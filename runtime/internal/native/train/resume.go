package train

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/job"
)

func (t *trainer) manifest() checkpoint.Manifest {
	return checkpoint.Manifest{
		FormatVersion: checkpoint.Version, Optimizer: t.job.Optimizer, FrozenChecksum: t.FrozenChecksum(),
		Seed: t.job.Seed, RowsPerStep: t.job.RowsPerStep(), StepsPerEpoch: t.plan.StepsPerEpoch(), History: t.History,
	}
}

func (t *trainer) savesAt(step int) bool {
	return checkpoint.IsDue(t.job, step, t.plan.TotalSteps(), t.plan.StepsPerEpoch())
}

func (t *trainer) save() error {
	name := checkpoint.Name(len(t.Steps))
	t.progress(job.Event{Phase: job.Saving, Detail: name})
	dir := filepath.Join(t.job.OutputDir, name)
	t.result.Checkpoints[len(t.Steps)] = dir
	return checkpoint.Publish(dir, func(draft string) error {
		return errors.Join(checkpoint.Write(draft, t.manifest(), t.Tensors()), t.WriteTrainerState(draft, t.job, t.plan), t.Err())
	})
}

// resume goes on from a checkpoint, or from the latest one in a run's directory.
func (t *trainer) resume(path string) error {
	dir, err := checkpoint.Find(path)
	if err != nil {
		return err
	}
	saved, err := checkpoint.ReadManifest(dir)
	if err != nil {
		return err
	}
	if err := saved.CheckFits(t.manifest(), t.plan.TotalSteps()); err != nil {
		return fmt.Errorf("%s %w", dir, err)
	}
	if t.plan.TotalSteps() > 0 && !saved.SameOrder(t.manifest()) {
		t.note("the checkpoint had another seed, global batch or number of rows, so this run does not see the data that its own would have")
	}
	if err := checkpoint.Restore(dir, t.State, engine.OptimizerPrefix); err != nil {
		return err
	}
	if t.Scaler == nil {
		saved.Scaler = nil
	}
	saved.Scaler = cmp.Or(saved.Scaler, t.Scaler)
	t.History, t.resumedAt = saved.History, len(saved.Steps)
	return nil
}
