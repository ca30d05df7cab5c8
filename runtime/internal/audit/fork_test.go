package audit_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/external/warm"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
)

// pythons import the libraries after the observer's hooks are in place, as a watched script does.
var pythons = warm.Pythons{Modules: []string{
	"torch", "torch._dynamo", "torch._inductor.compile_fx", "torch.distributed.run", "torch.distributed.fsdp", "transformers.trainer",
	"transformers.models.auto.modeling_auto", "transformers.models.auto.tokenization_auto", "transformers.models.llama.modeling_llama",
	"peft", "lightning", "trl.trainer.sft_trainer", "trl.trainer.dpo_trainer",
}}

// scratch outlives each test, since tests share what a script has recorded.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "trainspec-audit-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	defer pythons.Close()
	m.Run()
}

func scratchDir(t testing.TB) string {
	dir, err := os.MkdirTemp(scratch, "")
	must(t, err)
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var installed = sync.OnceValue(func() []string {
	packages, _ := external.PythonPackages(context.Background())
	return packages
})

func needs(t testing.TB, packages ...string) {
	for _, name := range packages {
		if !slices.Contains(installed(), name) {
			t.Skip("needs the Python package " + name)
		}
	}
}

var observerEnvironment = sync.OnceValues(func() (map[string]string, error) {
	return observer.Install(filepath.Join(scratch, "observer"), filepath.Join(scratch, "unread"), observer.Request{})
})

// fork runs a script of dir under the real observer, until it ends or waits to be killed. It returns its output directory.
func fork(t testing.TB, dir string, ranks int, request observer.Request, args ...string) (outputDir string) {
	outputDir = scratchDir(t)
	shared, err := observerEnvironment()
	must(t, err)
	own, err := observer.Install(filepath.Join(outputDir, "observer"), observer.RecordingDir(outputDir), request)
	must(t, err)
	python, err := plugin.Python()
	must(t, err)
	forked, err := filepath.Abs("testdata/forked.py")
	must(t, err)
	command := process.Command{Args: []string{python}, Dir: dir, Env: map[string]string{
		"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1",
		"PYTHONPATH": shared["PYTHONPATH"], observer.Variable: shared[observer.Variable],
	}}
	if ranks > 1 {
		command.Args = append(command.Args, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", fmt.Sprint(ranks))
	}
	if deviceFor(ranks) == "cpu" {
		command.Env["CUDA_VISIBLE_DEVICES"] = ""
	}
	command.Args = slices.Concat(command.Args, []string{forked, own[observer.Variable]}, args)
	log := filepath.Join(outputDir, "trainer.log")
	started, err := pythons.Start(t.Context(), command, log)
	must(t, err)
	defer started.Stop()
	if request.Every > 0 {
		<-started.Exited() // a real run never waits to be killed
	}
	if err := awaitEnd(started, outputDir, max(1, ranks)); err != nil {
		output, _ := process.Tail(log)
		t.Fatalf("%s: %v\n%s", args, err, output)
	}
	return outputDir
}

func awaitEnd(started *process.Process, outputDir string, ranks int) error {
	reader, timeout := record.NewReader(os.DirFS(observer.RecordingDir(outputDir))), time.After(8*time.Minute)
	for {
		select {
		case <-started.Exited():
			return started.Err()
		case <-timeout:
			return context.DeadlineExceeded
		case <-time.After(50 * time.Millisecond):
		}
		processes, err := reader.Read()
		if i := slices.IndexFunc(processes, func(p *record.Process) bool { return p.Failure != "" }); i >= 0 {
			return fmt.Errorf("the observer failed: %s", processes[i].Failure)
		}
		if stopped := slices.DeleteFunc(processes, func(p *record.Process) bool { return !p.Stopped }); err != nil || len(stopped) == ranks {
			return err
		}
	}
}

// deviceFor keeps scripts of several ranks on the CPU, since they would share one card.
func deviceFor(ranks int) string {
	if os.Getenv("TRAINSPEC_TEST_DEVICE") == "cuda" && ranks <= 1 {
		return "auto"
	}
	return "cpu"
}
