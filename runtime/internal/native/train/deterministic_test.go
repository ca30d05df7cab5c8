package train

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

func TestADeterministicJobRepeatsBitForBitOnAGPU(t *testing.T) {
	if testDevice(t).Kind != device.CUDA {
		t.Skip("needs TRAINSPEC_TEST_DEVICE=cuda")
	}
	// Samples span many of cuDNN's blocks, and tokens recur, so that sums have many orders to choose from.
	const shape = `{"model": {"hidden_size": 384, "heads": 6, "kv_heads": 2}, "sequence_len": 1024, "max_steps": 6, "precision": "bf16"}`
	for name, setting := range map[string]string{
		"rows":             `{}`,
		"packs":            `{"sample_packing": true}`,
		"logits in chunks": `{"sample_packing": true, "model": {"vocab_size": 140000, "tie_word_embeddings": true}}`,
	} {
		t.Run(name, func(t *testing.T) {
			weightsAfter := func(deterministic bool) (weights []float32) {
				j := newJob(t, shape, unevenLongRows(), setting)
				j.Deterministic = deterministic
				tr := startTrainer(t, j, 0)
				if kernel := tr.Kernels[tr.Model.Layers[0]]; kernel != engine.FusedKernel {
					t.Fatalf("ran kernel %d: %q", kernel, tr.result.Notes)
				}
				finish(t, tr)
				for _, w := range tr.Trained() {
					weights = append(weights, tr.Value(w).Floats()...)
				}
				return weights
			}
			// This also leaves the other programs in the cache.
			if slices.Equal(weightsAfter(false), weightsAfter(false)) {
				t.Fatal("the job repeats without the setting, so it can show nothing")
			}
			first, second, third := weightsAfter(true), weightsAfter(true), weightsAfter(true)
			if !slices.Equal(first, second) || !slices.Equal(first, third) {
				t.Error("three runs did not end in the same weights")
			}
		})
	}
}

func unevenLongRows() string {
	var rows []string
	for i := range 24 {
		rows = append(rows, fmt.Sprintf(`{"text": "%s"}`, strings.Repeat(fmt.Sprint(100+i*i, " "), 30+9*i)))
	}
	return `{"dataset": {"format": "text", "append_eos": true, "rows": [` + strings.Join(rows, ",") + `]}}`
}
