// Package train is the built-in trainer: it takes a job's data through its model on a
// device, and keeps its logs, checkpoints and exports.
package train

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/optim"
	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// Inputs are what a job names, read and checked. They need no device.
type Inputs struct {
	Tokenizer *tokenizer.Tokenizer // nil if the model has none
	Model     *model.Model
	Plan      *data.Plan
}

// ReadInputs loads a job's tokenizer, model and data. The model must be closed.
func ReadInputs(ctx context.Context, j *job.Job, progress func(job.Event)) (in Inputs, err error) {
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
	if in.Model, err = model.Open(ctx, j, tokenizerSize, progress); err != nil {
		return in, err
	}
	if in.Plan, err = data.Prepare(ctx, j, in.Tokenizer, in.Model.Vocabulary, progress, nil); err != nil {
		in.Model.Close()
	}
	return in, err
}

// trainer is one job under way.
type trainer struct {
	*engine
	history
	job       *job.Job
	plan      *data.Plan
	tokenizer *tokenizer.Tokenizer
	progress  func(job.Event)
	result    job.Result

	frozenChecksum string // once it has been worked out
}

// Run carries out a job.
func Run(ctx context.Context, d *device.Device, j *job.Job, progress func(job.Event)) (*job.Result, error) {
	progress(job.Event{Phase: job.Loading})
	in, err := ReadInputs(ctx, j, progress)
	if err != nil {
		return nil, err
	}
	defer in.Model.Close()
	t, err := newTrainer(d, j, in, progress, 0)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if err := t.run(); err != nil {
		return nil, err
	}
	return &t.result, nil
}

// newTrainer puts the job's initial state on at most maxDevices devices, or on any number for 0. It must be closed.
func newTrainer(d *device.Device, j *job.Job, in Inputs, progress func(job.Event), maxDevices int) (*trainer, error) {
	precision, err := resolvePrecision(j.Precision, d)
	if err != nil {
		return nil, err
	}
	trains := in.Plan.TotalSteps() > 0
	e := &engine{geometry: planGeometry(j, in.Model, in.Plan, d.Kind), precision: model.StorageType(precision), keeps: trains && !j.GradientCheckpointing}
	t := &trainer{engine: e, job: j, plan: in.Plan, tokenizer: in.Tokenizer, progress: progress}
	t.result = job.Result{OutputDir: j.OutputDir, Precision: precision, Data: in.Plan.Summary, Checkpoints: map[int]string{}}
	if precision == "fp16" {
		t.Scaler = optim.NewLossScaler()
	}
	var notes []string
	e.kernels, notes = chooseKernels(j, in.Model, d, precision)
	t.result.Notes = slices.Concat(in.Model.Notes, in.Plan.Notes, notes)

	session, err := d.NewSession(device.Options{Ranks: j.Layout().Ranks(), Quick: e.quick, MaxDevices: maxDevices})
	if err != nil {
		return nil, err
	}
	if session.Devices < session.Ranks {
		t.note("%d ranks ran folded onto %d × %s, so not every exchange crossed between devices", session.Ranks, session.Devices, d.Name)
	}
	if e.store, err = declareStore(session, in.Model, j, trains); err == nil {
		err = t.start()
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return t, nil
}

// start loads the state while the programs compile.
func (t *trainer) start() error {
	err := t.Rehearse(func() {
		t.clear(true)
		if t.plan.TotalSteps() > 0 {
			t.step(t.plan.Step(0))
		}
		t.evaluate(t.plan.Eval[:min(len(t.plan.Eval), t.rows*t.dataRanks)], func(int) {})
	})
	if err != nil {
		return err
	}
	t.load()
	if t.job.ResumeFrom != "" && t.Err() == nil {
		if err := t.resume(t.job.ResumeFrom); err != nil {
			return fmt.Errorf("resume_from: %w", err)
		}
	}
	t.progress(job.Event{Phase: job.Compiling})
	return t.Err()
}

func (t *trainer) note(format string, args ...any) {
	t.result.Notes = append(t.result.Notes, fmt.Sprintf(format, args...))
}
