package train

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// TRAINSPEC_TEST_DEVICE=cuda runs these tests on a GPU.
var openDevice = sync.OnceValues(func() (*device.Device, error) {
	return device.Find(context.Background(), cmp.Or(os.Getenv("TRAINSPEC_TEST_DEVICE"), device.CPU), quiet)
})

func quiet(job.Event) {}

func testDevice(t testing.TB) *device.Device {
	t.Helper()
	d, err := openDevice()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// newJob is a few steps of a tiny Llama on the synthetic task, with settings in JSON laid over that.
func newJob(t testing.TB, settings ...string) *job.Job {
	t.Helper()
	j := &job.Job{OutputDir: t.TempDir()}
	const base = `{
		"trainer": {"name": "native"},
		"model": {"architecture": "llama", "tokenizer": "bytes", "layers": 2, "hidden_size": 32, "intermediate_size": 48, "heads": 4, "kv_heads": 2},
		"dataset": {"format": "synthetic", "num_rows": 22, "long_rows": "drop", "split": "train"},
		"seed": 42, "shuffle": true, "sequence_len": 32, "micro_batch_size": 4, "gradient_accumulation_steps": 1,
		"max_steps": 4, "num_epochs": 1, "optimizer": "adamw", "learning_rate": 3e-3, "lr_scheduler": "constant",
		"adam_beta1": 0.9, "adam_beta2": 0.999, "adam_epsilon": 1e-8, "max_grad_norm": 0.3,
		"precision": "fp32", "weights_precision": "fp32", "attention": "auto"}`
	for _, text := range append([]string{base}, settings...) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(j); err != nil {
			t.Fatal(err)
		}
	}
	return j
}

// startTrainer stops short of the first step.
func startTrainer(t testing.TB, j *job.Job, maxDevices int) *trainer {
	t.Helper()
	return startTask(t, Task{Job: j, options: engine.Options{MaxDevices: maxDevices}})
}

func startTask(t testing.TB, task Task) *trainer {
	t.Helper()
	tr, err := newTrainer(t.Context(), testDevice(t), task, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.close)
	return tr
}

func finish(t testing.TB, tr *trainer) *job.Result {
	t.Helper()
	if err := tr.run(); err != nil {
		t.Fatal(err)
	}
	return &tr.result
}

func train(t testing.TB, settings ...string) *job.Result {
	t.Helper()
	result, err := Run(t.Context(), testDevice(t), Task{Job: newJob(t, settings...)}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantError(t *testing.T, part string, settings ...string) {
	t.Helper()
	_, err := Run(t.Context(), testDevice(t), Task{Job: newJob(t, settings...)}, quiet)
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// wantClose compares element by element, relative to want.
func wantClose(t testing.TB, what string, got, want []float64, rtol float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s has %d values, want %d and some", what, len(got), len(want))
	}
	worst := 0.0
	for i := range want {
		if gap := math.Abs(got[i] - want[i]); !(gap <= rtol*math.Abs(want[i])) {
			t.Fatalf("%s[%d] = %.9g, want %.9g within %g\ngot  %v\nwant %v", what, i, got[i], want[i], rtol, got, want)
		} else if gap > 0 {
			worst = max(worst, gap/math.Abs(want[i]))
		}
	}
	t.Logf("%s: within %.1e", what, worst)
}

// wantSameCurves holds the gradient norm to ten times the loss's tolerance.
func wantSameCurves(t testing.TB, got, want *job.Result, rtol float64) {
	t.Helper()
	wantClose(t, "loss", got.Loss, want.Loss, rtol)
	wantClose(t, "grad_norm", got.GradNorm, want.GradNorm, 10*rtol)
	if len(want.EvalLoss) > 0 {
		wantClose(t, "eval_loss", got.EvalLoss, want.EvalLoss, rtol)
	}
}

func readFixture[T any](t testing.TB, path ...string) (value T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}
