package warm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
)

// bench has one module to import ahead, which counts its imports in a file.
type bench struct {
	*testing.T
	Pythons
	dir      string
	env      map[string]string
	launcher []string // what comes before the script
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, Pythons: Pythons{Modules: []string{"slow", "not_installed"}}, dir: t.TempDir()}
	b.env = map[string]string{"PYTHONPATH": b.dir}
	b.writeModule("state = []")
	t.Cleanup(b.Close)
	return b
}

func (b *bench) write(name, text string) string {
	path := filepath.Join(b.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		b.Fatal(err)
	}
	return path
}

func (b *bench) writeModule(text string) string {
	return b.write("slow.py", fmt.Sprintf("open(%q, 'a').write('.')\n%s", filepath.Join(b.dir, "imports"), text))
}

func (b *bench) imports() int {
	marks, _ := os.ReadFile(filepath.Join(b.dir, "imports"))
	return len(marks)
}

// run gives a script's output, and then how it ended.
func (b *bench) run(script string) string {
	python, err := plugin.Python()
	if err != nil {
		b.Skip(err)
	}
	log := filepath.Join(b.dir, "log")
	args := slices.Concat([]string{python}, b.launcher, []string{b.write("script.py", script), "argument"})
	command := process.Command{Args: args, Dir: b.dir, Env: b.env}
	started, err := b.Start(b.Context(), command, log)
	if err != nil {
		return err.Error()
	}
	defer started.Stop()
	<-started.Exited()
	output, _ := os.ReadFile(log)
	return fmt.Sprint(string(output), started.Err())
}

func (b *bench) expect(script, ending string) {
	b.Helper()
	if got := b.run(script); !strings.HasSuffix(got, ending) {
		b.Errorf("%s\ngave %q, want it to end in %q", script, got, ending)
	}
}

func TestNoStatePassesBetweenRuns(t *testing.T) {
	b := newBench(t)
	const script = `
import os, sys, slow
print(slow.state, os.environ.get("LEFT"), "fractions" in sys.modules, sys.argv[1:], os.path.exists("slow.py"))
import fractions
slow.state.append(1)
os.environ["LEFT"] = "behind"
os.chdir("/")
`
	for range 2 {
		b.expect(script, "[] None False ['argument'] True\n<nil>")
	}
	if b.imports() != 1 {
		t.Errorf("the module was imported %d times", b.imports())
	}
}

func TestGarbageIsCollectedInARunButNotDuringTheImports(t *testing.T) {
	b := newBench(t)
	b.writeModule("import gc\ncollecting = gc.isenabled()")
	b.expect("import gc, slow\nprint(slow.collecting, gc.isenabled())", "False True\n<nil>")
}

// newTorchrun stands in for PyTorch, with this launcher.
func newTorchrun(t *testing.T, launcher string) *bench {
	b := newBench(t)
	if err := os.MkdirAll(filepath.Join(b.dir, "torch/distributed"), 0o755); err != nil {
		t.Fatal(err)
	}
	b.write("torch/__init__.py", "def set_num_threads(count): print(count, 'thread', flush=True)")
	b.write("torch/distributed/run.py", "import os\ndef main():\n"+launcher)
	b.launcher = []string{"-m", "torch.distributed.run"}
	return b
}

func TestTorchrunLeavesCUDAClosedForTheRanksThatItForks(t *testing.T) {
	newTorchrun(t, " print(os.environ.get('PYTORCH_NVML_BASED_CUDA_CHECK'))").expect("", "1\n<nil>")
}

func TestARankMakesItsThreadPoolAfterTheFork(t *testing.T) {
	t.Setenv("OMP_NUM_THREADS", "") // so that it is put back
	if err := os.Unsetenv("OMP_NUM_THREADS"); err != nil {
		t.Fatal(err)
	}
	b := newTorchrun(t, " print('forking', flush=True)\n os.wait() if os.fork() else os._exit(0)")
	b.expect("", "forking\n1 thread\n<nil>")
}

func TestAForkEndsAsAPythonWould(t *testing.T) {
	b := newBench(t)
	b.expect("raise SystemExit(3)", "exit status 3")
	b.expect("raise SystemExit('why')", "why\nexit status 1")
	b.expect("raise ValueError('why')", "ValueError: why\nexit status 1")
	b.expect("import os; os.kill(os.getpid(), 9)", "signal: killed")
	b.expect("import atexit; atexit.register(print, 'last')", "last\n<nil>")
	if b.imports() != 1 {
		t.Errorf("the module was imported %d times", b.imports())
	}
}

func TestAPythonIsReplacedWhenItNoLongerServes(t *testing.T) {
	b := newBench(t)
	const show = "import slow; print(slow.state)"
	b.expect(show, "[]\n<nil>")

	module := b.writeModule("import os; state = os.environ.get('MODE')")
	if err := os.Chtimes(module, time.Time{}, time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	b.expect(show, "None\n<nil>")
	b.env["MODE"] = "other"
	b.expect(show, "other\n<nil>")

	b.expect("import os; os.kill(os.getppid(), 9)", errDied.Error())
	b.expect(show, "other\n<nil>")
}

func TestAFailedImportIsExplained(t *testing.T) {
	b := newBench(t)
	b.writeModule("raise ImportError('broken')")
	b.expect("", "ImportError: broken")
}
