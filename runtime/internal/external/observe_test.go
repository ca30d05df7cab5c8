package external

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit/watch"
	"github.com/trainspec/trainspec/runtime/job"
)

const tinyLoop = `
import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)

def step():
    optimizer.zero_grad()
    model(torch.randn(4, 2)).square().mean().backward()
    optimizer.step()
`

// observedScript runs Python for two steps, beside other files by name.
func observedScript(t *testing.T, script string, files map[string]string) *job.Job {
	if packages, err := PythonPackages(t.Context()); err != nil || strings.Contains(script, "import torch") && !slices.Contains(packages, "torch") {
		t.Skip("needs Python with torch")
	}
	j := &job.Job{
		OutputDir: t.TempDir(), MaxSteps: new(2), Observation: &job.Observation{Stop: true},
		Trainer: job.Trainer{Name: job.Command, Observe: true, Dir: t.TempDir(), Command: []string{"python3", "train.py"}, Env: map[string]string{}},
	}
	write := func(name, text string) {
		path := filepath.Join(j.Trainer.Dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	write("train.py", script)
	for name, text := range files {
		write(name, text)
	}
	return j
}

func TestAScriptThatCannotBeAuditedIsAnError(t *testing.T) {
	for want, script := range map[string]string{
		"never imported torch":         "print('hello')",
		"never stepped an optimiser":   "import torch\ntorch.ones(1).sum()",
		"failed after step 1":          tinyLoop + "step()\n1 / 0",
		"trainspec's own hooks failed": tinyLoop + "import trainspec_observer.tensors as ours\nours.within = None\ntry:\n    step()\nexcept BaseException:\n    pass",
		"its format version is 7":      "import os, json\nfolder = json.load(open(os.environ['TRAINSPEC_OBSERVER']))['directory']\nprint('{\"header\":{\"format_version\":7,\"pid\":1}}', file=open(folder + '/x.jsonl', 'w'))",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			_, err := Run(t.Context(), observedScript(t, script, nil), "cpu", nil)
			wantError(t, err, want)
		})
	}
	j := observedScript(t, "", nil)
	j.Trainer.Command = []string{"python3", "-I", "train.py"}
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "no Python process was seen")
}

func TestAScriptThatTrainsOutOfSightIsRefused(t *testing.T) {
	t.Parallel()
	j := observedScript(t, tinyLoop+"while True:\n    step()", nil)
	j.Trainer.Command = []string{"python3", "-uI", "train.py"}
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "cannot be watched", "runs with -I")
}

func TestATrainingOnARayClusterOutsideTheAuditIsRefused(t *testing.T) {
	t.Parallel()
	j := observedScript(t, "from ray.train.base_trainer import BaseTrainer\nBaseTrainer().fit()", map[string]string{
		"ray/train/base_trainer.py": "class BaseTrainer:\n    def fit(self): raise SystemExit('it trained')",
		"ray/__init__.py": `from unittest.mock import Mock
is_initialized = remote = util = Mock()
nodes = lambda: [dict(NodeID=name, NodeManagerHostname=name, Alive=name != "dead") for name in ("head", "dead", "worker")]
get = lambda asked: [True, False]`,
	})
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "cannot be watched", "runs outside trainspec on worker.")
}

func TestALauncherWithAnEnvironmentOfItsOwnIsWatched(t *testing.T) {
	t.Parallel()
	j := observedScript(t, tinyLoop+"import os\nassert os.environ['PYTHONPATH'].endswith(':theirs')\nwhile True:\n    step()", nil)
	j.Trainer.Command = []string{"sh", "-c", `env -i PATH="$PATH" PYTHONPATH=theirs python3 train.py`}
	if result := mustRun(t, j); len(result.Loss) != 2 {
		t.Errorf("got %+v", result)
	}
}

func TestALauncherThatReturnsAtOnceIsFollowed(t *testing.T) {
	t.Parallel()
	j := observedScript(t, tinyLoop+"while True:\n    step()", nil)
	j.Trainer.Command = []string{"sh", "-c", "nohup python3 train.py > log 2>&1 &"}
	if result := mustRun(t, j); len(result.Loss) != 2 {
		t.Errorf("got %+v", result)
	}
	j = observedScript(t, "1 / 0", nil)
	j.Trainer.Command = []string{"sh", "-c", "nohup python3 train.py > log 2>&1 &"}
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "failed before its first optimiser step", "train.py:1", "ZeroDivisionError")
}

func TestOurHasteChangesNoAnswerAndLetsGarbageGo(t *testing.T) {
	t.Parallel()
	mustRun(t, observedScript(t, tinyLoop+`
import gc, inspect, sys, weakref
import importlib.metadata as metadata
quickly = metadata.packages_distributions()
metadata._top_level_inferred = metadata._top_level_inferred.__wrapped__
assert quickly == metadata.packages_distributions()
assert inspect.getmodule(sys._getframe()) is sys.modules["__main__"]
assert inspect.getmodule(eval("sys._getframe()")) is None and inspect.getmodule(torch.nn.Linear) is torch.nn.modules.linear
step()
cycle = torch.ones(1)
cycle.itself, gone = cycle, weakref.ref(cycle)
gc.collect(0)
del cycle
churn = [[] for _ in range(100_000)]
assert gone() is None
step()
`, nil))
}

