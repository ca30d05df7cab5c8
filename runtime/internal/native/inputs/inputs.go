// Package inputs reads what a job names: its tokenizer, its model and its rows.
package inputs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// Inputs are what a job names, read and checked. They need no device.
type Inputs struct {
	Tokenizer *tokenizer.Tokenizer // nil if the model has none
	// Model is nil if the built-in trainer cannot follow its config, and Unsupported then says why. Rows need no more than a vocabulary.
	Model       *model.Model
	Unsupported error
	Vocabulary  int
	Plan        *data.Plan
	Hooks       *fault.Hooks
}

// Read takes a model of any family. The inputs must be closed.
func Read(ctx context.Context, j *job.Job, progress func(job.Event)) (Inputs, error) {
	return read(ctx, j, "", false, progress)
}

// ReadToTrain refuses a model that the built-in trainer cannot train, and injects the named fault, if there is one.
func ReadToTrain(ctx context.Context, j *job.Job, faultName string, progress func(job.Event)) (Inputs, error) {
	return read(ctx, j, faultName, true, progress)
}

func read(ctx context.Context, j *job.Job, faultName string, needsFamily bool, progress func(job.Event)) (in Inputs, err error) {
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
	if in.Hooks, err = fault.Inject(faultName, j, in.Tokenizer); err != nil {
		return in, err
	}
	in.Model, err = model.Open(ctx, j, tokenizerSize, progress)
	if unsupported, ok := errors.AsType[*model.UnsupportedError](err); ok {
		if in.Unsupported, in.Vocabulary = err, cmp.Or(unsupported.Vocabulary, tokenizerSize); in.Vocabulary <= 0 || needsFamily {
			return in, err
		}
	} else if err != nil {
		return in, err
	} else {
		in.Vocabulary = in.Model.Vocabulary
	}
	if in.Plan, err = data.Prepare(ctx, j, in.Tokenizer, in.Vocabulary, progress, in.Hooks.Relabel); err != nil {
		in.Close()
	}
	return in, err
}

// Close closes the model, if there is one.
func (in Inputs) Close() {
	if in.Model != nil {
		in.Model.Close()
	}
}

// Notes tell of fallbacks, and of what the checks of the data found.
func (in Inputs) Notes() []string {
	if in.Model == nil {
		return in.Plan.Notes
	}
	return slices.Concat(in.Model.Notes, in.Plan.Notes)
}
