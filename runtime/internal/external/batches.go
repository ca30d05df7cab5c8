package external

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/job"
)

// maxRunTokens keeps the batches file to about a gigabyte.
const maxRunTokens = 1 << 26

// batch is a line of the batches file: the rows of one step.
type batch struct {
	Rows []tokenRow `json:"rows"`
}

// tokenRow is one sample, or a pack of them, without padding. Its labels are not shifted.
type tokenRow struct {
	InputIDs    []int32 `json:"input_ids"`
	Labels      []int32 `json:"labels"`
	PositionIDs []int   `json:"position_ids"`
	// Samples has the line, from 0, of each of its samples in the dataset's file.
	Samples []int `json:"samples"`
}

func newBatch(rows []data.Row) batch {
	b := batch{Rows: make([]tokenRow, len(rows))}
	for i, samples := range rows {
		row := &b.Rows[i]
		for _, sample := range samples {
			row.InputIDs, row.Labels = append(row.InputIDs, sample.IDs...), append(row.Labels, sample.Labels...)
			row.Samples = append(row.Samples, sample.Index)
			row.PositionIDs = append(row.PositionIDs, lists.Range(0, len(sample.IDs))...)
		}
	}
	return b
}

func (r *run) writeBatches(ctx context.Context) (string, error) {
	if r.job.Dataset == nil && r.job.Trainer.Name == job.Command {
		return "", errors.New("the run has no dataset")
	}
	in, err := r.load(ctx)
	if err != nil {
		return "", err
	}
	return r.writeSteps(ctx, "batches.jsonl", func(encoder *json.Encoder, step int) error {
		return encoder.Encode(newBatch(in.Plan.Step(step)))
	})
}

// writeSteps makes a JSON Lines file from each of the plan's steps in turn.
func (r *run) writeSteps(ctx context.Context, name string, write func(encoder *json.Encoder, step int) error) (string, error) {
	plan := r.inputs.Plan
	epochs := float64(plan.TotalSteps()) / float64(max(1, plan.StepsPerEpoch()))
	if epochs*float64(plan.Summary.Tokens) > maxRunTokens {
		return "", fmt.Errorf("the run's steps hold over %d tokens, too many to write out for a trainer; lower max_steps", maxRunTokens)
	}
	return r.writeInput(name, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		for step := range plan.TotalSteps() {
			if err := cmp.Or(context.Cause(ctx), write(encoder, step)); err != nil {
				return err
			}
		}
		return nil
	})
}

// CheckTakesOurBatches says why a job's trainer trains on other batches than the built-in one would.
func CheckTakesOurBatches(j *job.Job) error {
	texts := slices.Concat(j.Trainer.Command, slices.Collect(maps.Values(j.Trainer.Env)))
	switch {
	case j.Trainer.Name == job.Command && !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "\x00"+batchesFile+"\x00") }):
		return errors.New("this trainer makes its own batches, since it does not read job.batches_file; observe = true shows those of a PyTorch script")
	case j.Trainer.Name == job.Axolotl && j.SamplePacking:
		return errors.New("axolotl makes its own packs; to see them, run it as a trainer of your own with observe = true")
	case j.TokenizeInPython:
		return errors.New("with tokenize_in_python the trainer makes its own tokens; without it, inspect shows trainspec's")
	}
	return nil
}