func TestQuietIsAHangOnlyAfterTheFirstStep(t *testing.T) {
	defer func(wait time.Duration) { watch.ShortestWaitShown = wait }(watch.ShortestWaitShown)
	watch.ShortestWaitShown = time.Second
	j := observedScript(t, "import threading\nthreading.Event().wait(5)"+tinyLoop+"step()\nthreading.Event().wait()", nil)
	j.Trainer.HangTimeout = time.Second
	var shown []string
	_, err := Run(t.Context(), j, "cpu", func(e job.Event) {
		if e.Phase == job.Waiting {
			shown = append(shown, e.Detail)
		}
	})
	wantError(t, err, "hangs after step 1", "--hang-timeout", `train.py", line 12`)
	if len(shown) == 0 || !strings.HasSuffix(shown[0], "train.py:2, in wait of threading.py") {
		t.Errorf("it showed %q", shown)
	}
}

func TestStoppingLeavesNoProcessAndHarmsNoFile(t *testing.T) {
	j := observedScript(t, tinyLoop+`
import atexit, gzip, helper, signal, subprocess, sys, threading, time

def overwrite(*_):
    open("model.pt", "w").write("barely trained")

def save_slowly():
    with open("slow.pt", "w") as file:
        for part in "whole":
            time.sleep(0.2)
            file.write(part)

atexit.register(overwrite)
signal.signal(signal.SIGTERM, overwrite)
subprocess.run("setsid sleep 600 & echo $! > daemon", shell=True)
log, packed = open("log", "w"), gzip.open("log.gz", "wt")
try:
    for number in range(1, 100):
        step()
        print(number, sys.customised, file=log)
        print(number, file=packed)
        if number == 2:
            threading.Thread(target=save_slowly).start()
finally:
    overwrite()
`, map[string]string{"model.pt": "trained", "helper.py": "", "sitecustomize.py": "import sys\nsys.customised = 'yes'"})
	j.Trainer.Env["PYTHONPATH"], j.Trainer.Env["PYTHONDONTWRITEBYTECODE"] = j.Trainer.Dir, ""
	j.Trainer.KeepWrites = []string{"model.pt"}
	result := mustRun(t, j)
	if len(result.Loss) != 2 {
		t.Errorf("got %+v", result)
	}
	written := func(name string) string {
		return readFile(t, result.Launch.HeldBack.Files.Locate(filepath.Join(j.Trainer.Dir, name)), "")
	}
	for name, want := range map[string]string{"model.pt": "trained", "slow.pt": "whole", "log": "1 yes\n2 yes\n"} {
		if got := written(name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	packed, err := gzip.NewReader(strings.NewReader(written("log.gz")))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := io.ReadAll(packed); err != nil || string(text) != "1\n2\n" {
		t.Errorf("log.gz holds %q: %v", text, err)
	}
	if status, err := os.ReadFile("/proc/" + strings.TrimSpace(written("daemon")) + "/stat"); err == nil && !strings.Contains(string(status), ") Z") {
		t.Errorf("the daemon lives on: %s", status)
	}
	if entries, _ := os.ReadDir(j.Trainer.Dir); len(entries) != 4 || len(result.Launch.HeldBack.Files) != 4 {
		t.Errorf("beside the script are %v, and held back are %v", entries, result.Launch.HeldBack.Files)
	}
}

func TestLogsAddToWhatIsSeen(t *testing.T) {
	j := observedScript(t, tinyLoop+"while True:\n    step()\n    print('loss=9 eval_loss=8 norm=7')", nil)
	j.Trainer.Metrics = []job.MetricSource{{Format: "regex", Pattern: `loss=(?P<loss>\d) eval_loss=(?P<eval_loss>\d) norm=(?P<norm>\d)`, Keys: map[string]string{"grad_norm": "norm"}}}
	result := mustRun(t, j)
	if result.Loss[0] == 9 || result.Metrics["loss"][0] != 9 || !slices.Equal(result.EvalLoss, []float64{8, 8}) || !slices.Equal(result.GradNorm, []float64{7, 7}) {
		t.Errorf("got %+v", result)
	}
}

func TestAPyTorchThatIsTooOldIsRefused(t *testing.T) {
	j := observedScript(t, "import torch", map[string]string{"torch.py": "__version__ = '2.1.2+cpu'"})
	_, err := Run(t.Context(), j, "cpu", nil)
	wantError(t, err, "uses PyTorch 2.1.2+cpu, and trainspec needs 2.2 or later")
}

func TestAWeightMayChangeItsShapeBetweenPasses(t *testing.T) {
	t.Parallel()
	mustRun(t, observedScript(t, tinyLoop+`
pruned = torch.nn.Linear(64, 6, bias=False)
trainer = torch.optim.SGD(pruned.parameters(), 0.1)
def saliency():
    pruned(torch.ones(2, 64)).square().sum().backward()
    return pruned.weight.grad.norm(dim=1)
kept = saliency().topk(3).indices
pruned.weight.data, pruned.weight.grad = pruned.weight.data[kept], None
saliency()
step()
step()
`, nil))
}
