package interp_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// The defaults are those that the language promises.
func TestDefaultJob(t *testing.T) {
	runtime := &fakeRuntime{}
	w := newWorkspace(t, test("t", aIsFine, "a"))
	w.expect(runtime, "pass")
	dir, _ := filepath.Abs(".out/_/t/a")
	want := job.Job{
		Trainer: job.Trainer{Name: "native"},
		Model:   &job.Model{Tokenizer: "bytes", Architecture: "llama", Layers: 2, HiddenSize: 64, IntermediateSize: 256, Heads: 4, KVHeads: 4},
		Dataset: &job.Dataset{Split: "train", Format: "synthetic", AppendEOS: true, LongRows: "drop", NumRows: 1024},
		Seed:    42, Shuffle: true, SequenceLen: 512, MicroBatchSize: 1, GradientAccumulationSteps: 1, NumEpochs: 1,
		Optimizer: "adamw", LearningRate: 5e-5, LRScheduler: "linear", AdamBeta1: 0.9, AdamBeta2: 0.999, AdamEpsilon: 1e-8, MaxGradNorm: 1,
		Precision: "fp32", WeightsPrecision: "fp32", Attention: "auto", OutputDir: dir, SharedDir: filepath.Join(dir, "../../.."),
	}
	if !reflect.DeepEqual(runtime.jobs, []job.Job{want}) {
		t.Errorf("got  %+v\nwant %+v", runtime.jobs, want)
	}
}

func TestFailureShowsSourceValuesPlotAndRerun(t *testing.T) {
	w := newWorkspace(t, test("t", `assert {;condition = last(run.a.loss) < 1.5;error_message = "Too high.";}`, "a"))
	w.options.Rerun = func(c *spec.Case) string { return "again " + c.Name }
	w.run(&fakeRuntime{})
	want := `.
  FAIL  t (0.0s)

    Error: Assertion failed
      at a.hcl:7:13
         7 | condition = last(run.a.loss) < 1.5
           |             ^^^^^^^^^^^^^^^^^^^^^^
      last(run.a.loss) is 2
      run.a.loss is [4, 3, 2.5, 2]
      Too high.

      loss:  o a  - bound 1.5
               4 |o
                 |
                 |
                 |    o
                 |        o
                 |
                 |            o
             1.5 |-------------
                 +-------------
            step  1           4

    Rerun: again t

`
	if got := regexp.MustCompile(`\([\d.]+s\)`).ReplaceAllString(w.output.String(), "(0.0s)"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestIdenticalJobsTrainOnceButTwiceForEquivalent(t *testing.T) {
	runtime := &fakeRuntime{}
	runtime.alter = func(_ context.Context, _ job.Job, result *job.Result) error {
		result.Loss[3] += float64(len(runtime.jobs)) // a trainer that is not deterministic
		return nil
	}
	w := newWorkspace(t, test("shared", aIsFine, "a", "b")+test("twice", aEqualsB, "a", "b")+
		test("itself", "equivalent {;baseline = run.a;candidate = run.a;}", "a"))
	w.expect(runtime, "pass fail fail", `"a" has 3 and "b" has 4`, `"a (again)" has 4`)
	if len(runtime.jobs) != 2 || runtime.jobs[0].OutputDir == runtime.jobs[1].OutputDir {
		t.Errorf("trained %+v, want two in different directories", runtime.jobs)
	}
}

func TestEquivalent(t *testing.T) {
	scale := func(values []float64, factors ...float64) {
		for i := range values {
			values[i] *= factors[i%len(factors)]
		}
	}
	for name, c := range map[string]struct {
		settings     string
		alter        func(*job.Result)
		status, says string
	}{
		"noise":          {"", func(r *job.Result) { scale(r.Loss, 1+9e-5, 1-9e-5); scale(r.GradNorm, 1+9e-4, 1-9e-4) }, "pass", ""},
		"one step":       {"", func(r *job.Result) { r.Loss[2] *= 1 + 2e-4 }, "fail", "first differ at step 3"},
		"constant ratio": {"", func(r *job.Result) { scale(r.GradNorm, 2) }, "fail", `"b" is 2 times "a" at every step`},
		"drift":          {"", func(r *job.Result) { scale(r.Loss, 1-8e-5) }, "fail", "is -8e-05, relative, where drift is 5e-05"},
		"length":         {"", func(r *job.Result) { r.Loss = r.Loss[:3] }, "fail", `"a" has 4 values of loss, and "b" has 3`},
		"skipped by one": {"", func(r *job.Result) { r.GradNorm[1] = math.Inf(1) }, "fail", "first differ at step 2"},
		"half precision": {`precision = "bf16"`, func(r *job.Result) { r.Loss[0] *= 1.009; r.GradNorm[0] *= 1.09 }, "pass", ""},
		"half weights":   {`weights_precision = "bf16"`, func(r *job.Result) { r.Loss[0] *= 1.011 }, "fail", "where rtol is 0.01"},
		"other steps":    {"", func(r *job.Result) { r.LossSteps = []int{2, 4, 6, 8} }, "fail", "at step 1, where"},
		"other tokens":   {"", func(r *job.Result) { r.TokenDifference = "row 3 differs" }, "fail", "row 3 differs"},
		"unmeasured": {"", func(r *job.Result) {
			r.GradNorm, r.Unmeasured, r.Metrics = nil, []string{"grad_norm"}, map[string][]float64{"nll": nil}
		}, "error", "never gave grad_norm. It logged these tags: nll"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, test("t", aEqualsB, "a", "b;seed = 1;"+c.settings))
			w.expect(onSeed(1, c.alter), c.status, c.says)
			if name == "one step" && strings.Contains(w.output.String(), "constant") {
				t.Error("a ratio is called constant that is not")
			}
		})
	}
}

