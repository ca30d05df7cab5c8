package runtime

import (
	"context"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/inputs"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// decodeBatches decodes the batches of a job's first steps, or of all if it has fewer.
// It needs no device and downloads no weights. progress may be nil.
func decodeBatches(ctx context.Context, j job.Job, steps int, progress func(job.Event)) ([]job.Batch, error) {
	if err := external.CheckTakesOurBatches(&j); err != nil {
		return nil, err
	}
	plan, err := readPlan(ctx, j, progress)
	if err != nil {
		return nil, err
	}
	var batches []job.Batch
	for step := range min(steps, plan.TotalSteps()) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		batches = append(batches, plan.Decode(step))
	}
	return batches, nil
}

// readPlan prepares a job's data, for which the model's shape is enough.
func readPlan(ctx context.Context, j job.Job, progress func(job.Event)) (*data.Plan, error) {
	if j.Model != nil {
		shapeOnly := *j.Model
		shapeOnly.RandomInit = true
		j.Model = &shapeOnly
	}
	in, err := inputs.Read(ctx, &j, progress)
	if err != nil {
		return nil, err
	}
	in.Close()
	return in.Plan, nil
}

// CheckModel says why the built-in trainer cannot train the model in a local directory. It reads only its config.
func CheckModel(dir string) error { return model.CheckConfig(context.Background(), dir) }
