package audit_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/baseline"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
)

func rerunOf(t *testing.T, dir, file string, ranks int) baseline.Rerun {
	return func(nudge float64, seed int) (*facts.Run, error) {
		j := observedJob(4)
		j.OutputDir = fork(t, dir, ranks, observer.Request{StopAfter: 4, SkipProbes: true, Compares: true, Nudge: nudge, NudgeSeed: seed}, file)
		return recordedRun(t, j), nil
	}
}

// takeRecord goes through a file, as a user's record does.
func takeRecord(t *testing.T, dir, file string, ranks int) *baseline.Record {
	run, _ := rerunOf(t, dir, file, ranks)(0, 0)
	taken, err := baseline.Take(run)
	must(t, err)
	path := filepath.Join(t.TempDir(), "record.json")
	must(t, taken.Write(path))
	taken, err = baseline.Read(path)
	must(t, err)
	return taken
}

func compared(t *testing.T, old *baseline.Record, dir, file string, ranks int) *facts.Run {
	rerun := rerunOf(t, dir, file, ranks)
	run, _ := rerun(0, 0)
	run.Against = baseline.Compare(old, run, rerun)
	return run
}

const byFormula = "(q @ k.mT / 4).masked_fill(torch.ones(LENGTH, LENGTH).to(q).triu(1).bool(), -torch.inf).softmax(-1) @ v"

// Each case is a change to a right script, with the first thing that it changes.
var changes = []struct {
	name, file   string
	both, edits  []string
	what, detail string
}{
	{name: "nothing", file: "recorded.py"},
	{name: "unseeded", file: "recorded.py", both: []string{"torch.manual_seed(0)\n", ""}},
	{name: "another kernel", file: "recorded.py", edits: []string{"F.scaled_dot_product_attention(q, k, v, is_causal=True)", byFormula}},
	{name: "another kernel in bf16", file: "recorded.py", both: []string{"enabled=False", "enabled=True"}, edits: []string{"F.scaled_dot_product_attention(q, k, v, is_causal=True)", byFormula}},
	{name: "other micro-batches", file: "recorded.py", edits: []string{"MICRO_BATCH = 4", "MICRO_BATCH = 2"}},
	{name: "rows reversed", file: "recorded.py", edits: []string{"[ids, labels])", "[ids, labels]).flip(1)"}},
	{name: "another name", file: "recorded.py", edits: []string{"self.mix, ", "self.output, ", "self.mix(", "self.output("}},
	{name: "another order of summing in the optimiser", file: "recorded.py", edits: []string{"weight_decay=0.1", "weight_decay=0.1, foreach=True"}},

	{name: "later rows", file: "recorded.py", edits: []string{"manual_seed(step)", "manual_seed(min(step, 1))"}, what: "its rows", detail: "of which 4 are others"},
	{name: "one more token", file: "recorded.py", edits: []string{"labels[:, :3]", "labels[:, :2]"}, what: "the tokens that are trained", detail: "36 supervised tokens, and this run 40"},
	{name: "one more token in bf16", file: "recorded.py", both: []string{"enabled=False", "enabled=True"}, edits: []string{"labels[:, :3]", "labels[1:, :3] = labels[0, :2]"}, what: "the tokens that are trained"},
	{name: "another divisor", file: "recorded.py", edits: []string{"/ count", "/ (count + 4)"}, what: "the weights of its tokens", detail: "0.9 times as large"},
	{name: "frozen", file: "recorded.py", edits: []string{"optimizer =", "model.mix.requires_grad_(False)\noptimizer ="}, what: "the tensors that are trained", detail: "Only the record trains mix.bias [16] and mix.weight"},
	{name: "another start", file: "recorded.py", edits: []string{"optimizer =", "model.mix.weight.data *= 2\noptimizer ="}, what: "the weights that it starts from", detail: "mix.weight"},
	{name: "another scale of attention", file: "recorded.py", edits: []string{"is_causal=True", "is_causal=True, scale=0.26"}, what: "a layer's output", detail: "another output is mix"},
	{name: "a cut in the graph", file: "recorded.py", edits: []string{"(q, k, v,", "(q, k.detach(), v,"}, what: "its gradients", detail: "qkv.weight"},
	{name: "another limit", file: "recorded.py", edits: []string{"parameters(), 0.2)", "parameters(), 0.1)"}, what: "its clipping", detail: "norm of 0.1, and in the record 0.2"},
	{name: "a longer schedule", file: "recorded.py", edits: []string{"step / 10", "step / 20"}, what: "the optimiser's settings", detail: "lr is 0.0095, and in the record 0.009"},
	{name: "decay", file: "recorded.py", edits: []string{"weight_decay=0.1", "weight_decay=0.01"}, what: "the optimiser's settings", detail: "weight_decay is 0.01, and in the record 0.1"},
	{name: "another optimiser", file: "recorded.py", edits: []string{"AdamW(", "Adamax("}, what: "its update", detail: "is Adamax, and in the record AdamW"},
	{name: "shorter", file: "recorded.py", edits: []string{"range(6)", "range(2)"}, what: "its length"},
	{name: "images on another scale", file: "images.py", edits: []string{"model(images)", "model(images / 2)"}, what: "its rows", detail: "0.5 times the record's"},
}