func TestEquivalentAcceptsAStepThatBothSkipButNotNothing(t *testing.T) {
	w := newWorkspace(t, test("skipped", aEqualsB, "a", "b")+
		test("nothing", `equivalent {;baseline = run.a;candidate = run.b;metrics = ["eval_loss"];}`, "a", "b"))
	w.expect(onSeed(42, func(r *job.Result) { r.GradNorm[0], r.Precision = math.NaN(), "fp16" }), "pass fail", "nothing is compared")
}

func TestFailedEquivalentIsLocatedAtItsFirstStep(t *testing.T) {
	w := newWorkspace(t, test("t", aEqualsB, "a", "b;seed = 1"))
	runtime := onSeed(1, func(r *job.Result) { r.Loss[3], r.GradNorm[1] = 9, 9 })
	var failure error
	w.options.Locate = func(_ context.Context, _, _ job.Job, step int, _ func(job.Event)) (job.Difference, error) {
		return job.Difference{Tensors: []job.TensorDifference{{Name: "lm_head.weight", Relative: 0.5, NormRatio: float64(step)}}}, failure
	}
	w.expect(runtime, "fail", "At step 2 both runs take the same batches", "lm_head.weight: 0.5; 2")
	failure = errors.New("out of memory")
	w.expect(runtime, "fail", "could not be located: out of memory")
}

func TestGuardsFailUnlessWaived(t *testing.T) {
	for guard, alter := range map[string]func(*job.Result){
		"nonfinite_loss":       func(r *job.Result) { r.EvalLoss, r.EvalSteps = []float64{math.Inf(1)}, []int{4} },
		"no_supervised_tokens": func(r *job.Result) { r.Loss[1], r.SupervisedTokens[1] = math.NaN(), 0 },
		"unmoved_weights":      func(r *job.Result) { r.WeightsUnmoved = true },
	} {
		t.Run(guard, func(t *testing.T) {
			w := newWorkspace(t, test("guarded", aIsFine, "a")+test("waived", fmt.Sprintf("allow = [%q];%s", guard, aIsFine), "a"))
			w.expect(onSeed(42, alter), "fail pass", "["+guard+"]")
		})
	}
}

