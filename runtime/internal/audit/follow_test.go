package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/follow"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/job"
)

// followed runs a script to its end as a real run, with a window after every so many steps.
func followed(t *testing.T, dir string, ranks, every int, args ...string) (_ *job.Audit, notes []string) {
	judge := follow.NewJudge(fork(t, dir, ranks, observer.Request{Every: every, SkipProbes: true}, args...))
	judge.Finish()
	result, notes := judge.Result()
	if result == nil {
		return &job.Audit{}, notes
	}
	return result.Audit, notes
}

func alarms(found *job.Audit) (text string) {
	for _, f := range found.Findings {
		if f.Severity != job.Note {
			text += fmt.Sprintf("%s %s at %d;", f.Severity, f.Rule, f.Steps[0])
		}
	}
	return text
}

func TestALateBugIsFoundInARealRun(t *testing.T) {
	for _, c := range []struct {
		bug   string
		ranks int
		want  string
	}{
		{"epochs=4", 0, ""}, {"epochs=2", 2, ""},
		{"evaluates_with_dropout=150", 0, "error eval_in_train_mode at 200;"}, {"saves_no_weights=400", 0, "error saved_weights at 400;"},
		{"keeps_the_order=150", 0, "error repeated_order at 200;"}, {"stays_in_eval_mode=150", 0, "error eval_mode at 201;"},
		{"forgets_moments=150", 0, "error optimizer_state at 201;"}, {"overflows=150", 0, "error nonfinite at 152;error saved_weights at 200;"},
		{"never_zeroes=150", 0, "error wrong_accumulation at 162;"}, {"drifts=150", 2, "error ranks_diverge at 161;"},
	} {
		t.Run(c.bug, func(t *testing.T) {
			t.Parallel()
			if found, notes := followed(t, script{file: "long.py"}.write(t), c.ranks, 80, "long.py", c.bug); alarms(found) != c.want || notes != nil || len(found.Held) < 12 {
				t.Errorf("%s %s\n%s", alarms(found), notes, messages(found))
			}
		})
	}
}

func TestANewModelMayStartWithoutMoments(t *testing.T) {
	t.Parallel()
	dir := script{file: "long.py", edits: []string{"    if not has(\"keeps_the_order\"):", `    wrapped = model = nn.Sequential(nn.Linear(8, 2, bias=False)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())
    if not has("keeps_the_order"):`}}.write(t)
	if found, _ := followed(t, dir, 0, 80, "long.py"); alarms(found) != "" || !strings.Contains(found.Seen[len(found.Seen)-1], "of 400 steps") {
		t.Errorf("%s\n%s", found.Seen, messages(found))
	}
}

var fortySteps = strings.NewReplacer("= 2, 6", "= 2, 40", "max_steps=8", "max_steps=40", "max_steps=6", "max_steps=40", "range(6)", "range(40)", "range(8):", "range(40):", "trl.DPOTrainer(", "(trainer := trl.DPOTrainer(", "tokenizer()).train()", "tokenizer())).train()")

// writeState finds the trained weights, whatever the script calls them. The random state shows any draw of ours.
const writeState = `
import gc, torch
gc.collect()
weights = {repr(each.tolist()) for each in gc.get_objects() if type(each) is torch.nn.Parameter and each.requires_grad and not each.is_meta}
with open("state", "w") as file:
    print(sorted(weights), torch.get_rng_state().tolist(), file=file)
`

// lengthened puts some lines before a script.
func lengthened(t *testing.T, s script, first string) (dir string) {
	dir = s.write(t)
	must(t, os.WriteFile(filepath.Join(dir, s.file), []byte(first+fortySteps.Replace(read(t, filepath.Join(dir, s.file)))+writeState), 0o644))
	return dir
}

// stateAfter is that of a run which nothing records.
func stateAfter(t *testing.T, s script) string {
	dir := lengthened(t, s, "from trainspec_observer.windows import guard; guard.has_given_up = True\n")
	if found, _ := followed(t, dir, 0, 5, s.file); found.Held != nil {
		t.Fatal("it was recorded")
	}
	return read(t, filepath.Join(dir, "state"))
}

func TestARightRunGetsNoAlarmAndKeepsItsBits(t *testing.T) {
	for _, name := range []string{"gpt_bf16", "gpt_fp16", "gpt_compiled", "images", "gan", "lightning", "trainer_lora", "trl_dpo", "ranker_accumulates"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := named(t, name)
			dir := lengthened(t, s, "")
			found, notes := followed(t, dir, 0, 5, s.file)
			if alarms(found) != "" || notes != nil || !slices.Contains(found.Held, "wrong_update") {
				t.Errorf("%s\n%s", notes, messages(found))
			}
			if deviceFor(0) == "cpu" && read(t, filepath.Join(dir, "state")) != stateAfter(t, s) {
				t.Error("the weights, buffers or random state differ")
			}
		})
	}
}

// breakAt has a method of the observer raise at one of its calls.
const breakAt = `import itertools, trainspec_observer.hooks, trainspec_observer as o
calls, whole = itertools.count(), o.%[1]s
o.%[1]s = lambda *args, **kwargs: 1 / 0 if next(calls) == 3 else whole(*args, **kwargs)
`

func TestARealRunOutlivesAFailureOfTheObserver(t *testing.T) {
	want := stateAfter(t, named(t, "gpt"))
	for _, method := range []string{
		"forward.Forward.begin", "forward.Forward.saw", "forward.Call.mark_outputs", "backward.Pass.attach", "backward.Pass._reach", "backward.Pass.record",
		"step.Step.__init__", "step.Step.record", "windows.timetable.Timetable.stepped", "windows.store.Store.put", "windows.lookout.Lookout._open", "watcher.Watcher._use_gradients",
	} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			s := named(t, "gpt")
			dir := lengthened(t, s, fmt.Sprintf(breakAt, method))
			if found, notes := followed(t, dir, 0, 5, s.file); alarms(found) != "" || !strings.Contains(fmt.Sprint(notes), "ZeroDivisionError") {
				t.Errorf("%s\n%s", notes, messages(found))
			}
			if deviceFor(0) == "cpu" && read(t, filepath.Join(dir, "state")) != want {
				t.Error("the weights, buffers or random state differ")
			}
		})
	}
}

// The run ends within a window, and after a save.
func TestARealRunsModelIsNotKeptAlive(t *testing.T) {
	for _, next := range []string{"gc.collect()", "nn.Linear(2, 2)"} {
		t.Run(next, func(t *testing.T) {
			t.Parallel()
			freed := "import gc, weakref\nweight = weakref.ref(model[0].weight)\ndel model, wrapped, optimizer\n" + next + "\nassert weight() is None\nif ranks > 1:"
			dir := script{file: "long.py", edits: []string{"if ranks > 1:", freed}}.write(t)
			if found, notes := followed(t, dir, 0, 1000, "long.py", "epochs=2"); !slices.Contains(found.Held, "saved_weights") || notes != nil {
				t.Errorf("%+v %s", found, notes)
			}
		})
	}
}