func TestARunIsHeldAgainstItsRecord(t *testing.T) {
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			old := takeRecord(t, script{file: c.file, edits: c.both}.write(t), c.file, 0)
			a := compared(t, old, script{file: c.file, edits: slices.Concat(c.both, c.edits)}.write(t), c.file, 0).Against
			switch d := a.Departure; {
			case c.what == "" && (d != nil || a.Agreeing != 4):
				t.Errorf("%d steps agree; %s %+v", a.Agreeing, a.Unchecked, d)
			case c.what != "" && (d == nil || d.What != c.what || !strings.Contains(d.Evidence, c.detail)):
				t.Errorf("%s %+v", a.Unchecked, d)
			}
		})
	}
}

// The file was written by the first release that had --record, on a CPU.
func TestVersion1OfARecordStillServes(t *testing.T) {
	t.Parallel()
	const path = "testdata/records/version1.json"
	old, err := baseline.Read(path)
	if *update && err != nil {
		old = takeRecord(t, script{file: "recorded.py"}.write(t), "recorded.py", 0)
		err = old.Write(path)
	}
	must(t, err)
	if a := compared(t, old, script{file: "recorded.py"}.write(t), "recorded.py", 0).Against; a.Agreeing != 4 {
		t.Errorf("%+v %+v", a, a.Departure)
	}
}

func TestOtherRandomNumbersAreNoDifference(t *testing.T) {
	t.Parallel()
	old := takeRecord(t, script{file: "recorded.py"}.write(t), "recorded.py", 0)
	old.Generators["tpu"] = 1
	a := compared(t, old, script{file: "recorded.py", edits: []string{"manual_seed(0)", "manual_seed(1)"}}.write(t), "recorded.py", 0).Against
	if a.Departure != nil || !strings.Contains(a.Unchecked, "other random numbers from the same seed") {
		t.Errorf("%+v %+v", a, a.Departure)
	}
}

func TestAScriptThatDoesNotRepeatIsToldSo(t *testing.T) {
	t.Parallel()
	for edit, want := range map[string]string{"manual_seed(step)": "<nil>", "manual_seed(os.getpid() + step)": "at step 1, they take other rows"} {
		dir := script{file: "recorded.py", edits: []string{"manual_seed(step)", edit, "import torch\n", "import os, torch\n"}}.write(t)
		if err := baseline.CheckRepeatable(takeRecord(t, dir, "recorded.py", 0), rerunOf(t, dir, "recorded.py", 0)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s: %v", edit, err)
		}
	}
}

func TestARecordOfOneRankServesForTwo(t *testing.T) {
	t.Parallel()
	old := takeRecord(t, script{file: "recorded.py"}.write(t), "recorded.py", 0)
	if a := compared(t, old, script{file: "recorded.py"}.write(t), "recorded.py", 2).Against; a.Agreeing != 4 {
		t.Errorf("%+v %+v", a, a.Departure)
	}
}
