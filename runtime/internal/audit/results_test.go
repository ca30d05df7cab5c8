package audit_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/job"
)

// Two ranks may print on one line.
var printedNumbers = regexp.MustCompile(`step=\d+ loss=\S+ grad_norm=\S+ supervised_tokens=\d+`)

// The expected numbers are those that the script printed for itself.
func TestResultsAreTheScriptsOwn(t *testing.T) {
	for _, name := range []string{"gpt", "gpt_bf16", "gpt_fp16", "gpt_ddp", "gpt_fsdp2", "gpt_compiled_with_loss", "gpt_fused_loss", "gpt_clips_by_hand"} {
		s, run := named(t, name), watched(t, name, observedJob(4))
		output, err := os.ReadFile(filepath.Join(recorded(t, name), job.LogName))
		must(t, err)
		result, losses, lines := audit.Result(run), make([]float64, 4), 0
		for _, line := range printedNumbers.FindAllString(string(output), -1) {
			var step, tokens int
			var loss, norm float64
			_, err := fmt.Sscanf(line, "step=%d loss=%g grad_norm=%g supervised_tokens=%d", &step, &loss, &norm, &tokens)
			if must(t, err); step > 4 {
				continue
			}
			losses[step-1], lines = losses[step-1]+loss/float64(max(1, s.ranks)), lines+1
			got := result.GradNorm[step-1]
			if bothSkipped := got-got != 0 && norm-norm != 0; !bothSkipped && !(math.Abs(got/norm-1) < 1e-5) || result.SupervisedTokens[step-1] != tokens {
				t.Errorf("%s, step %d: the norm is %g with %d tokens, want %g with %d", name, step, got, result.SupervisedTokens[step-1], norm, tokens)
			}
		}
		if lines != 4*max(1, s.ranks) || !slices.EqualFunc(result.Loss, losses, func(a, b float64) bool { return math.Abs(a/b-1) < 1e-6 }) {
			t.Errorf("%s: the losses are %v, want %v from %d lines", name, result.Loss, losses, lines)
		}
	}
}

func TestASumThatIsDividedLaterGivesTheMeanLoss(t *testing.T) {
	want, got := audit.Result(watched(t, "gpt", observedJob(4))), audit.Result(watched(t, "gpt_divides_gradients", observedJob(4)))
	if math.Abs(got.Loss[3]/want.Loss[3]-1) > 1e-5 || math.Abs(got.GradNorm[3]/want.GradNorm[3]-1) > 1e-5 {
		t.Errorf("got %v and %v, want %v and %v", got.Loss, got.GradNorm, want.Loss, want.GradNorm)
	}
}

func TestAWarmupByEpochIsNoUnmovedModel(t *testing.T) {
	for schedule, want := range map[string]bool{"1e-3)\ntorch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: epoch / 5": false, "0.0": true} {
		j := observedJob(4)
		j.OutputDir = script{file: "steps.py", edits: []string{"Adam(model.parameters()", "Adam(model.parameters(), " + schedule}}.record(t, observer.Request{})
		if result := audit.Result(recordedRun(t, j)); result.WeightsUnmoved != want || slices.Contains(result.Audit.Held, "wrong_update") {
			t.Errorf("with %s, the weights are unmoved: %v, and these held: %v", schedule, result.WeightsUnmoved, result.Audit.Held)
		}
	}
}

func TestAnOptimizerThatFirstGathersStatisticsIsNoUnmovedModel(t *testing.T) {
	for update, want := range map[string]bool{"p -= (group['calls'] > 10) * group": false, "p = p - group": true} {
		j := observedJob(4)
		j.OutputDir = script{file: "muon.py", edits: []string{
			"optimizers = [torch.optim.Adam(others), ", "for p in others:\n    p.requires_grad = False\noptimizers = [",
			"            for p in group[", "            group['calls'] = group.get('calls', 0) + 1\n            for p in group[", "p -= group", update,
		}}.record(t, observer.Request{StopAfter: 4})
		if result := audit.Result(recordedRun(t, j)); result.WeightsUnmoved != want {
			t.Errorf("with %s, the weights are unmoved: %v", update, result.WeightsUnmoved)
		}
	}
}

