package train

import (
	"context"
	"errors"
	"io/fs"

	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/fault"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// Inputs are what a job names, read and checked. They need no device.
type Inputs struct {
	Tokenizer *tokenizer.Tokenizer // nil if the model has none
	Model     *model.Model
	Plan      *data.Plan

	seams *fault.Seams
}

// ReadInputs loads a job's tokenizer, model and data. The model must be closed.
func ReadInputs(ctx context.Context, j *job.Job, progress func(job.Event)) (Inputs, error) {
	return readInputs(ctx, j, "", progress)
}

func readInputs(ctx context.Context, j *job.Job, faultName string, progress func(job.Event)) (in Inputs, err error) {
	if j.Model == nil {
		return in, errors.New("the run has no model")
	}
	tokenizerSize := 0
	in.Tokenizer, err = tokenizer.ForModel(ctx, j.Model, progress)
	if err == nil {
		tokenizerSize = in.Tokenizer.VocabSize()
	} else if j.Model.Tokenizer != "" || !errors.Is(err, fs.ErrNotExist) {
		return in, err
	}
	if in.seams, err = fault.Inject(faultName, j, in.Tokenizer); err != nil {
		return in, err
	}
	if in.Model, err = model.Open(ctx, j, tokenizerSize, progress); err != nil {
		return in, err
	}
	if in.Plan, err = data.Prepare(ctx, j, in.Tokenizer, in.Model.Vocabulary, progress, in.seams.Relabel); err != nil {
		in.Model.Close()
	}
	return in, err
}
