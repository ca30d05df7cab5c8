package train

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/tensorboard"
)

// logEntry is one of the Trainer's log records.
type logEntry map[string]number

// entries lists the records after the first `steps` steps and `evals` evaluations, in the order in which they were made.
func (h history) entries(steps, evals, stepsPerEpoch int) (entries []logEntry) {
	for i, s := range h.Steps[steps:] {
		entries = append(entries, logEntry{"step": number(steps + i + 1), "loss": s.Loss, "grad_norm": s.GradNorm, "learning_rate": s.LearningRate})
	}
	for _, e := range h.Evals[evals:] {
		entries = append(entries, logEntry{"step": number(e.Step), "eval_loss": e.Loss})
	}
	slices.SortStableFunc(entries, func(a, b logEntry) int { return int(a["step"] - b["step"]) })
	for _, entry := range entries {
		entry["epoch"] = entry["step"] / number(max(1, stepsPerEpoch))
	}
	return entries
}

// closing is the record that ends a run, if it trained.
func (h history) closing() []logEntry {
	if len(h.Steps) == 0 {
		return nil
	}
	var total number
	for _, s := range h.Steps {
		total += s.Loss
	}
	return []logEntry{{"step": number(len(h.Steps)), "train_loss": total / number(len(h.Steps))}}
}

// eventLog writes a history to TensorBoard as it grows.
type eventLog struct {
	*tensorboard.Writer
	stepsPerEpoch int
	steps, evals  int // written so far
}

func (t *trainer) openLog() (*eventLog, error) {
	writer, err := tensorboard.Create(filepath.Join(t.job.OutputDir, "runs", "trainspec"))
	return &eventLog{Writer: writer, stepsPerEpoch: t.plan.StepsPerEpoch()}, err
}

func (l *eventLog) catchUp(h history) error {
	entries := h.entries(l.steps, l.evals, l.stepsPerEpoch)
	l.steps, l.evals = len(h.Steps), len(h.Evals)
	return l.write(entries)
}

func (l *eventLog) finish(h history) error { return errors.Join(l.catchUp(h), l.write(h.closing())) }

// write uses the Trainer's tags: eval_x is eval/x, and any other key k is train/k.
func (l *eventLog) write(entries []logEntry) error {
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

// writeTrainerState writes the fields of the Trainer's trainer_state.json that apply to us.
func (t *trainer) writeTrainerState(dir string) error {
	stepsPerEpoch, total := max(1, t.plan.StepsPerEpoch()), t.plan.TotalSteps()
	entries := t.entries(0, 0, stepsPerEpoch)
	if dir == t.job.OutputDir {
		entries = append(entries, t.closing()...)
	}
	return writeJSON(filepath.Join(dir, "trainer_state.json"), map[string]any{
		"global_step": len(t.Steps), "epoch": float64(len(t.Steps)) / float64(stepsPerEpoch),
		"max_steps": total, "num_train_epochs": (total + stepsPerEpoch - 1) / stepsPerEpoch,
		"logging_steps": 1, "eval_steps": t.job.EvalSteps, "save_steps": t.job.SaveSteps,
		"train_batch_size": t.job.MicroBatchSize, "log_history": entries,
	})
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}
