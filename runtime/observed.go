package runtime

import (
	"context"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/job"
)

// Inspect is decodeBatches, but runs an observed script on the runner's device.
func (r *Runner) Inspect(ctx context.Context, j job.Job, steps int, progress func(job.Event)) ([]job.Batch, error) {
	if !j.Trainer.Observe {
		return decodeBatches(ctx, j, steps, progress)
	}
	var err error
	if j.OutputDir, err = os.MkdirTemp("", "trainspec-inspect"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(j.OutputDir)
	j.Shares = false
	done, err := r.leaseMemory(ctx, &j, progress)
	if err != nil {
		return nil, err
	}
	defer done()
	return external.ObserveBatches(ctx, j, r.device, steps, progress)
}

// locateObserved needs no training, since both recordings hold every step.
func locateObserved(baseline, candidate job.Job, step int) (job.Difference, error) {
	var runs [2]*facts.Run
	for i, j := range []job.Job{baseline, candidate} {
		var err error
		if runs[i], err = readRecording(&j); err != nil {
			return job.Difference{}, err
		}
	}
	return audit.Difference(runs[0], runs[1], step)
}

// readRecording is for an observed job that has run in its OutputDir.
func readRecording(j *job.Job) (*facts.Run, error) {
	processes, err := record.Open(observer.RecordingDir(j.OutputDir))
	if err != nil {
		return nil, err
	}
	return facts.New(processes, j)
}

// CheckRecords says why a job could not read or write its records.
func CheckRecords(j job.Job) error {
	_, err := external.OpenRecords(&j)
	return err
}
