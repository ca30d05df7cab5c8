package train

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// BenchmarkStep times a step of SmolLM2-135M's shape on rows in which every token is supervised.
func BenchmarkStep(b *testing.B) {
	const shape = `{"max_steps": 1000, "precision": "auto", "model": {"layers": 30, "hidden_size": 576, "intermediate_size": 1536,
		"heads": 9, "kv_heads": 3, "vocab_size": 49152, "tie_word_embeddings": true}}`
	batch := `{"micro_batch_size": 2, "sequence_len": 256}`
	if testDevice(b).Kind == device.CUDA {
		batch = `{"micro_batch_size": 8, "sequence_len": 1024}`
	}
	for _, c := range []struct{ name, setting string }{
		{"rows", `{}`}, {"packs", withPacking}, {"checkpointing", `{"gradient_checkpointing": true}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			j := newJob(b, shape, batch, c.setting)
			j.Dataset = randomRows(j)
			tr := startTrainer(b, j, 0)
			started := time.Now()
			if err := tr.AwaitLinks(); err != nil {
				b.Fatal(err)
			}
			linking := time.Since(started)
			tr.Record(tr.step())
			current := tr.launch(len(tr.Steps))
			for b.Loop() {
				next := tr.launch(len(tr.Steps) + 1)
				tr.Record(current.finish())
				current = next
			}
			if err := tr.Err(); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(tr.PeakBytes())/(1<<30), "peak-GiB")
			b.ReportMetric(linking.Seconds(), "link-s")
			b.ReportMetric(tr.Waited.Seconds(), "compile-s")
		})
	}
}

// randomRows are as long as sequence_len, or for packs, 32 to 220 tokens.
func randomRows(j *job.Job) *job.Dataset {
	random := rand.New(rand.NewPCG(1, 2))
	dataset := &job.Dataset{Format: "tokens", LongRows: "drop", Split: "train"}
	for range 512 {
		ids := make([]any, j.SequenceLen)
		if j.SamplePacking {
			ids = ids[:32+random.IntN(189)]
		}
		for i := range ids {
			ids[i] = float64(random.IntN(j.Model.VocabSize))
		}
		dataset.Rows = append(dataset.Rows, map[string]any{"input_ids": ids})
	}
	return dataset
}
