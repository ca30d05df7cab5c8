package train

import "testing"

func TestAGPTQBaseStaysInFourBits(t *testing.T) {
	packed := readReference(t, "gptq")
	plain := packed
	plain.Packed = nil
	bytes := func(r reference) int64 { return startTrainer(t, r.job(t), 0).StateBytesPerRank() }
	// Four bits, with a scale, a zero for each 16, and a group for each input.
	const weights = 2 * (4*32*32 + 3*32*64)
	if bits := 32 - 8*float64(bytes(plain)-bytes(packed))/weights; bits < 4 || bits > 7 {
		t.Errorf("a weight takes %.2f bits", bits)
	}
}

func TestAGPTQBaseWorksUnderZeROAndResumes(t *testing.T) {
	const sharded = `{"micro_batch_size": 1, "parallel": {"data": 2, "sequence": 1, "zero_stage": 3}}`
	r := readReference(t, "gptq")
	want := finish(t, startTrainer(t, r.job(t, `{"save_steps": 7}`), 0))
	wantSameCurves(t, finish(t, startTrainer(t, r.job(t, sharded, resumeFrom(want.Checkpoints[7])), 0)), want, 1e-5)
}

func TestAGPTQBaseCannotBeTrained(t *testing.T) {
	source := `{"model": {"source": "` + readReference(t, "gptq").checkpoint(t) + `", "tokenizer": ""}}`
	wantError(t, "a lora block can adapt it", source)
	wantError(t, "quantised with GPTQ already", source, withLoRA, `{"lora": {"quantize": "nf4"}}`)
}
