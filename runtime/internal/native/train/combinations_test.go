package train

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var combinations = flag.Int("combinations", 10, "how many random combinations of settings to train")

// combination is a job's meaning, and a way of carrying it out that should change no number.
type combination struct {
	meaning, way []string
	rtol         float64
	resumes      bool
}

func oneOf[T any](draw *rand.Rand, choices ...T) T { return choices[draw.IntN(len(choices))] }

func drawCombination(draw *rand.Rand) (c combination) {
	variant := oneOf(draw, slices.Sorted(maps.Keys(variants()))...)
	c.meaning, c.rtol = []string{variants()[variant], wholeDataset}, 2e-5
	mean := func(choices ...string) { c.meaning = append(c.meaning, oneOf(draw, choices...)) }
	if strings.Contains(variants()[variant], "gpt_neox") {
		mean(`{}`, `{"model": {"gpt_j_residual": true, "use_bias_in_attn_linear": true}}`, `{"model": {"hidden_dropout": 0.1, "use_bias_in_norms": true}}`)
	}
	mean(`{}`, `{"model": {"tie_word_embeddings": true}}`, `{"model": {"vocab_size": 301}}`)
	mean(`{}`, withLoRA, `{"lora": {"r": 2, "alpha": 4, "modules_to_save": ["0"]}}`, `{"lora": {"r": 4, "alpha": 4, "quantize": "nf4"}}`)
	mean(`{}`, `{"adam_beta1": 0.5, "adam_beta2": 0.9, "adam_epsilon": 1e-6}`, `{"optimizer": "sgd", "learning_rate": 0.1}`, `{"optimizer": "sm3"}`, `{"optimizer": "adamw_8bit"}`)
	mean(`{}`, `{"lr_scheduler": "linear", "warmup_steps": 1}`, `{"lr_scheduler": "cosine", "warmup_ratio": 0.3, "lr_decay_steps": 6}`)
	mean(`{}`, `{"weight_decay": 0.5}`, `{"max_grad_norm": 0}`)
	mean(`{}`, `{"val_set_size": 0.25, "eval_on_start": true}`, `{"val_set_size": 0.25, "eval_steps": 2}`)
	mean(`{}`, `{"shuffle": false}`, `{"seed": 7}`, `{"train_on_inputs": true}`, `{"max_steps": null, "num_epochs": 4}`)

	data, accumulation, sequence := oneOf(draw, 1, 2), oneOf(draw, 1, 2, 4), oneOf(draw, 1, 2)
	if variant == "gmlp" {
		sequence = 1
	}
	c.way = []string{
		fmt.Sprintf(`{"micro_batch_size": %d, "gradient_accumulation_steps": %d}`, 8/data/accumulation, accumulation),
		fmt.Sprintf(`{"parallel": {"data": %d, "sequence": %d, "zero_stage": %d, "ring": %q}}`,
			data, sequence, draw.IntN(4), oneOf(draw, "batch_ring", "batch_zigzag", "varlen_llama3")),
		fmt.Sprintf(`{"attention": %q}`, oneOf(draw, "auto", "eager", "flash", "flex")),
		oneOf(draw, `{}`, withPacking), oneOf(draw, `{}`, `{"gradient_checkpointing": true}`),
		oneOf(draw, `{}`, `{"pad_to_sequence_len": true}`, `{"pad_to_multiple_of": 7}`),
	}
	c.resumes = oneOf(draw, true, false)
	if half := oneOf(draw, "", "", "", `{"precision": "bf16"}`, `{"precision": "bf16", "weights_precision": "bf16"}`); half != "" {
		c.meaning, c.rtol = append(c.meaning, half), 2e-3 // as for one setting at a time
	}
	return c
}

func TestRandomCombinationsEqualTheirPlainRuns(t *testing.T) {
	for seed := range *combinations {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := drawCombination(rand.New(rand.NewPCG(uint64(seed), 0)))
			t.Logf("%+v", c)
			settings := slices.Concat(c.meaning, c.way)
			if c.resumes {
				settings = append(settings, resumeFrom(train(t, append(settings, `{"save_steps": 2}`)...).Checkpoints[2]))
			}
			wantSameCurves(t, train(t, settings...), train(t, c.meaning...), c.rtol)
		})
	}
}
