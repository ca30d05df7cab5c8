package interp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

const base = `
model "tiny" {}
dataset "toy" {
  format = "synthetic"
}
recipe "base" {
  model   = model.tiny
  dataset = dataset.toy
}
trainer "mine" {
  command = ["train", job.file]
  metrics {
    format = "tensorboard"
  }
}
`

// fakeRuntime gives four falling losses, which a test's own function may then change.
type fakeRuntime struct {
	alter   func(ctx context.Context, j job.Job, result *job.Result) error
	jobs    []job.Job
	devices int
}

func (f *fakeRuntime) Device(context.Context, func(job.Event)) (job.Device, error) {
	f.devices++
	return job.Device{Kind: "cpu", Name: "fake", Count: 1}, nil
}

func (f *fakeRuntime) Run(ctx context.Context, j job.Job, _ func(job.Event)) (*job.Result, error) {
	f.jobs = append(f.jobs, j)
	result := &job.Result{
		Loss: []float64{4, 3, 2.5, 2}, GradNorm: []float64{2, 1.5, 1.25, 1}, LearningRate: []float64{4, 3, 2, 1},
		SupervisedTokens: []int{9, 9, 9, 9}, Precision: j.Precision, OutputDir: j.OutputDir, Checkpoints: map[int]string{},
	}
	for step := j.SaveSteps; step > 0 && step <= 4; step += j.SaveSteps {
		result.Checkpoints[step] = filepath.Join(j.OutputDir, fmt.Sprint("checkpoint-", step))
	}
	if f.alter == nil {
		return result, nil
	}
	return result, f.alter(ctx, j, result)
}

func (*fakeRuntime) CompareTensors(context.Context, job.Finished, job.Finished, func(job.Event)) (*job.TensorComparison, error) {
	return nil, errors.ErrUnsupported
}

func (*fakeRuntime) FindFault(context.Context, job.Job, job.Job, int, func(*job.Result) bool, func(job.Event)) string {
	return ""
}

// onSeed alters only the runs that have that seed.
func onSeed(seed int64, alter func(*job.Result)) *fakeRuntime {
	return &fakeRuntime{alter: func(_ context.Context, j job.Job, result *job.Result) error {
		if j.Seed == seed {
			alter(result)
		}
		return nil
	}}
}

// workspace is a working directory that holds one spec.
type workspace struct {
	t       *testing.T
	options interp.Options
	output  bytes.Buffer
}

func newWorkspace(t *testing.T, tests string) *workspace {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"base.hcl": base, "a.hcl": tests} {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	w := &workspace{t: t}
	w.options = interp.Options{OutDir: ".out", Console: interp.NewConsole(&w.output, interp.Style{})}
	return w
}

func (w *workspace) plan() *spec.Plan {
	w.t.Helper()
	plan, err := spec.Load([]string{"."}, spec.Options{LookupEnv: os.LookupEnv})
	if err != nil || plan.Diagnostics != nil {
		w.t.Fatal(err, plan.Diagnostics)
	}
	return plan
}

func (w *workspace) run(runtime interp.Runtime) *interp.Report {
	w.t.Helper()
	w.output.Reset()
	return interp.Run(w.t.Context(), w.plan(), runtime, w.options)
}

// expect runs the cases, and checks their statuses and that the output holds each text, however it is wrapped.
func (w *workspace) expect(runtime interp.Runtime, statuses string, texts ...string) *interp.Report {
	w.t.Helper()
	report := w.run(runtime)
	var got []string
	for _, c := range report.Cases {
		got = append(got, c.Status.String())
	}
	if strings.Join(got, " ") != statuses {
		w.t.Errorf("the statuses are %v, want %s\n%s", got, statuses, &w.output)
	}
	w.expectOutput(texts...)
	return report
}

func (w *workspace) expectOutput(texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(w.output.String()), " "), text) {
			w.t.Errorf("no %q in\n%s", text, &w.output)
		}
	}
}

// test writes a test whose runs extend the base recipe. Each run is its name, and then its settings after semicolons.
func test(name, rest string, runs ...string) string {
	text := fmt.Sprintf("test %q {\n", name)
	for _, run := range runs {
		name, settings, _ := strings.Cut(run, ";")
		text += fmt.Sprintf("run %q {\nextends = recipe.base\n%s\n}\n", name, strings.ReplaceAll(settings, ";", "\n"))
	}
	return text + strings.ReplaceAll(rest, ";", "\n") + "\n}\n"
}

const (
	aEqualsB = "equivalent {;baseline = run.a;candidate = run.b;}"
	aIsFine  = "assert { condition = run.a.steps == 4 }"
)
