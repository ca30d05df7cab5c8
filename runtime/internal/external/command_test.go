package external

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
)

func placeholder(name string) string { return "\x00" + name + "\x00" }

// scriptJob runs a shell script, and reads the lines of its output that look like "loss=1".
func scriptJob(t *testing.T, script string, args ...string) *job.Job {
	return &job.Job{OutputDir: t.TempDir(), Trainer: job.Trainer{
		Name: job.Command, Dir: t.TempDir(), Command: append([]string{"sh", "-c", script, "sh"}, args...),
		Metrics: []job.MetricSource{{Format: "regex", Pattern: `(?:step=(?P<step>\d+) )?loss=(?P<loss>\S+)(?: aux=(?P<aux>\S+))?`}},
	}}
}

func mustRun(t *testing.T, j *job.Job) *job.Result {
	t.Helper()
	result, err := Run(t.Context(), j, "cpu", nil)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

func TestWhatWasNotLoggedIsUnmeasured(t *testing.T) {
	j := scriptJob(t, `echo step=0 loss=3 aux=7; echo step=1 loss=2 >&2; mkdir "$1/checkpoint-2"`, placeholder(outputDir))
	result := mustRun(t, j)
	if !slices.Equal(result.Loss, []float64{3, 2}) || !slices.Equal(result.Metrics["aux"], []float64{7}) || result.LossSteps != nil {
		t.Errorf("got %+v", result)
	}
	if slices.Contains(result.Unmeasured, "loss") || !slices.Contains(result.Unmeasured, "grad_norm") || !slices.Contains(result.Unmeasured, "data") {
		t.Errorf("unmeasured: %v", result.Unmeasured)
	}
	if result.Checkpoints[2] != filepath.Join(j.OutputDir, "checkpoint-2") {
		t.Errorf("checkpoints: %v", result.Checkpoints)
	}
}

func TestSparseLoggingIsTold(t *testing.T) {
	result := mustRun(t, scriptJob(t, "echo step=10 loss=3; echo step=20 loss=2"))
	if !slices.Equal(result.LossSteps, []int{10, 20}) || len(result.Notes) != 1 {
		t.Errorf("got %v, %q", result.LossSteps, result.Notes)
	}
}

func TestTextReachesTheCommandAsItIs(t *testing.T) {
	const text = "$HOME ${job.port} {{output_dir}} `id` * 'a b'\n%s"
	j := scriptJob(t, `printf '%s|%s|%s' "$1" "$WHERE" "${CUDA_VISIBLE_DEVICES-all}" > seen; echo loss=$2 aux=$PORT`, text, placeholder(port))
	j.Trainer.Env = map[string]string{"WHERE": text + placeholder(outputDir) + "/x", "PORT": placeholder(port)}
	result := mustRun(t, j)
	if got, want := readFile(t, j.Trainer.Dir, "seen"), text+"|"+text+j.OutputDir+"/x|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if result.Loss[0] == 0 || result.Loss[0] != result.Metrics["aux"][0] {
		t.Errorf("the ports are %v", result.Metrics)
	}
}

func TestFailuresShowTheEndOfTheOutput(t *testing.T) {
	for script, want := range map[string][]string{
		`echo loss=1; seq 9999; printf '\033[31mout of memory\033[0m'; exit 3`: {"exit status 3", "9999\nout of memory"},
		"echo loss=1; kill -9 $$": {"signal: killed"},
		"echo hello":              {"logged nothing", "hello"},
		"true":                    {"logged nothing", "It printed nothing"},
		"echo loss=high":          {`"high", which is not a number`},
	} {
		_, err := Run(t.Context(), scriptJob(t, script), "cpu", nil)
		wantError(t, err, want...)
		if err != nil && len(err.Error()) > 1000 {
			t.Errorf("%s: the error has %d bytes", script, len(err.Error()))
		}
	}
}

func TestBadCommandsAreRefused(t *testing.T) {
	for want, command := range map[string][]string{
		`"no-such-trainer" is not on PATH`: {"no-such-trainer"},
		"no such file":                     {"./train.sh"},
		"needs a command":                  nil,
		"marks no value":                   {"echo", placeholder("OUTPUT_DIR")},
		"NUL":                              {"echo", "\x00"},
		"no model":                         {"echo", placeholder(modelDir)},
		"no dataset":                       {"echo", placeholder(datasetPath)},
	} {
		j := scriptJob(t, "")
		j.Trainer.Command = command
		_, err := Run(t.Context(), j, "cpu", nil)
		wantError(t, err, want)
	}
}

// wantEnded waits for the processes that a script listed in the file "pids".
func wantEnded(t *testing.T, j *job.Job) {
	t.Helper()
	for pid := range strings.FieldsSeq(readFile(t, j.Trainer.Dir, "pids")) {
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err != nil || strings.Contains(string(stat), ") Z ") {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("still running: %s", stat)
			}
		}
	}
}

