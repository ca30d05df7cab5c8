package train

import (
	"maps"
	"slices"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

// These tests hold each shortcut that is taken for speed against the long way round.

const withDecay = `{"weight_decay": 0.5, "val_set_size": 0.2}`

func TestBucketedWeightsEqualSeparateOnes(t *testing.T) {
	for name, setting := range map[string]string{
		"with biases": ofFamily("qwen2"),
		"with ZeRO":   `{"micro_batch_size": 2, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`,
	} {
		t.Run(name, func(t *testing.T) {
			separate := startTask(t, Task{Job: newJob(t, withDecay, setting), options: engine.Options{BucketLimit: 1}})
			bucketed := startTrainer(t, newJob(t, withDecay, setting), 0)
			if bucketed.Buckets() > len(bucketed.Model.Stages())+1 || separate.Buckets() != len(separate.Model.Weights) {
				t.Fatalf("there are %d and %d buckets", bucketed.Buckets(), separate.Buckets())
			}
			got, want := finish(t, bucketed), finish(t, separate)
			wantSameCurves(t, got, want, 1e-5)
			if got.StateBytesPerRank != want.StateBytesPerRank {
				t.Errorf("a rank holds %d bytes, want %d", got.StateBytesPerRank, want.StateBytesPerRank)
			}
		})
	}
}

func TestAStepWithNoSupervisedTokenDoesNotReuseTheLastGradient(t *testing.T) {
	got := train(t, `{"shuffle": false, "micro_batch_size": 1, "max_steps": 2, "dataset": {"format": "tokens",
		"rows": [{"input_ids": [4, 5, 6]}, {"input_ids": [1, 2, 3], "labels": [-100, -100, -100]}]}}`)
	if !(got.GradNorm[0] > 0) || got.GradNorm[1] != 0 {
		t.Errorf("the gradient norms are %v", got.GradNorm)
	}
}

func TestLogitsInChunksEqualLogitsAtOnce(t *testing.T) {
	const rows = `{"max_steps": 2, "sequence_len": 64, "pad_to_sequence_len": true,
		"model": {"vocab_size": 270000, "hidden_size": 8, "heads": 2, "layers": 1, "tie_word_embeddings": true}}`
	together, apart := `{"micro_batch_size": 4}`, `{"micro_batch_size": 1, "gradient_accumulation_steps": 4}`
	if testDevice(t).Kind == device.CUDA {
		// With checkpointing, the chunks do not grow into the card's spare memory.
		together, apart = `{"micro_batch_size": 16, "gradient_checkpointing": true}`, `{"micro_batch_size": 4, "gradient_accumulation_steps": 4}`
	}
	chunked, whole := startTrainer(t, newJob(t, rows, together), 0), startTrainer(t, newJob(t, rows, apart), 0)
	if chunks := len(chunked.EncodeTargets(chunked.nextBatches()[0])); chunks < 2 || !whole.InOneChunk(int(whole.MostTokens())) {
		t.Fatalf("the jobs do not differ in their chunks; the first has %d", chunks)
	}
	logProbs := func(tr *trainer) (all []float64) {
		for _, b := range tr.Batches(chunked.rowsOf(0), 0) {
			for _, logProb := range tr.Score(b)[0] {
				all = append(all, float64(logProb))
			}
		}
		return all
	}
	wantClose(t, "log-probability", logProbs(chunked), logProbs(whole), 1e-5)
	wantSameCurves(t, finish(t, chunked), finish(t, whole), 1e-5)
}

func TestWeightGradientsInPartsEqualWholeOnes(t *testing.T) {
	if testDevice(t).Kind != device.CUDA {
		t.Skip("needs TRAINSPEC_TEST_DEVICE=cuda")
	}
	const rows = `{"sequence_len": 256, "pad_to_sequence_len": true, "dataset": {"num_rows": 64}}`
	wantSameCurves(t, train(t, rows, `{"micro_batch_size": 16}`), train(t, rows, `{"gradient_accumulation_steps": 4}`), 1e-5)
}

// startLinked returns a trainer whose steps run linked, and ahead, from the first.
func startLinked(t *testing.T, settings ...string) *trainer {
	tr := startTask(t, Task{Job: newJob(t, settings...), links: true, options: engine.Options{SpareMemory: true}})
	if err := tr.AwaitLinks(); err != nil {
		t.Fatal(err)
	}
	return tr
}

func TestLinkedStepsEqualSeparateLaunches(t *testing.T) {
	const dropout = `{"max_steps": 7, "model": {"architecture": "gpt_neox", "kv_heads": 4, "pos_emb": "rpe", "hidden_dropout": 0.1},
		"lr_scheduler": "linear", "val_set_size": 0.2, "eval_steps": 3}`
	for name, setting := range map[string]string{
		"one micro-batch": `{}`,
		"adapters":        withLoRA,
		"accumulating":    `{"micro_batch_size": 2, "gradient_accumulation_steps": 2, "gradient_checkpointing": true, "sample_packing": true}`,
	} {
		t.Run(name, func(t *testing.T) {
			tr := startLinked(t, dropout, setting)
			before := tr.Warmups
			if tr.step(); tr.Warmups != before+2 { // the pass and the update
				t.Errorf("a step ran %d programs", tr.Warmups-before)
			}
			got, want := finish(t, startLinked(t, dropout, setting)), train(t, dropout, setting)
			wantSameCurves(t, got, want, 1e-5)
			wantClose(t, "learning_rate", got.LearningRate, want.LearningRate, 0)
		})
	}
}

func TestWhatSpareMemoryKeepsIsWhatOthersComputeAgain(t *testing.T) {
	// Some weights stand alone, and the others are bucketed.
	start := func(spare bool) *trainer {
		j := newJob(t, `{"precision": "bf16", "attention": "eager", "deterministic": true, "model": {"tie_word_embeddings": true}}`)
		return startTask(t, Task{Job: j, options: engine.Options{SpareMemory: spare, BucketLimit: 1024}})
	}
	keeping, plain := start(true), start(false)
	wantSameCurves(t, finish(t, keeping), finish(t, plain), 1e-4)
	if keeping.LiveBytes() <= plain.LiveBytes() {
		t.Error("no weight was kept rounded")
	}
	kept := func(tr *trainer) int64 {
		before := tr.LiveBytes()
		defer tr.Forward(tr.nextBatches()[0], engine.Mode{Backward: true}).Release()
		return tr.LiveBytes() - before
	}
	if more, fewer := kept(keeping), kept(plain); more <= fewer {
		t.Errorf("a pass kept %d bytes, and %d in an ordinary job", more, fewer)
	}

	for name, replace := range map[string]func(*trainer){
		"set": func(tr *trainer) {
			for _, w := range tr.Trained() {
				tr.SetValue(w, tr.Model.Initial(w))
			}
		},
		"loaded": func(tr *trainer) { tr.Load(tr.Model.Initial) },
	} {
		losses := func(tr *trainer) []float64 {
			tr.step()
			replace(tr)
			inFP32 := tr.loss.Evaluate(tr.InFP32(), tr.rowsOf(0), func(int) {})
			return []float64{inFP32, float64(tr.step().Loss)}
		}
		wantClose(t, "losses once weights are "+name, losses(keeping), losses(plain), 1e-4)
	}
}

func TestRunningAheadNeverPassesACheckpointOrAStop(t *testing.T) {
	const stops = `{"max_steps": 8, "save_steps": 2, "val_set_size": 0.2, "watchdog": {"threshold": 1, "patience": 5}}`
	got, want := finish(t, startLinked(t, stops)), train(t, stops)
	wantSameCurves(t, got, want, 1e-5) // with the evaluation of the weights at the stop
	if saved := slices.Sorted(maps.Keys(got.Checkpoints)); got.WatchdogStep != 5 || !slices.Equal(saved, []int{2, 4}) {
		t.Fatalf("stopped at %d, and saved at %v", got.WatchdogStep, saved)
	}
	resumed := newJob(t, stops)
	resumed.ResumeFrom = got.Checkpoints[2]
	wantSameCurves(t, finish(t, startTrainer(t, resumed, 0)), want, 1e-5)
}
