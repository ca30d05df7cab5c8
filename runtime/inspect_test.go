package runtime

import (
	"reflect"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestInspectDecodesPacks(t *testing.T) {
	got, err := decodeBatches(t.Context(), job.Job{
		Model:       &job.Model{Architecture: "llama", Layers: 1, HiddenSize: 8, IntermediateSize: 8, Heads: 2, KVHeads: 2},
		Dataset:     &job.Dataset{Format: "text", AppendEOS: true, Rows: []map[string]any{{"text": "ab"}, {"text": "c"}}},
		SequenceLen: 8, SamplePacking: true, MicroBatchSize: 1, GradientAccumulationSteps: 1, NumEpochs: 1, WeightsPrecision: "fp32",
	}, 5, nil)
	want := []job.Batch{{Step: 1, Rows: [][]job.Sample{{
		{Index: 0, Spans: []job.Span{{Text: "a", Tokens: 1}, {Text: "b<|endoftext|>", Tokens: 2, Supervised: true}}},
		{Index: 1, Spans: []job.Span{{Text: "c", Tokens: 1}, {Text: "<|endoftext|>", Tokens: 1, Supervised: true}}},
	}}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
