package train

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensorboard"
	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// An epoch has five steps, so step 7 is inside the second.
const twoEpochs = `{"max_steps": 12, "lr_scheduler": "cosine", "warmup_steps": 2, "val_set_size": 0.15, "eval_steps": 3, "save_steps": 7}`

func resumeFrom(path string) string { return fmt.Sprintf(`{"resume_from": %q}`, path) }

func TestResumedEqualsUninterrupted(t *testing.T) {
	exactly := 0.0
	if testDevice(t).Kind == device.CUDA { // a GPU adds in no fixed order
		exactly = 1e-4
	}
	for _, setting := range []string{
		`{}`, `{"precision": "fp16"}`, `{"optimizer": "sm3", "weights_precision": "bf16"}`,
		`{"optimizer": "adamw_8bit", "model": {"hidden_size": 64}}`,
		`{"lora": {"r": 4, "alpha": 8, "dropout": 0.1, "quantize": "nf4"}}`,
	} {
		t.Run(setting, func(t *testing.T) {
			want := train(t, twoEpochs, setting)
			got := train(t, twoEpochs, setting, resumeFrom(want.Checkpoints[7]))
			wantSameCurves(t, got, want, exactly)
			wantClose(t, "learning_rate", got.LearningRate, want.LearningRate, 0)
			if steps := slices.Sorted(maps.Keys(got.Checkpoints)); !slices.Equal(steps, []int{12}) {
				t.Errorf("the resumed run saved steps %v", steps)
			}
		})
	}
}

func TestResumingUnderAnotherLayout(t *testing.T) {
	want := train(t, twoEpochs, `{"micro_batch_size": 2, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`)
	for _, other := range []string{`{}`, `{"parallel": {"data": 1, "sequence": 3, "ring": "batch_ring", "zero_stage": 3}}`} {
		wantSameCurves(t, train(t, twoEpochs, other, resumeFrom(want.Checkpoints[7])), want, 1e-5)
	}
}

func TestEvaluatingTheLatestCheckpoint(t *testing.T) {
	want := train(t, twoEpochs, `{"eval_steps": 0}`)
	got := train(t, twoEpochs, `{"max_steps": 0}`, resumeFrom(want.OutputDir))
	wantClose(t, "eval_loss", got.EvalLoss, want.EvalLoss, 1e-6)
}

func TestCheckpointsThatDoNotFitAreRefused(t *testing.T) {
	saved := train(t, twoEpochs, withLoRA).Checkpoints[7]
	for part, setting := range map[string]string{
		"other frozen weights":       `{"seed": 1}`,
		`optimizer "adamw", not`:     `{"optimizer": "sgd"}`,
		"past this run's 3 steps":    `{"max_steps": 3}`,
		"but the model needs":        `{"lora": {"r": 2}}`,
		"this run does not train":    `{"lora": {"target_modules": ["q_proj"]}}`,
		"not a trainspec checkpoint": resumeFrom(t.TempDir()),
	} {
		wantError(t, part, twoEpochs, withLoRA, resumeFrom(saved), setting)
	}
	for part, manifest := range map[string]string{"format version 2": `{"format_version": 2, "steps": 1}`, "is damaged": `{"format_`} {
		if err := os.WriteFile(filepath.Join(saved, "checkpoint.json"), []byte(manifest), 0o666); err != nil {
			t.Fatal(err)
		}
		wantError(t, part, twoEpochs, withLoRA, resumeFrom(saved))
	}
}

func TestWhenCheckpointsAreSaved(t *testing.T) {
	for _, c := range []struct {
		j            job.Job
		total, epoch int
		want         []int
	}{
		{job.Job{}, 5, 5, nil},
		{job.Job{SaveSteps: 2}, 5, 5, []int{2, 4, 5}},
		{job.Job{SavesPerEpoch: 1}, 10, 4, []int{4, 8, 10}},
		{job.Job{SavesPerEpoch: 2}, 10, 5, []int{3, 5, 8, 10}},
		{job.Job{SavesPerEpoch: 2}, 8, 100, []int{4, 8}},
	} {
		var got []int
		for step := 1; step <= c.total; step++ {
			if checkpoint.IsDue(&c.j, step, c.total, c.epoch) {
				got = append(got, step)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("saved %v, want %v", got, c.want)
		}
	}
}

func TestLogsHoldTheResults(t *testing.T) {
	result := train(t, twoEpochs, `{"eval_on_start": true}`)
	files, _ := filepath.Glob(filepath.Join(result.OutputDir, "runs", "*", "events.out.tfevents.*"))
	text, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	scalars, _, err := tensorboard.Read(strings.NewReader(string(text)))
	if err != nil {
		t.Fatal(err)
	}
	events, state := map[string][]float64{}, map[string][]float64{}
	for _, s := range scalars {
		events[s.Tag] = append(events[s.Tag], s.Value)
	}
	type trainerState struct {
		Log []map[string]float64 `json:"log_history"`
	}
	for _, entry := range readFixture[trainerState](t, result.OutputDir, "trainer_state.json").Log {
		for key, value := range entry {
			state[key] = append(state[key], value)
		}
	}
	var total float64
	for _, loss := range result.Loss {
		total += loss
	}
	for tag, want := range map[string][]float64{
		"train/loss": result.Loss, "train/grad_norm": result.GradNorm, "train/learning_rate": result.LearningRate,
		"eval/loss": result.EvalLoss, "train/train_loss": {total / 12},
	} {
		wantClose(t, tag, events[tag], want, 1e-7)
		wantClose(t, tag, state[strings.NewReplacer("train/", "", "eval/", "eval_").Replace(tag)], want, 0)
	}
	if want := []int{0, 3, 6, 9, 12}; !slices.Equal(result.EvalSteps, want) {
		t.Errorf("evaluated after steps %v, want %v", result.EvalSteps, want)
	}
}

const storedRun = `{"save_steps": 2, "precision": "fp16", "lora": {"r": 2, "alpha": 4, "target_modules": ["v_proj"], "modules_to_save": ["model.norm"]},
	"model": {"layers": 1, "hidden_size": 8, "intermediate_size": 8, "heads": 2, "vocab_size": 32}}`

// Users keep checkpoints, so this directory must never be written again.
func TestAVersion1CheckpointResumes(t *testing.T) {
	wantSameCurves(t, train(t, storedRun, resumeFrom("testdata/checkpoint-v1")), train(t, storedRun), 1e-4)
}

func TestSkippedStepsResumeInAnotherPrecision(t *testing.T) {
	tr := startTrainer(t, newJob(t, `{"precision": "fp16", "save_steps": 2}`), 0)
	tr.Scaler.Scale = 1 << 30
	got := train(t, resumeFrom(finish(t, tr).Checkpoints[2]))
	if !slices.Equal(got.SkippedSteps, []int{1, 2}) || len(got.Loss) != 4 || got.WeightsUnmoved {
		t.Errorf("got %+v", got)
	}
}
