package train

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/job"
)

var rings = []string{attention.AllGather, attention.RoundTrip, attention.Zigzag}

// layout keeps the global batch at 12 rows, so that the last step of an epoch is short.
func layout(p job.Parallel) string {
	return fmt.Sprintf(`{"val_set_size": 0.1, "micro_batch_size": %d, "parallel": {"data": %d, "zero_stage": %d, "sequence": %d, "ring": %q}}`,
		12/p.Data, p.Data, p.ZeroStage, p.Sequence, p.Ring)
}

var oneRank = layout(job.Parallel{Data: 1, Sequence: 1})

func TestZeROEqualsOneRankInLessMemory(t *testing.T) {
	want := train(t, oneRank)
	for _, ranks := range []int{2, 3, 4} {
		bytes := want.StateBytesPerRank + 1
		for stage := range 4 {
			t.Run(fmt.Sprintf("%d ranks, stage %d", ranks, stage), func(t *testing.T) {
				got := train(t, layout(job.Parallel{Data: ranks, ZeroStage: stage, Sequence: 1}))
				wantSameCurves(t, got, want, 1e-5)
				if got.StateBytesPerRank >= bytes {
					t.Errorf("a rank holds %d bytes, and %d at the stage before", got.StateBytesPerRank, bytes)
				}
				bytes = got.StateBytesPerRank
			})
		}
		if share := float64(bytes) / float64(want.StateBytesPerRank) * float64(ranks); share < 1 || share > 1.05 {
			t.Errorf("at stage 3, %d ranks together hold %.2f copies", ranks, share)
		}
	}
}

func TestRingsEqualOneRank(t *testing.T) {
	for _, packing := range []string{`{}`, withPacking} {
		want := train(t, oneRank, packing)
		for _, ring := range rings {
			for _, p := range []job.Parallel{{Data: 1, Sequence: 2}, {Data: 1, Sequence: 4}, {Data: 2, Sequence: 2, ZeroStage: 3}} {
				p.Ring = ring
				t.Run(fmt.Sprint(packing, p), func(t *testing.T) {
					tr := startTrainer(t, newJob(t, layout(p), packing), 0)
					for rank, targets := range tr.Split(tr.plan.Step(0), 0)[0].Targets {
						if len(targets) == 0 {
							t.Errorf("rank %d has only padding", rank)
						}
					}
					got := finish(t, tr)
					wantSameCurves(t, got, want, 1e-5)
					if fmt.Sprint(got.SupervisedTokens) != fmt.Sprint(want.SupervisedTokens) {
						t.Errorf("supervised %v tokens, want %v", got.SupervisedTokens, want.SupervisedTokens)
					}
				})
			}
		}
	}
}

func TestARingWhoseRanksHoldOnlyPaddingSaysSo(t *testing.T) {
	const shortRows = `{"dataset": {"format": "tokens", "rows": [{"input_ids": [1, 2, 3, 4, 5, 6, 7, 8, 9]}]},
		"parallel": {"data": 1, "sequence": 4, "ring": "batch_ring"}}`
	for setting, want := range map[string]string{`{"pad_to_sequence_len": true}`: "more than 2 of the ring's 4", `{}`: "more than 3 of the ring's 4"} {
		if notes := startTrainer(t, newJob(t, shortRows, setting), 0).result.Notes; !strings.Contains(fmt.Sprint(notes), want) {
			t.Errorf("%s: the notes are %q", setting, notes)
		}
	}
}

func TestRingsInHalfPrecision(t *testing.T) {
	for _, precision := range []string{`{"precision": "bf16"}`, `{"precision": "fp16"}`} {
		want := train(t, oneRank, withPacking, precision)
		for _, ring := range rings {
			wantSameCurves(t, train(t, layout(job.Parallel{Data: 1, Sequence: 2, Ring: ring}), withPacking, precision), want, 1e-3)
		}
	}
}

func TestShardedLowPrecisionStateEqualsOneRank(t *testing.T) {
	const wide = `{"model": {"hidden_size": 64, "intermediate_size": 100}}`
	for _, setting := range []string{
		`{"optimizer": "adamw_8bit"}`, `{"optimizer": "sm3"}`,
		`{"lora": {"r": 4, "alpha": 8, "dropout": 0.1, "quantize": "nf4", "modules_to_save": ["embed_tokens", "lm_head"]}}`,
	} {
		t.Run(setting, func(t *testing.T) {
			wantSameCurves(t, train(t, wide, setting, layout(job.Parallel{Data: 3, ZeroStage: 3, Sequence: 1})), train(t, wide, setting, oneRank), 1e-5)
		})
	}
}

func TestFoldedRanksEqualRealOnesAndSaySo(t *testing.T) {
	four := layout(job.Parallel{Data: 2, ZeroStage: 2, Sequence: 2, Ring: attention.Zigzag})
	want := train(t, four)
	for _, devices := range []int{1, 3} {
		got := finish(t, startTrainer(t, newJob(t, four), devices))
		wantSameCurves(t, got, want, 1e-5)
		if !strings.Contains(fmt.Sprint(got.Notes), "4 ranks ran folded") || got.StateBytesPerRank != want.StateBytesPerRank {
			t.Errorf("notes %q; %d bytes a rank, want %d", got.Notes, got.StateBytesPerRank, want.StateBytesPerRank)
		}
	}
}

func TestEagerAttentionKeepsTheRingOfFlashLayers(t *testing.T) {
	eager := []string{variants()["flash"], `{"attention": "eager"}`}
	wantSameCurves(t, train(t, append(eager, `{"parallel": {"data": 1, "sequence": 2, "ring": "batch_ring"}}`)...), train(t, eager...), 1e-5)
}