func TestDataFigures(t *testing.T) {
	// Each of 4 steps has 2 micro-batches of 2 rows, each a pack of 5 and 7 tokens whose first is masked.
	result := audit.Result(watched(t, "gpt_packed", observedJob(4)))
	want := job.DataSummary{Rows: 32, Tokens: 192, SupervisedTokens: 160, PackingEfficiency: 1, LengthMin: 5, LengthP50: 5, LengthP90: 7, LengthP99: 7, LengthMax: 7}
	if result.Data != want || !slices.Contains(result.Unmeasured, "data.truncated_rows") {
		t.Errorf("got %+v without %v", result.Data, result.Unmeasured)
	}
	if d := audit.Result(watched(t, "pad_masks_eos", observedJob(4))).Data; d.UnsupervisedEOSRows != 16 {
		t.Errorf("with every end token masked, got %+v", d)
	}
	for name, want := range map[string]int{"trainer_two_turns": 0, "mask_spills": 16} {
		result := audit.Result(watched(t, name, observedJob(4)))
		if result.Data.SupervisedPromptRows != want || want > 0 != strings.Contains(fmt.Sprint(result.Notes), "a user's turn supervised") {
			t.Errorf("%s: got %+v and %q", name, result.Data, result.Notes)
		}
	}
	if result := audit.Result(watched(t, "images", observedJob(4))); result.SupervisedTokens != nil || result.Data.Rows != 0 || len(result.Loss) != 4 {
		t.Errorf("without tokens, got %+v", result)
	}
}

func TestBatchesAreDecoded(t *testing.T) {
	batches := audit.Batches(watched(t, "trainer_packed", observedJob(4)))
	if len(batches) != 4 || len(batches[0].Rows) != 2 || len(batches[0].Rows[0]) != 2 {
		t.Fatalf("got %+v", batches)
	}
	spans := batches[0].Rows[0][1].Spans
	if len(spans) != 2 || spans[0].Supervised || !strings.HasSuffix(spans[0].Text, "<assistant>") || !spans[1].Supervised || !strings.HasSuffix(spans[1].Text, "</s>") {
		t.Errorf("got %+v", spans)
	}
}

func TestProbes(t *testing.T) {
	for _, c := range []struct{ script, probe, want string }{
		{"gpt", "causal", "passed"}, {"no_causal_mask", "causal", "failed"}, {"gpt_masked_model", "causal", "failed"}, {"images", "causal", "unanswered"},
		{"gpt_packed", "isolation", "passed"}, {"packs_attend", "isolation", "failed"}, {"positions_run_on", "isolation", "failed"}, {"gpt", "isolation", "unanswered"},
		{"gpt", "gradients", "passed"}, {"fused_weight_gradient", "gradients", "failed"}, {"recomputed_with_other_dropout", "gradients", "failed"},
		{"detached_branch", "gradients", "failed"}, {"gpt_fsdp2", "gradients", "passed"},
		{"trainer_lora", "frozen", "passed"}, {"gpt_fsdp2", "frozen", "passed"}, {"layer_left_out", "frozen", "failed"}, {"adapter_saved_as_zero", "frozen", "failed"},
	} {
		j := observedJob(4)
		j.Probes = []string{c.probe}
		result, got := audit.Result(watched(t, c.script, j)).Probes[c.probe], "failed"
		if result.Passed {
			got = "passed"
		} else if result.Unanswered {
			got = "unanswered"
		}
		if got != c.want {
			t.Errorf("%s on %s %s: %s", c.probe, c.script, got, result.Finding)
		}
	}
}