func TestATestMustCheckSomething(t *testing.T) {
	w := newWorkspace(t, test("none", "", "a")+test("disabled", "assert {;enabled = false;condition = true;}", "a")+
		test("waived", `allow = ["no_checks"]`, "a")+test("files", "", `a;expect_files = ["x"]`))
	w.expect(&fakeRuntime{}, "fail fail pass pass", "[no_checks]")
}

func TestWatchdogFilesAndProbesFailTheCase(t *testing.T) {
	runtime := onSeed(42, func(r *job.Result) {
		r.Probes = map[string]job.ProbeResult{"causal": {Finding: "token 3 sees token 4"}, "gradients": {Passed: true}}
	})
	w := newWorkspace(t, test("t", `probe "gradients" { run = run.a };probe "causal" { run = run.a }`, "a", "b")+
		test("not carried out", `probe "frozen" { run = run.a }`, "a"))
	w.expect(runtime, "fail fail", "token 3 sees token 4", "was not carried out")
	if got := [][]string{runtime.jobs[0].Probes, runtime.jobs[1].Probes}; !reflect.DeepEqual(got, [][]string{{"causal", "gradients"}, nil}) {
		t.Errorf("the jobs' probes are %v", got)
	}

	w = newWorkspace(t, test("t", aIsFine, "a;watchdog { threshold = 1 }"))
	w.expect(onSeed(42, func(r *job.Result) { r.WatchdogStep = 3 }), "fail", "above 1 for 3 steps in a row")
	w.expect(onSeed(42, func(r *job.Result) { r.MissingFiles = []string{"config.json"} }), "fail", "matches config.json")
}

func TestNaNAndUnmeasuredResultsNeverPass(t *testing.T) {
	external := "a;trainer = trainer.mine"
	w := newWorkspace(t, test("nan", `allow = ["nonfinite_loss"];assert { condition = !(run.a.train_loss > 1) }`, external)+
		test("unmeasured", `allow = ["nonfinite_loss"];assert { condition = alltrue([for g in run.a.grad_norm : g < 1]) }`, external)+
		test("tag", `allow = ["nonfinite_loss"];assert { condition = last(run.a.metric["train/acc"]) == 0.5 }`, external)+
		test("no tag", `allow = ["nonfinite_loss"];assert { condition = last(run.a.metric["acc"]) == 0.5 }`, external))
	runtime := onSeed(42, func(r *job.Result) {
		r.Loss[0], r.GradNorm, r.Unmeasured, r.Metrics = math.NaN(), nil, []string{"grad_norm"}, map[string][]float64{"train/acc": {0.5}}
	})
	w.expect(runtime, "fail error pass error", "depends on a NaN", "never gave grad_norm", "logged these tags: train/acc")
	if runtime.devices != 0 {
		t.Error("external runs asked for the device")
	}
}

func TestExpectError(t *testing.T) {
	expect := func(pattern string) string { return fmt.Sprintf("expect_error { matches = %q }", pattern) }
	runtime := &fakeRuntime{alter: func(_ context.Context, j job.Job, r *job.Result) error {
		if r.WeightsUnmoved = j.Seed == 1; j.Seed == 2 {
			return errors.New("token id 300 is beyond the vocabulary")
		}
		return nil
	}}
	w := newWorkspace(t, test("runtime", expect(`id \d+`)+";"+aIsFine, "a;seed = 2")+
		test("guard", expect("never moved"), "a;seed = 1")+
		test("refusal", expect("cannot split"), "a;parallel { sequence = 3 }")+
		test("no error", expect("."), "a")+
		test("another error", expect("memory"), "a;seed = 2")+
		test("checks still count", expect("never moved")+";assert { condition = run.a.steps == 0 }", "a;seed = 1")+
		test("unexpected", aIsFine, "a;seed = 2"))
	w.expect(runtime, "pass pass pass fail fail fail error", "Not checked", "did not happen", "Another error than the expected one")
}

