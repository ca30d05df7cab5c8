package external

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox"
	"github.com/trainspec/trainspec/runtime/internal/native/inputs"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// inputPath is where a file goes that is made for the trainer.
func (r *run) inputPath(name string) string { return filepath.Join(r.job.OutputDir, "inputs", name) }

// IsOurs reports whether a path within the output directory is trainspec's own, and not the trainer's.
func IsOurs(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return first == "inputs" || first == job.LogName || first == sandbox.StoreName || first == observer.RecordingDir("")
}

// load reads the job's model and data, the first time.
func (r *run) load(ctx context.Context) (*inputs.Inputs, error) {
	if r.inputs != nil {
		return r.inputs, nil
	}
	j := *r.job
	if j.Dataset == nil && j.Trainer.Name == job.Command {
		j.MaxSteps, j.ValSetSize = new(0), 0 // it brings its own data
	}
	in, err := inputs.Read(ctx, &j, r.progress)
	if err != nil {
		return nil, err
	}
	r.inputs = &in
	return r.inputs, nil
}

// writeInput makes a file for the trainer, and returns its path.
func (r *run) writeInput(name string, write func(io.Writer) error) (string, error) {
	path := r.inputPath(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	buffered := bufio.NewWriter(file)
	return path, errors.Join(write(buffered), buffered.Flush(), file.Close())
}

func (r *run) writeJSON(name string, value any) (string, error) {
	return r.writeInput(name, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// writeJob leaves out the trainer's command and environment, which may hold secrets.
func (r *run) writeJob() (string, error) {
	j := *r.job
	j.Trainer = job.Trainer{Name: j.Trainer.Name}
	return r.writeJSON("job.json", j)
}

// writeModel writes the initial weights and the tokenizer, for transformers to load.
func (r *run) writeModel(ctx context.Context) (string, error) {
	in, err := r.load(ctx)
	if err != nil {
		return "", err
	}
	dir := r.inputPath("model")
	if in.Model == nil {
		err = r.copySource(ctx, dir)
	} else if err = in.Model.ExportInitial(dir); in.Model.HasDropout() {
		r.note("PyTorch draws its own dropout masks, so this run matches the built-in trainer's only on average")
	}
	if err != nil || in.Tokenizer == nil {
		return dir, err
	}
	return dir, in.Tokenizer.Save(dir)
}

// copySource hands over a model that the built-in trainer cannot read, as its source has it.
func (r *run) copySource(ctx context.Context, dir string) error {
	j, drawn := r.job, r.job.Model.RandomInit
	switch {
	case j.Model.Source == "" || j.Trainer.Name == job.Axolotl:
		return r.inputs.Unsupported
	case drawn && j.Trainer.Name != job.Transformers:
		return fmt.Errorf("random_init cannot be honoured: %w", r.inputs.Unsupported)
	case j.LoRA != nil && j.Trainer.Name == job.Transformers && (j.LoRA.Adapter != "" || drawn && j.LoRA.Quantize != ""):
		return fmt.Errorf("neither lora.adapter nor lora.quantize of random weights can be honoured: %w", r.inputs.Unsupported)
	}
	r.note("the model is handed over as its source has it, since the built-in trainer cannot read it: %v", r.inputs.Unsupported)
	return model.CopySource(ctx, j.Model, dir, r.progress)
}

// writeAdapter writes the initial LoRA adapter, for peft to load.
func (r *run) writeAdapter(ctx context.Context) (string, error) {
	if r.job.LoRA == nil {
		return "", errors.New("the run has no lora block")
	}
	in, err := r.load(ctx)
	if err != nil {
		return "", err
	}
	if in.Model == nil {
		return "", in.Unsupported
	}
	dir := r.inputPath("adapter")
	return dir, in.Model.ExportAdapter(dir, dir, in.Model.Initial)
}

// writeRows writes the rows that a dataset's split selects, untokenised.
func (r *run) writeRows(ctx context.Context, name string, dataset *job.Dataset) (string, error) {
	if dataset == nil {
		return "", errors.New("the run has no dataset")
	}
	vocabulary := 0
	if dataset.Format == "synthetic" {
		in, err := r.load(ctx)
		if err != nil {
			return "", err
		}
		vocabulary = in.Vocabulary
	}
	return r.writeInput(name, func(w io.Writer) error { return data.WriteRows(ctx, w, r.job, dataset, vocabulary, r.progress) })
}
