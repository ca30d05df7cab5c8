package history

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensorboard"
	"github.com/trainspec/trainspec/runtime/job"
)

// logEntry is one of the Trainer's log records.
type logEntry map[string]Number

// entries lists the records after the first `steps` steps and `evals` evaluations, in the order in which they were made.
func (h *History) entries(steps, evals, stepsPerEpoch int) (entries []logEntry) {
	for i, s := range h.Steps[steps:] {
		entries = append(entries, logEntry{"step": Number(steps + i + 1), "loss": s.Loss, "grad_norm": s.GradNorm, "learning_rate": s.LearningRate})
		maps.Copy(entries[i], s.Results)
	}
	for _, e := range h.Evals[evals:] {
		entries = append(entries, logEntry{"step": Number(e.Step), "eval_loss": e.Loss})
	}
	slices.SortStableFunc(entries, func(a, b logEntry) int { return int(a["step"] - b["step"]) })
	for _, entry := range entries {
		entry["epoch"] = entry["step"] / Number(max(1, stepsPerEpoch))
	}
	return entries
}

// closing is the record that ends a run, if it trained.
func (h *History) closing() []logEntry {
	if len(h.Steps) == 0 {
		return nil
	}
	var total Number
	for _, s := range h.Steps {
		total += s.Loss
	}
	return []logEntry{{"step": Number(len(h.Steps)), "train_loss": total / Number(len(h.Steps))}}
}

// EventLog writes a history to TensorBoard as it grows.
type EventLog struct {
	*tensorboard.Writer
	stepsPerEpoch int
	steps, evals  int // written so far
}

// OpenLog starts the event file in a run's directory.
func OpenLog(dir string, stepsPerEpoch int) (*EventLog, error) {
	writer, err := tensorboard.Create(filepath.Join(dir, "runs", "trainspec"))
	return &EventLog{Writer: writer, stepsPerEpoch: stepsPerEpoch}, err
}

// CatchUp writes what is new.
func (l *EventLog) CatchUp(h *History) error {
	entries := h.entries(l.steps, l.evals, l.stepsPerEpoch)
	l.steps, l.evals = len(h.Steps), len(h.Evals)
	return l.write(entries)
}

// Finish also writes the closing record.
func (l *EventLog) Finish(h *History) error { return errors.Join(l.CatchUp(h), l.write(h.closing())) }

// write uses the Trainer's tags: eval_x is eval/x, and any other key k is train/k.
func (l *EventLog) write(entries []logEntry) error {
	for _, entry := range entries {
		for _, key := range slices.Sorted(maps.Keys(entry)) {
			if key == "step" {
				continue
			}
			tag := strings.Replace("train/"+key, "train/eval_", "eval/", 1)
			if err := l.Scalar(tag, int(entry["step"]), float64(entry[key])); err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteTrainerState writes the fields of the Trainer's trainer_state.json that apply to us. The run's own has the closing record.
func (h *History) WriteTrainerState(dir string, j *job.Job, plan *data.Plan) error {
	stepsPerEpoch, total := max(1, plan.StepsPerEpoch()), plan.TotalSteps()
	entries := h.entries(0, 0, stepsPerEpoch)
	if dir == j.OutputDir {
		entries = append(entries, h.closing()...)
	}
	return WriteJSON(filepath.Join(dir, "trainer_state.json"), map[string]any{
		"global_step": len(h.Steps), "epoch": float64(len(h.Steps)) / float64(stepsPerEpoch),
		"max_steps": total, "num_train_epochs": (total + stepsPerEpoch - 1) / stepsPerEpoch,
		"logging_steps": 1, "eval_steps": j.EvalSteps, "save_steps": j.SaveSteps,
		"train_batch_size": j.MicroBatchSize, "log_history": entries,
	})
}

// WriteJSON writes a file that people can read.
func WriteJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}
