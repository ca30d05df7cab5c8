package train

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

const (
	withLoRA    = `{"lora": {"r": 4, "alpha": 8, "dropout": 0.2}}`
	withPacking = `{"sample_packing": true}`
	// With every row in every step, packs and single rows see the same samples.
	wholeDataset = `{"dataset": {"num_rows": 8}, "micro_batch_size": 8}`
)

func ofFamily(architecture string) string {
	return fmt.Sprintf(`{"model": {"architecture": %q, "kv_heads": 4, "pos_emb": "rotary", "use_bias_in_norms": true}}`, architecture)
}

func neoX(option string) string {
	return `{"sequence_len": 96, "model": {"architecture": "gpt_neox", "kv_heads": 4, "pos_emb": "rotary", ` + option + `}}`
}

// variants holds each family, and each option that touches positions or masks.
func variants() map[string]string {
	all := map[string]string{"mixtral": `{"model": {"architecture": "mixtral", "router_aux_loss_coef": 0.1}}`}
	for _, family := range []string{"mistral", "gemma2", "gemma3_text", "phi3"} {
		all[family] = fmt.Sprintf(`{"model": {"architecture": %q, "sliding_window": 5}}`, family)
	}
	for _, family := range []string{"llama", "qwen", "qwen2", "qwen3", "qwen3_moe", "smollm3", "gpt2", "gpt_neox"} {
		all[family] = ofFamily(family)
	}
	for _, positions := range []string{"learned", "sinusoidal", "rpe", "alibi", "none"} {
		all[positions] = neoX(fmt.Sprintf(`"pos_emb": %q`, positions))
	}
	for _, mixer := range []string{"local", "sparse_fixed", "sparse_variable", "bigbird", "bslongformer", "gmlp", "flash"} {
		all[mixer] = neoX(fmt.Sprintf(`"attention_config": [%q, %[1]q]`, mixer))
	}
	return all
}

func forEachVariant(t *testing.T, test func(t *testing.T, name, variant string)) {
	for _, name := range slices.Sorted(maps.Keys(variants())) {
		t.Run(name, func(t *testing.T) { test(t, name, variants()[name]) })
	}
}

func TestEveryVariantWorksWithLoRAPackingAndRanks(t *testing.T) {
	forEachVariant(t, func(t *testing.T, name, variant string) {
		layout := `{"micro_batch_size": 8, "parallel": {"data": 1, "sequence": 2, "ring": "batch_zigzag", "zero_stage": 3}}`
		if name == "gmlp" {
			wantError(t, "gmlp layers mix positions", variant, layout)
			layout = `{"micro_batch_size": 4, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`
		}
		// The whole of one module trains too, so that gMLP's mixer leaves zero.
		saved := `{"lora": {"modules_to_save": ["0"]}}`
		want := train(t, variant, wholeDataset, withLoRA, saved)
		wantSameCurves(t, train(t, variant, wholeDataset, withLoRA, saved, withPacking, layout), want, 1e-5)
	})
}

func TestNoTokenSeesALaterOne(t *testing.T) {
	forEachVariant(t, func(t *testing.T, _, variant string) {
		tr := startTrainer(t, newJob(t, variant), 0)
		finish(t, tr)
		sample := data.Sample{IDs: make([]int32, tr.job.SequenceLen), Labels: make([]int32, tr.job.SequenceLen)}
		for i := range sample.IDs {
			sample.IDs[i] = int32(i)
		}
		before := logits(tr, sample)
		for changed := range sample.IDs {
			sample.IDs[changed]++
			after := logits(tr, sample)
			sample.IDs[changed]--
			if !slices.EqualFunc(after[:changed], before[:changed], slices.Equal) || slices.Equal(after[changed], before[changed]) {
				t.Fatalf("changing token %d should change its own logits and no earlier ones", changed)
			}
		}
	})
}

