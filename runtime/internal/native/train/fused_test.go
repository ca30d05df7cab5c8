package train

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

// firstGradients are those of the first step, by tensor.
func firstGradients(t *testing.T, want engine.Kernel, settings ...string) (loss float64, gradients map[string][]float32) {
	tr := startTrainer(t, newJob(t, settings...), 0)
	if got := tr.Kernels[tr.Model.Layers[0]]; got != want {
		t.Fatalf("ran kernel %d, want %d: %q", got, want, tr.result.Notes)
	}
	loss = tr.loss.Accumulate(tr.Engine, tr.nextBatches(), 1024)()[objective.Loss]
	gradients = map[string][]float32{}
	for _, w := range tr.Trained() {
		gradients[w.Name] = tr.Gradient(w).Floats()
	}
	if err := tr.Err(); err != nil {
		t.Fatal(err)
	}
	return loss, gradients
}

func TestFusedKernelEqualsThePlainOne(t *testing.T) {
	if testDevice(t).Kind != device.CUDA {
		t.Skip("needs TRAINSPEC_TEST_DEVICE=cuda")
	}
	const shape = `{"model": {"hidden_size": 384, "heads": 6, "kv_heads": 2}, "sequence_len": 512, "micro_batch_size": 3}`
	var shortRows []string
	for i := range 35 {
		shortRows = append(shortRows, fmt.Sprintf(`{"text": "%s"}`, strings.Repeat(fmt.Sprint(i*i, " "), 1+i%9*3)))
	}
	for name, rows := range map[string]string{
		"rows":  `{}`,
		"packs": withPacking,
		// Two packs of many samples, then an empty row.
		"short samples": `{"sample_packing": true, "sequence_len": 1024, "dataset": {"format": "text", "append_eos": true, "rows": [` + strings.Join(shortRows, ",") + `]}}`,
		// In a long job, those two packs take shorter spans than a third needs.
		"own spans": `{"sample_packing": true, "sequence_len": 1024, "shuffle": false, "micro_batch_size": 2, "max_steps": 1000000,
			"dataset": {"format": "text", "append_eos": true, "rows": [` + strings.Join(shortRows, ",") + `, {"text": "` + strings.Repeat("long ", 200) + `"}]}}`,
		"ranks": `{"sample_packing": true, "gradient_checkpointing": true, "parallel": {"data": 2, "sequence": 1}}`,
	} {
		wantLoss, want := firstGradients(t, engine.PlainKernel, shape, rows)
		for precision, tolerance := range map[string]float64{"bf16": 2e-2, "fp16": 3e-3} {
			t.Run(name+" in "+precision, func(t *testing.T) {
				loss, got := firstGradients(t, engine.FusedKernel, shape, rows, fmt.Sprintf(`{"precision": %q}`, precision))
				wantClose(t, "loss", []float64{loss}, []float64{wantLoss}, tolerance/20)
				worst := 0.0
				for _, name := range slices.Sorted(maps.Keys(want)) {
					distance := tensor.Distance(got[name], want[name]) / tensor.Norm(want[name])
					if worst = max(worst, distance); !(distance <= tolerance) {
						t.Errorf("the gradient of %s is %.2g off", name, distance)
					}
				}
				t.Logf("gradients: within %.1e", worst)
			})
		}
	}
}
