package train

import (
	"fmt"
	"math"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// prefer trains the recorded DPO case, with settings laid over it.
func prefer(t *testing.T, name string, settings ...string) *job.Result {
	t.Helper()
	return finish(t, startTrainer(t, readReference(t, name).job(t, settings...), 0))
}

func TestDPOFollowsTRLHoweverItsStepIsSplit(t *testing.T) {
	for _, setting := range []string{
		`{"micro_batch_size": 4, "gradient_accumulation_steps": 1, "gradient_checkpointing": true}`,
		`{"micro_batch_size": 1, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`,
		`{"parallel": {"data": 1, "sequence": 2, "ring": "batch_zigzag", "zero_stage": 2}}`,
	} {
		for _, name := range []string{"dpo", "dpo_from_adapter"} {
			t.Run(name+setting, func(t *testing.T) { readReference(t, name).wantCurves(t, prefer(t, name, setting)) })
		}
	}
}

func TestResumedDPOKeepsItsFirstReference(t *testing.T) {
	for _, name := range []string{"dpo", "dpo_from_adapter", "dpo_reference"} {
		t.Run(name, func(t *testing.T) {
			saved := prefer(t, name, `{"save_steps": 7}`).Checkpoints[7]
			readReference(t, name).wantCurves(t, prefer(t, name, resumeFrom(saved)))
		})
	}
}

func TestDPOStartsAtLog2InAnyPrecisionAndWithDropout(t *testing.T) {
	for _, setting := range []string{`{"precision": "bf16"}`, `{"precision": "fp16"}`, withLoRA} {
		got := prefer(t, "dpo", setting, `{"max_steps": 6, "shuffle": true, "eval_on_start": true}`)
		wantClose(t, "first losses", []float64{got.Loss[0], got.EvalLoss[0]}, []float64{math.Ln2, math.Ln2}, 1e-5)
		if got.EvalLoss[1] >= got.EvalLoss[0] {
			t.Errorf("%s: the evaluation loss went from %g to %g", setting, got.EvalLoss[0], got.EvalLoss[1])
		}
	}
}

func TestDPOPassesTheProbes(t *testing.T) {
	j := readReference(t, "dpo_lora").job(t, `{"max_steps": 3, "export": "adapter", "probes": ["gradients", "causal", "frozen", "export"]}`)
	result, err := Run(t.Context(), testDevice(t), Task{Job: j}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range j.Probes {
		if probe := result.Probes[kind]; !probe.Passed {
			t.Errorf("%s: %+v", kind, probe)
		}
	}
}

func TestWhatDPOCannotDoIsRefused(t *testing.T) {
	const dpo = `{"dpo": {"beta": 0.1, "loss": "sigmoid"}}`
	pairs := func(second string) string {
		return fmt.Sprintf(`{"dataset": {"format": "preference", "num_rows": 0, "rows": [{"prompt": "a", "chosen": "b", "rejected": "c"}, %s]}}`, second)
	}
	good := pairs(`{"prompt": "a", "chosen": "c", "rejected": "b"}`)
	wantError(t, "go together", dpo)
	wantError(t, "go together", good)
	wantError(t, "sample_packing", dpo, good, withPacking)
	wantError(t, "row 2", dpo, pairs(`{"prompt": "a", "chosen": "b"}`))
	wantError(t, "vocabulary", dpo, good, fmt.Sprintf(`{"dpo": {"reference": {"source": %q}}}`, readReference(t, "llama").checkpoint(t)))
}