func TestCancellingEndsEverythingThatTheTrainerStarted(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("needs setsid, to start a worker as torchrun does")
	}
	j := scriptJob(t, `trap '' TERM; sleep 60 & echo $$ $! > pids; setsid sleep 60 & echo $! >> pids; echo loss=1; echo waiting; wait`)
	timeout := errors.New("out of time")
	ctx, cancel := context.WithCancelCause(t.Context())
	_, err := Run(ctx, j, "cpu", func(event job.Event) {
		if event.Phase == job.Training {
			cancel(timeout)
		}
	})
	if wantError(t, err, "waiting"); !errors.Is(err, timeout) {
		t.Errorf("got %v", err)
	}
	wantEnded(t, j)
}

func TestNothingOutlivesATrainerThatExits(t *testing.T) {
	j := scriptJob(t, "sleep 60 & echo $! > pids; echo loss=1")
	mustRun(t, j)
	wantEnded(t, j)
}

func TestTheWatchdogStopsARunningTrainer(t *testing.T) {
	j := scriptJob(t, `echo $$ > pids; printf 'loss=%s\n' 9 1 9 nan 9 1; sleep 600`)
	j.Watchdog = &job.Watchdog{Threshold: 5, Patience: 2}
	if result := mustRun(t, j); result.WatchdogStep != 4 || len(result.Loss) != 4 {
		t.Errorf("stopped at %d, with %v", result.WatchdogStep, result.Loss)
	}
	wantEnded(t, j)
}

func TestAWatchdogNeedsALoss(t *testing.T) {
	j := scriptJob(t, "echo loss=1")
	j.Watchdog, j.Trainer.Metrics[0].Keys = &job.Watchdog{Threshold: 5, Patience: 2}, map[string]string{"loss": "nll"}
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "no loss for the watchdog")
}

// withTinyRun gives a job three rows of tokens, of which the first two fit one pack.
func withTinyRun(t *testing.T, j *job.Job) *job.Job {
	const settings = `{
		"model": {"architecture": "llama", "tokenizer": "bytes", "layers": 1, "hidden_size": 8, "intermediate_size": 8, "heads": 2, "kv_heads": 2},
		"dataset": {"format": "tokens", "rows": [{"input_ids": [1, 2]}, {"input_ids": [3, 4], "labels": [3, -100]}, {"input_ids": [5, 6, 7]}]},
		"sequence_len": 4, "micro_batch_size": 1, "gradient_accumulation_steps": 1, "num_epochs": 1,
		"optimizer": "adamw", "learning_rate": 1e-5, "lr_scheduler": "constant", "adam_beta1": 0.9, "adam_beta2": 0.999, "adam_epsilon": 1e-8,
		"precision": "fp32", "weights_precision": "fp32", "attention": "auto"}`
	if err := json.Unmarshal([]byte(settings), j); err != nil {
		t.Fatal(err)
	}
	return j
}

func TestInputsAreWrittenForTheCommand(t *testing.T) {
	j := withTinyRun(t, scriptJob(t, `cp "$1" "$2" "$3" "$4/model.safetensors" "$4/tokenizer.json" "$5/adapter_config.json" . && echo loss=1`,
		placeholder(batchesFile), placeholder(datasetPath), placeholder(jobFile), placeholder(modelDir), placeholder(adapterDir)))
	j.SamplePacking, j.LoRA, j.Trainer.Env = true, &job.LoRA{R: 2, Dropout: 0.1}, map[string]string{"KEY": "hunter2"}
	result := mustRun(t, j)
	const want = `{"rows":[{"input_ids":[1,2,3,4],"labels":[-100,2,-100,-100],"position_ids":[0,1,0,1],"samples":[0,1]}]}
{"rows":[{"input_ids":[5,6,7],"labels":[-100,6,7],"position_ids":[0,1,2],"samples":[2]}]}
`
	if got := readFile(t, j.Trainer.Dir, "batches.jsonl"); got != want {
		t.Errorf("the batches are\n%s", got)
	}
	if rows := readFile(t, j.Trainer.Dir, "dataset.jsonl"); strings.Count(rows, "\n") != 3 {
		t.Errorf("the rows are\n%s", rows)
	}
	if text := readFile(t, j.Trainer.Dir, "job.json"); !strings.Contains(text, `"sequence_len": 4`) || strings.Contains(text, "hunter2") {
		t.Errorf("the job is\n%s", text)
	}
	if result.Data.Rows != 3 || !strings.Contains(fmt.Sprint(result.Notes), "dropout") {
		t.Errorf("got %+v, %q", result.Data, result.Notes)
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("a" + placeholder(outputDir) + "b")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := newRun(&job.Job{OutputDir: t.TempDir()}, "cpu", nil).expand(t.Context(), text)
		if strings.Contains(got, "\x00") || !strings.Contains(text, "\x00") && (got != text || err != nil) {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	})
}
