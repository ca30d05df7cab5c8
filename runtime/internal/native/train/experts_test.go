package train

import (
	"fmt"
	"testing"
)

// What a layer keeps for its backward pass has a row for each slot of an expert, so it measures the work.
func TestMoreExpertsAddNoWorkForEachToken(t *testing.T) {
	activations := func(experts, perToken int) float64 {
		peak := func(rows int) int64 {
			return train(t, fmt.Sprintf(`{"max_steps": 1, "micro_batch_size": %d, "sequence_len": 128, "pad_to_sequence_len": true, "dataset": {"num_rows": 32},
				"model": {"architecture": "mixtral", "layers": 1, "intermediate_size": 512, "num_experts": %d, "num_experts_per_tok": %d}}`, rows, experts, perToken)).PeakMemoryBytes
		}
		return float64(peak(32) - peak(16))
	}
	usual := activations(4, 2)
	if ratio := activations(32, 2) / usual; ratio > 1.5 {
		t.Errorf("8 times the experts take %.2f times the memory for each token", ratio)
	}
	if ratio := activations(8, 4) / usual; ratio < 1.5 {
		t.Errorf("choosing twice as many takes %.2f times the memory for each token", ratio)
	}
}
