package model

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/job"
)

// extendedNeoX is the model_type of an export that uses options which transformers lacks,
// so that transformers refuses it instead of computing something else.
const extendedNeoX = "trainspec_gpt_neox"

var gptNeoX = family{
	class: "GPTNeoXForCausalLM",
	read: func(c config) Architecture {
		a := Architecture{
			Hidden: c.size("hidden_size"), Intermediate: c.size("intermediate_size"), Heads: c.size("num_attention_heads"),
			normBias: setting(c, "use_bias_in_norms", true), normEpsilon: setting(c, "layer_norm_eps", 1e-5),
			activation: c.activation("hidden_act", "gelu"), parallelResidual: setting(c, "use_parallel_residual", true),
			qkvBias: setting(c, "attention_bias", true), mlpBias: true, interleavedQKV: true,
			positions: setting(c, "pos_emb", rotaryPositions), maxPositions: c.sizeOr("max_position_embeddings", 2048),
			residualDropout: c.rate("hidden_dropout", 0), attentionDropout: c.rate("attention_dropout", 0),
			tied: setting(c, "tie_word_embeddings", false), paddingID: -1,
			names: names{
				base: "gpt_neox.", embedding: "gpt_neox.embed_in", positionTable: "gpt_neox.position_embeddings",
				layer: "gpt_neox.layers.", finalNorm: "gpt_neox.final_layer_norm", head: "embed_out",
				attentionNorm: "input_layernorm", mlpNorm: "post_attention_layernorm",
				qkv: []string{"attention.query_key_value"}, output: "attention.dense",
				mlp: mlpNames{up: "mlp.dense_h_to_4h", down: "mlp.dense_4h_to_h"},
			},
		}
		a.outputBias, a.embeddingDropout = a.qkvBias, a.residualDropout
		a.KVHeads, a.HeadSize = a.Heads, c.quotient(a.Hidden, "num_attention_heads", a.Heads)
		a.layers = c.layers("num_hidden_layers", a.HeadSize)
		a.initSpread = setting(c, "initializer_range", 0.02)
		a.outputInitSpread = setting(c, "output_initializer_range", a.initSpread)

		switch a.positions {
		case rotaryPositions:
			a.rope = readRope(c, &a, setting(c, "rotary_emb_base", 10000.0), setting(c, "rotary_pct", 0.25))
		case learnedPositions, sinusoidalPositions, relativePositions, alibiPositions, noPositions:
		default:
			c.complain("pos_emb", "is %q, which is not implemented", a.positions)
		}
		for i, mixer := range perLayer[string](c, "attention_config", len(a.layers)) {
			if !isDense(mixer) && mixer != gatedMLP && attention.Layouts[mixer] == nil {
				c.complain("attention_config", "has %q, which is not implemented", mixer)
			}
			a.layers[i].mixer = mixer
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeShape(m, maxPositions)
		values["rotary_pct"] = 1
		values["use_parallel_residual"], values["hidden_dropout"] = m.GPTJResidual, m.HiddenDropout
		values["attention_bias"], values["use_bias_in_norms"] = m.UseBiasInAttnLinear, m.UseBiasInNorms
		values["pos_emb"], values["attention_config"] = m.PosEmb, m.AttentionConfig
		// GPT-NeoX's small_init and wang_init.
		values["initializer_range"] = math.Sqrt(2 / (5 * float64(m.HiddenSize)))
		values["output_initializer_range"] = 2 / (float64(m.Layers) * math.Sqrt(float64(m.HiddenSize)))
		sparse := slices.ContainsFunc(m.AttentionConfig, func(mixer string) bool { return !isDense(mixer) })
		if sparse || m.PosEmb != rotaryPositions || !m.UseBiasInNorms {
			values["model_type"] = extendedNeoX
		}
		return values
	},
}

func isDense(mixer string) bool { return mixer == globalAttention || mixer == flashAttention }