func TestARunWaitsForTheResultsThatItReads(t *testing.T) {
	runtime := &fakeRuntime{}
	w := newWorkspace(t, test("t", aEqualsB, "b;resume_from = run.a.checkpoints[2]", "a;save_steps = 2")+
		test("missing", aEqualsB, "b;resume_from = run.a.checkpoints[1 + 2]", "a;save_steps = 2"))
	w.expect(runtime, "pass error", `Run "a" saved checkpoints at these steps: 2, 4.`)
	if len(runtime.jobs) != 2 || runtime.jobs[1].ResumeFrom != filepath.Join(runtime.jobs[0].OutputDir, "checkpoint-2") {
		t.Errorf("trained %+v", runtime.jobs)
	}
}

func TestTimeoutCostsOneCase(t *testing.T) {
	runtime := &fakeRuntime{alter: func(ctx context.Context, _ job.Job, _ *job.Result) error {
		if _, limited := ctx.Deadline(); limited {
			<-ctx.Done()
			return fmt.Errorf("%w; last output: waiting", context.Cause(ctx))
		}
		return nil
	}}
	w := newWorkspace(t, test("slow", `timeout = "1ms";`+aIsFine, "a")+test("same job", aIsFine, "a"))
	w.expect(runtime, "error pass", "Timed out", "timeout of 1ms; last output: waiting")
}

func TestInterruptIsNoExpectedError(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	runtime := &fakeRuntime{alter: func(ctx context.Context, _ job.Job, _ *job.Result) error { interrupt(); return ctx.Err() }}
	w := newWorkspace(t, test("first", `expect_error { matches = "." }`, "a")+test("second", aIsFine, "a"))
	report := interp.Run(ctx, w.plan(), runtime, w.options)
	if !report.Interrupted || report.Cases[0].Status != interp.Error || report.Cases[1].SkipReason != "interrupted" {
		t.Errorf("got %+v", report)
	}
}

func TestFailFastAndSkipTrainNothing(t *testing.T) {
	runtime := &fakeRuntime{}
	w := newWorkspace(t, test("skipped", `skip { reason = "no GPU" };`+aIsFine, "a")+test("fails", "")+test("left", aIsFine, "a"))
	w.options.FailFast = true
	w.expect(runtime, "skip fail skip", "(no GPU)")
	if runtime.jobs != nil || runtime.devices != 0 {
		t.Errorf("the runtime was used: %+v", runtime)
	}
}

func TestRepeatMeasuresMargins(t *testing.T) {
	runtime := &fakeRuntime{alter: func(_ context.Context, j job.Job, r *job.Result) error {
		r.Loss[3] = float64(j.Seed - 41) // 1, 2 and 3: a mean of 2 and a deviation of 1
		return nil
	}}
	w := newWorkspace(t, test("safe", "assert { condition = last(run.a.loss) < 12 && run.a.steps >= 4 }", "a;repeat = 3")+
		test("tight", "assert { condition = 2.5 > last(run.a.loss) }", "a;repeat = 3"))
	report := w.expect(runtime, "pass pass",
		"last(run.a.loss) < 12 has a margin of 10.0 standard deviations (10 ± 1 over 3 seeds)", "the same slack, 0, on all 3 seeds",
		"Warning: This bound may flake", "margin of 0.5 standard deviations", "Warning: With seed 44: Assertion failed")
	if len(runtime.jobs) != 3 || len(report.Cases[0].Diagnostics) != 0 || report.Cases[0].Runs["a (seed 43)"] == nil {
		t.Errorf("trained %d jobs, and got %+v", len(runtime.jobs), report.Cases[0])
	}
}