func TestSettingsThatChangeNoNumber(t *testing.T) {
	const dropout = `{"model": {"architecture": "gpt_neox", "kv_heads": 4, "pos_emb": "learned", "hidden_dropout": 0.1}, "val_set_size": 0.2}`
	want := train(t, dropout)
	for name, setting := range map[string]string{
		"accumulation":  `{"micro_batch_size": 1, "gradient_accumulation_steps": 4}`,
		"checkpointing": `{"gradient_checkpointing": true}`,
		"padding":       `{"pad_to_sequence_len": true, "pad_to_multiple_of": 7}`,
		"flash":         `{"attention": "flash"}`,
	} {
		t.Run(name, func(t *testing.T) { wantSameCurves(t, train(t, dropout, setting), want, 1e-5) })
	}
}

func TestSeedDecidesEverything(t *testing.T) {
	first := train(t, withLoRA)
	if testDevice(t).Kind == device.CPU { // a GPU adds in no fixed order
		wantSameCurves(t, train(t, withLoRA), first, 0)
	}
	if other := train(t, withLoRA, `{"seed": 43}`); other.Loss[0] == first.Loss[0] {
		t.Error("another seed gave the same loss")
	}
}

func TestHalfPrecisionIsCloseButNotTheSame(t *testing.T) {
	want := train(t)
	for _, setting := range []string{
		`{"precision": "bf16"}`, `{"precision": "fp16"}`,
		`{"precision": "bf16", "weights_precision": "bf16"}`, `{"weights_precision": "fp16"}`,
	} {
		t.Run(setting, func(t *testing.T) {
			got := train(t, setting)
			wantSameCurves(t, got, want, 2e-3)
			if got.GradNorm[0] == want.GradNorm[0] {
				t.Error("nothing was rounded")
			}
			if halved := strings.Contains(setting, "weights"); halved != (got.StateBytesPerRank < want.StateBytesPerRank) {
				t.Errorf("the state takes %d bytes, and %d in fp32", got.StateBytesPerRank, want.StateBytesPerRank)
			}
		})
	}
}

func TestOverflowSkipsAStepAndHalvesTheScale(t *testing.T) {
	const fp16 = `{"precision": "fp16", "lr_scheduler": "linear", "dataset": {"num_rows": 4}, "max_steps": 12}`
	tr := startTrainer(t, newJob(t, fp16), 0)
	tr.Scaler.Scale = 1 << 24
	got := finish(t, tr)
	skipped := tr.Skipped
	if skipped == 0 || skipped > 9 || tr.Scaler.Scale != math.Exp2(float64(24-skipped)) || !strings.Contains(fmt.Sprint(got.Notes), "overflowed") {
		t.Fatalf("skipped %d steps, scale %g, notes %q", skipped, tr.Scaler.Scale, got.Notes)
	}
	// Every step has the same rows, so the run is the plain one, late.
	want := train(t, fp16)
	wantClose(t, "loss", got.Loss[skipped:], want.Loss[:12-skipped], 1e-3)
	wantClose(t, "learning_rate", got.LearningRate[skipped:], want.LearningRate[:12-skipped], 0)
}

func TestMemorySavingSettingsSaveMemory(t *testing.T) {
	const wide = `{"model": {"hidden_size": 128, "intermediate_size": 256, "layers": 4}, "max_steps": 2}`
	full := train(t, wide)
	// Four bytes each for a weight, its gradient and its two moments.
	if want := 16 * full.TrainableParameters; full.StateBytesPerRank != want {
		t.Errorf("the state takes %d bytes, want %d", full.StateBytesPerRank, want)
	}
	if got := train(t, wide, `{"optimizer": "adamw_8bit"}`); got.StateBytesPerRank > 11*full.TrainableParameters {
		t.Errorf("with 8-bit moments the state takes %d bytes for %d parameters", got.StateBytesPerRank, full.TrainableParameters)
	}
	if got := train(t, wide, `{"gradient_checkpointing": true}`); got.PeakMemoryBytes >= full.PeakMemoryBytes {
		t.Errorf("checkpointing peaks at %d bytes, against %d", got.PeakMemoryBytes, full.PeakMemoryBytes)
	}
	const linears = 4 * (2*128*128 + 2*64*128 + 3*256*128)
	saved := train(t, wide, withLoRA).StateBytesPerRank - train(t, wide, withLoRA, `{"lora": {"quantize": "nf4"}}`).StateBytesPerRank
	if bits := 32 - 8*float64(saved)/linears; bits < 4 || bits > 4.2 {
		t.Errorf("NF4 takes %.2f bits a weight", bits)
	}
}
