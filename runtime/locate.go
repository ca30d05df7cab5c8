package runtime

import (
	"context"
	"os"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/compare/difference"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// Locate trains two jobs again up to a step, counted from 1, and compares that step's
// samples and gradients. Each job's trainer must be "native" or "transformers".
// Or both are observed, and each has the OutputDir in which it was run.
func (r *Runner) Locate(ctx context.Context, baseline, candidate job.Job, step int, progress func(job.Event)) (job.Difference, error) {
	if baseline.Trainer.Observe && candidate.Trainer.Observe {
		return locateObserved(baseline, candidate, step)
	}
	if progress == nil {
		progress = func(job.Event) {}
	}
	var rows [2][]data.Row
	var files [2]string
	for i, j := range []job.Job{baseline, candidate} {
		var err error
		if j.OutputDir, err = os.MkdirTemp("", "trainspec-locate"); err != nil {
			return job.Difference{}, err
		}
		defer os.RemoveAll(j.OutputDir)
		files[i] = filepath.Join(j.OutputDir, "gradients.safetensors")
		if _, err := aloneIfCrowded(ctx, &j, func() error { return r.writeGradients(ctx, &j, step, files[i], progress) }); err != nil {
			return job.Difference{}, err
		}
		plan, err := readPlan(ctx, j, progress)
		if err != nil {
			return job.Difference{}, err
		}
		rows[i] = plan.Step(step - 1)
	}
	tensors, err := difference.Gradients(files[0], files[1])
	return job.Difference{Batches: difference.Batches(rows[0], rows[1]), Tensors: tensors}, err
}

func (r *Runner) writeGradients(ctx context.Context, j *job.Job, step int, path string, progress func(job.Event)) error {
	if j.Trainer.Name != job.Native {
		done, err := r.leaseMemory(ctx, j, progress)
		if err != nil {
			return err
		}
		defer done()
		return external.Gradients(ctx, j, r.device, step, path, progress)
	}
	_, _, err := r.assign(ctx, train.Task{Job: j, GradientStep: step, GradientFile: path}, progress)
	return err
}
