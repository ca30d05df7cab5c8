package audit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
	"github.com/trainspec/trainspec/runtime/job"
)

// Registered before torch is imported, this runs after the probes. The random state shows any draw of ours.
const writeStateLast = `import atexit, sys


@atexit.register
def write_state():
    script, torch = sys.modules["__main__"], sys.modules["torch"]
    state = [*script.model.state_dict().values(), torch.get_rng_state()]
    with open("state", "w") as file:
        print([each.flatten().tolist() for each in state], file=file)


`

func TestWatchingChangesNoBit(t *testing.T) {
	for _, name := range []string{"gpt_bf16", "gpt_fused_loss", "gpt_fp16", "gpt_compiled", "gpt_spare_head", "images", "lightning", "trainer_lora"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := named(t, name)
			s.edits = edits(s.edits, []string{"import ", writeStateLast + "import "})
			watchedJob, plainJob := s.job(t, 100), s.job(t, 100)
			result, err := external.Observe(t.Context(), watchedJob, "cpu", observer.Request{}, nil, nil)
			must(t, err)
			if !slices.Contains(result.Audit.Held, "wrong_gradient") {
				t.Errorf("the probes did not run: %+v", result.Audit)
			}
			python, err := plugin.Python()
			must(t, err)
			plain := exec.Command(python, s.file)
			plain.Dir, plain.Env = plainJob.Trainer.Dir, append(os.Environ(), "CUDA_VISIBLE_DEVICES=")
			must(t, plain.Run())
			want, err := os.ReadFile(filepath.Join(plain.Dir, "state"))
			must(t, err)
			if got, _ := os.ReadFile(result.Launch.HeldBack.Files.Locate(filepath.Join(watchedJob.Trainer.Dir, "state"))); !bytes.Equal(got, want) {
				t.Error("the weights, buffers or random state differ")
			}
		})
	}
}

// mutate's test on the command line covers the faults that gpt.py alone can show.
func TestInjectedFaultsAreNamed(t *testing.T) {
	for _, c := range []struct{ script, fault, rule string }{
		{"trl_sft", "mean_of_means", "uneven_token_weights"}, {"trainer", "loss_times_accumulation", "loss_scale"},
		{"trainer_ddp", "count_before_shift", "loss_scale"}, {"trainer", "wrong_head_gradient", "wrong_gradient"},
		{"trainer_packed", "packs_attend", "packs_attend"}, {"lightning", "sees_future", "sees_future"},
		{"trl_sft", "pad_masks_eos", "eos_unsupervised"}, {"trainer_resumed", "resume_freezes_rate", "wrong_schedule"},
		{"gpt", "sees_future", "sees_future"},
		{"gpt_ddp", "norm_per_rank", "loss_scale"}, {"trainer_lora", "adapter_saved_as_zero", "saved_weights"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			t.Parallel()
			j := observedJob(4)
			j.OutputDir = named(t, c.script).record(t, observer.Request{Fault: c.fault})
			result := audit.Result(recordedRun(t, j))
			var found []string
			for _, f := range result.Audit.Findings {
				found = append(found, string(f.Severity)+" "+f.Rule)
			}
			if !result.Mutated || strings.Join(found, ", ") != "error "+c.rule {
				t.Errorf("it acted: %v; found %+v", result.Mutated, result.Audit.Findings)
			}
		})
	}
}

func TestAFindingInANotebookNamesItsCell(t *testing.T) {
	t.Parallel()
	j := script{file: "toy.py"}.job(t, 4)
	cell := func(source string) map[string]any {
		return map[string]any{"cell_type": "code", "metadata": map[string]any{}, "execution_count": nil, "outputs": []any{}, "source": source}
	}
	notebook, err := json.Marshal(map[string]any{"nbformat": 4, "nbformat_minor": 4, "metadata": map[string]any{}, "cells": []any{
		cell("import torch\nmodel = torch.nn.Linear(4, 1)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)"),
		cell("for _ in range(6):\n    model(torch.randn(8, 4)).square().mean().backward()\n    optimizer.step()"),
	}})
	must(t, errors.Join(err, os.WriteFile(filepath.Join(j.Trainer.Dir, "train.ipynb"), notebook, 0o644)))
	j.Trainer.Command, j.Trainer.Env = []string{"python", "-m", "IPython", "train.ipynb"}, map[string]string{"PYTHONPATH": apart(t)}
	result, err := external.Observe(t.Context(), j, "cpu", observer.Request{SkipProbes: true}, nil, nil)
	must(t, err)
	if found := result.Audit.Findings; len(found) != 1 || *found[0].At != (job.SourceLine{File: "cell 2", Line: 3, Text: "    optimizer.step()"}) {
		t.Error(messages(result.Audit))
	}
}

func TestARankThatWaitsForAStoppedOneIsNoHang(t *testing.T) {
	t.Parallel()
	// Under DDP's join, a rank that has run out of rows only answers the others.
	j := script{file: "recorded.py", ranks: 2, edits: []string{
		"for step in range(6):", "join = wrapped.join()\njoin.__enter__()\nfor step in range(3 if rank else 6):", "    optimizer.zero_grad()\n", "    optimizer.zero_grad()\njoin.__exit__(None, None, None)\n",
	}}.job(t, 4)
	result, err := external.Observe(t.Context(), j, "cpu", observer.Request{SkipProbes: true}, nil, nil)
	if must(t, err); len(result.Loss) != 3 || !slices.Contains(result.Audit.Held, "ranks_diverge") || strings.Contains(messages(result.Audit), "error") {
		t.Errorf("%v %s\n%s", result.Loss, result.Audit.Held, messages(result.Audit))
	}
}

// torchrun's agent writes a heartbeat every five seconds.
func TestAHangUnderTorchrunIsFound(t *testing.T) {
	t.Parallel()
	j := script{file: "recorded.py", ranks: 2, edits: []string{"    scheduler.step()\n", "    __import__('time').sleep(1000)\n"}}.job(t, 4)
	j.Trainer.HangTimeout = 8 * time.Second
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	if _, err := external.Observe(ctx, j, "cpu", observer.Request{}, nil, nil); err == nil || !strings.Contains(err.Error(), "hangs after step 1") || !strings.Contains(err.Error(), "on ranks 0 and 1, at ") {
		t.Error(err)
	}
}