func TestSelection(t *testing.T) {
	w := newWorkspace(t, test("grid", `tags = [case.n < 2 ? "low" : "high"];matrix { n = range(40) }`))
	plan := w.plan()
	selected := func(s interp.Selection) (names []string) {
		cases, _ := s.Of(plan)
		for _, c := range cases {
			names = append(names, c.Name)
		}
		return names
	}
	for want, s := range map[string]interp.Selection{
		"grid[n=7]":           {Filter: "grid[n=7]"},
		"grid[n=0] grid[n=1]": {Tags: []string{"low", "absent"}},
		"grid[n=1]":           {Filter: `=1\d?\]`, Tags: []string{"low"}},
	} {
		if got := strings.Join(selected(s), " "); got != want {
			t.Errorf("%+v selects %s", s, got)
		}
	}
	for count := 1; count <= 50; count += 7 {
		var all []string
		for index := 1; index <= count; index++ {
			all = append(all, selected(interp.Selection{Shard: &interp.Shard{Index: index, Count: count}})...)
		}
		if slices.Sort(all); !slices.Equal(all, slices.Sorted(slices.Values(selected(interp.Selection{})))) {
			t.Errorf("%d shards hold %v", count, all)
		}
	}
}

func TestMutate(t *testing.T) {
	runtime := &fakeRuntime{}
	var mutants []string
	mutator := interp.Mutator{
		Faults:  []job.Fault{{Name: "raises"}, {Name: "lowers", Snippet: "equivalent {}"}, {Name: "idle"}, {Name: "elsewhere"}},
		Applies: func(fault string, j job.Job) bool { return fault != "elsewhere" && j.Seed != 1 },
		Run: func(ctx context.Context, j job.Job, fault string, progress func(job.Event)) (*job.Result, error) {
			mutants = append(mutants, fault)
			result, err := new(fakeRuntime).Run(ctx, j, progress)
			result.Loss[3] += map[string]float64{"raises": 5, "lowers": -1, "idle": 5}[fault]
			result.Mutated = fault != "idle"
			return result, err
		},
	}
	w := newWorkspace(t, test("blind", aIsFine, "a")+test("ceiling", "assert { condition = last(run.a.loss) < 3 }", "a", "b;seed = 1"))
	m := interp.Mutate(t.Context(), w.plan(), runtime, mutator, w.options)
	var fates []string
	for _, fault := range m.Faults {
		fates = append(fates, string(fault.Status))
	}
	if got := fmt.Sprint(fates, mutants, len(runtime.jobs)); got != "[caught survived not_applicable not_applicable] [raises lowers idle] 2" {
		t.Errorf("got %s", got)
	}
	w.expectOutput("by ceiling: Assertion failed (a.hcl:", "This would catch it: equivalent {}")

	failing := onSeed(42, func(r *job.Result) { r.WeightsUnmoved = true })
	if m := interp.Mutate(t.Context(), w.plan(), failing, mutator, w.options); len(m.Faults) > 0 {
		t.Error("faults were tried on tests that fail without them")
	}
}

func TestLocateDoesNotCallBatchesTheSameWhosePythonTokensDiffer(t *testing.T) {
	w := newWorkspace(t, test("t", aEqualsB, "a", "b;seed = 1"))
	w.options.Locate = func(context.Context, job.Job, job.Job, int, func(job.Event)) (job.Difference, error) {
		return job.Difference{}, nil
	}
	w.expect(onSeed(1, func(r *job.Result) { r.Loss[0], r.TokenDifference = 9, "token 3 differs" }), "fail", "Python tokenises or masks some samples otherwise")
	if strings.Contains(w.output.String(), "same batches") {
		t.Error(w.output.String())
	}
}

func TestAnythingHoldsOfAnEmptyListSoNoCheckMayRestOnOne(t *testing.T) {
	w := newWorkspace(t, test("vacuous", "assert { condition = alltrue([for l in run.a.eval_loss : l < 1]) }", "a")+
		test("guarded", "assert { condition = run.a.steps == 4 || isfinite(run.a.eval_loss) }", "a")+
		test("empty", "assert { condition = isfinite(run.a.eval_loss) }", "a;val_set_size = 0.1"))
	w.expect(&fakeRuntime{}, "error pass error", "it evaluates nothing", `Run "a" has no value of eval_loss`)
}
