package train

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/history"
)

func TestWeightsThatNeverMoveAreReported(t *testing.T) {
	for setting, want := range map[string]bool{
		`{}`:                                  false,
		`{"max_steps": 1, "warmup_steps": 1}`: true,
		// Every update is rounded away.
		`{"weights_precision": "bf16", "learning_rate": 1e-12}`: true,
	} {
		if got := train(t, setting).WeightsUnmoved; got != want {
			t.Errorf("%s: unmoved is %v", setting, got)
		}
	}
}

func TestAStepWithNoSupervisedTokenIsNaNAndHarmless(t *testing.T) {
	got := train(t, `{"shuffle": false, "micro_batch_size": 1, "max_steps": 2, "dataset": {"format": "tokens",
		"rows": [{"input_ids": [1, 2, 3], "labels": [-100, -100, -100]}, {"input_ids": [4, 5, 6]}]}}`)
	if !math.IsNaN(got.Loss[0]) || !(got.Loss[1] > 0) || !slices.Equal(got.SupervisedTokens, []int{0, 2}) {
		t.Errorf("loss %v on %v tokens", got.Loss, got.SupervisedTokens)
	}
}

func TestTheWatchdogWantsHighLossesInARow(t *testing.T) {
	if got := train(t, `{"watchdog": {"threshold": 1, "patience": 3}}`); got.WatchdogStep != 3 || len(got.Loss) != 3 {
		t.Errorf("stopped at step %d after %d steps", got.WatchdogStep, len(got.Loss))
	}
	w := newJob(t, `{"watchdog": {"threshold": 5, "patience": 2}}`).Watchdog
	if watchdogTrips(w, []history.Step{{Loss: 9}, {Loss: 5}, {Loss: 9}}) || !watchdogTrips(w, []history.Step{{Loss: 9}, {Loss: history.Number(math.NaN())}}) {
		t.Error("want it reset by a low loss, and tripped by NaN")
	}
}

func TestAJobTooLargeForMemoryIsRefusedBeforeItIsMade(t *testing.T) {
	wantError(t, "too large for memory", `{"model": {"hidden_size": 65536, "heads": 512, "intermediate_size": 262144, "layers": 100}}`)
	wantError(t, "too large for memory", `{"micro_batch_size": 65536, "sequence_len": 131072, "pad_to_sequence_len": true}`)
}

func TestDropoutDropsItsShareAndScalesTheRest(t *testing.T) {
	tr := startTrainer(t, newJob(t, neoX(`"hidden_dropout": 0.25`), `{"sequence_len": 128, "dataset": {"num_rows": 1}, "micro_batch_size": 1}`), 0)
	embed := func(training bool) []float32 {
		pass := tr.Forward(tr.nextBatches()[0], engine.Mode{Dropout: training, Backward: true})
		defer pass.Release()
		return pass.Activations(0).Floats()
	}
	plain, first := embed(false), embed(true)
	tr.Steps = append(tr.Steps, history.Step{})
	second := embed(true)
	var dropped, twice float64
	for i, x := range first {
		if x != 0 && math.Abs(float64(x/plain[i])-4./3) > 1e-6 {
			t.Fatalf("%g became %g", plain[i], x)
		}
		if x == 0 {
			if dropped++; second[i] == 0 {
				twice++
			}
		}
	}
	// Within four standard deviations of 4,096 draws, and independent between steps.
	if share, again := dropped/float64(len(first)), twice/dropped; math.Abs(share-0.25) > 0.027 || math.Abs(again-0.25) > 0.054 {
		t.Errorf("dropped %.3f, and %.3f of those again in the next step", share, again)
	}
}

func TestSoundRunsPassEveryProbe(t *testing.T) {
	const probed = `{"sample_packing": true, "sequence_len": 64, "probes": ["causal", "export", "frozen", "gradients", "isolation"]}`
	for _, settings := range [][]string{
		{`{"export": "model", "precision": "bf16", "weights_precision": "bf16"}`},
		{`{"export": "model"}`, neoX(`"pos_emb": "rpe", "attention_config": ["bigbird", "gmlp"], "hidden_dropout": 0.1`)},
		{`{"export": "merged", "lora": {"quantize": "nf4"}, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`, withLoRA, ofFamily("gpt2")},
	} {
		t.Run(fmt.Sprint(settings), func(t *testing.T) {
			got := train(t, append([]string{probed}, settings...)...)
			for kind, probe := range got.Probes {
				if t.Log(kind, probe.Finding); !probe.Passed {
					t.Errorf("%s failed", kind)
				}
			}
			if len(got.Probes) != 5 || got.Mutated {
				t.Errorf("%d probes; mutated %v", len(got.Probes), got.Mutated)
			}
		})
	}
}

func TestWeightsThatTheLastUpdateSpoilsAreNamed(t *testing.T) {
	const overflows = `{"max_steps": 1, "optimizer": "sgd", "weights_precision": "fp16", "weight_decay": 1e9}`
	for _, layout := range []string{`{}`, `{"parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`} {
		if got := train(t, overflows, layout); !strings.Contains(got.NonfiniteWeights, "embed_tokens.weight") {
			t.Errorf("%s: got %q", layout, got.NonfiniteWeights)
		}
		if got := train(t, overflows, layout, `{"weight_decay": 1}`); got.NonfiniteWeights != "" {
			t.Errorf("%s: got %q", layout, got.NonfiniteWeights)
		}
	}
}

func TestIsolationKeepsTrainingAndEvaluationSamplesApart(t *testing.T) {
	got := train(t, withPacking, `{"probes": ["isolation"],
		"dataset": {"format": "tokens", "rows": [{"input_ids": [1, 2, 3]}, {"input_ids": [4, 5, 6, 7]}]},
		"eval_dataset": {"format": "tokens", "split": "train", "rows": [{"input_ids": [9, 8, 7, 6, 5]}, {"input_ids": [3, 2]}]}}`)
	if probe := got.Probes["isolation"]; !probe.Passed {
		t.Error(probe.Finding)
	}
}