// gpt.py's rate falls linearly from 1e-3 over 6 steps, and home_made_norm_decayed decays a gain.
func TestTheScriptIsHeldToWhatTheRunDeclares(t *testing.T) {
	for _, c := range []struct {
		script, declared string
		set              func(*job.Job)
		want             string
	}{
		{"gpt", "learning_rate lr_scheduler lr_decay_steps", func(j *job.Job) { j.LRDecaySteps = 6 }, ""},
		{"gpt", "learning_rate lr_scheduler", func(*job.Job) {}, ""},
		{"gpt", "learning_rate", func(j *job.Job) { j.LRScheduler = "cosine" }, ""},
		{"gpt_fp16", "learning_rate lr_scheduler lr_decay_steps", func(j *job.Job) { j.LRDecaySteps = 12 }, ""},
		{"gpt", "weight_decay", func(*job.Job) {}, ""},
		{"gpt", "learning_rate", func(j *job.Job) { j.LearningRate = 2e-3 }, "error wrong_schedule"},
		{"gpt", "lr_scheduler", func(j *job.Job) { j.LRScheduler = "cosine" }, "error wrong_schedule"},
		{"gpt", "lr_scheduler", func(j *job.Job) { j.LRScheduler = "constant" }, "error wrong_schedule"},
		{"gpt", "lr_scheduler lr_decay_steps", func(j *job.Job) { j.LRDecaySteps = 12 }, "error wrong_schedule"},
		{"gpt", "lr_scheduler", func(j *job.Job) { j.Observation.Stop = false }, "error wrong_schedule"},
		{"gpt", "warmup_steps", func(j *job.Job) { j.WarmupSteps = 2 }, "error wrong_schedule"},
		{"gpt", "", func(j *job.Job) { j.ResumeFrom = "/checkpoint" }, "error optimizer_state"},
		{"trainer", "learning_rate lr_scheduler warmup_steps", func(j *job.Job) { j.WarmupSteps = 1 }, ""},
		{"home_made_norm_decayed", "weight_decay", func(*job.Job) {}, "error decayed_gains"},
	} {
		j := observedJob(4)
		j.LearningRate, j.LRScheduler, j.Observation.Declared = 1e-3, "linear", strings.Fields(c.declared)
		c.set(j)
		found, got := audit.Audit(watched(t, c.script, j)).Findings, ""
		for _, f := range found {
			got += fmt.Sprint(f.Severity, " ", f.Rule)
		}
		if got != c.want {
			t.Errorf("%s with %s: found %+v, want %q", c.script, c.declared, found, c.want)
		}
	}
}

func TestDifference(t *testing.T) {
	for _, c := range []struct {
		candidate     string
		step          int
		rows, tensors string
	}{
		{"gpt_compiled_with_loss", 1, "", "any"},
		{"gpt_shuffled_otherwise", 1, "the same 16 rows, only in another order", ""},
		{"reseeded_every_step", 2, "the rows differ from step 2 on", ""},
		{"padding_as_target", 1, "the same rows, but other labels", ""},
		{"fused_weight_gradient", 1, "", "head.weight"},
		{"gpt_divides_gradients", 3, "", ""},
	} {
		d, err := audit.Difference(watched(t, "gpt", observedJob(4)), watched(t, c.candidate, observedJob(4)), c.step)
		must(t, err)
		var tensors []string
		for _, tensor := range d.Tensors {
			tensors = append(tensors, tensor.Name)
		}
		if c.rows == "" != (d.Batches == "") || !strings.Contains(d.Batches, c.rows) || c.tensors != "any" && strings.Join(tensors, " ") != c.tensors {
			t.Errorf("against %s: %+v", c.candidate, d)
		}
	}
}

func TestAScriptThatEndsWithEveryStepSkippedDoesNotPass(t *testing.T) {
	j := observedJob(4)
	j.OutputDir = script{file: "gpt.py", edits: edits(inFP16, []string{"2.0**19", "2.0**60"})}.record(t, observer.Request{})
	if found := audit.Audit(recordedRun(t, j)); !strings.HasPrefix(found.Blind, "no step was taken") || len(found.Findings) > 0 {
		t.Errorf("%+v", found)
	}
}

func TestAnAuditThatCannotSeeTheModelSaysSo(t *testing.T) {
	for name, s := range map[string][]string{
		"it ends before it can run uncompiled": edits(compiledStep, []string{"full_rows(32)", "full_rows(8)"}),
		"it runs only compiled":                edits(compiledStep, []string{"    return toy.cross", "    assert torch.compiler.is_compiling()\n    return toy.cross"}),
	} {
		j := observedJob(4)
		j.OutputDir = script{file: "steps.py", edits: s}.record(t, observer.Request{})
		if found := audit.Audit(recordedRun(t, j)); !strings.HasPrefix(found.Blind, "no forward pass was seen") || slices.Contains(found.Held, "sees_future") {
			t.Errorf("%s: %+v", name, found)
		}
	}
}
