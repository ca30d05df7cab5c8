package model

import "github.com/trainspec/trainspec/runtime/job"

// qwen is Qwen 1: Llama's computation under GPT-2's names, with a fused, biased projection.
var qwen = family{
	class: "QWenLMHeadModel",
	read: func(c config) Architecture {
		a := Architecture{
			Hidden: c.size("hidden_size"), Heads: c.size("num_attention_heads"),
			// The config counts the gate and the value together.
			Intermediate: c.quotient(c.size("intermediate_size"), "intermediate_size", 2),
			rmsNorm:      true, normEpsilon: setting(c, "layer_norm_epsilon", 1e-6), activation: "silu",
			qkvBias: true, outputBias: !setting(c, "no_bias", true),
			positions: rotaryPositions, maxPositions: c.sizeOr("seq_length", 8192),
			embeddingDropout: c.rate("emb_dropout_prob", 0), attentionDropout: c.rate("attn_dropout_prob", 0),
			tied: setting(c, "tie_word_embeddings", false), paddingID: -1,
			initSpread: setting(c, "initializer_range", 0.02),
			names: names{
				base: "transformer.", embedding: "transformer.wte", layer: "transformer.h.", finalNorm: "transformer.ln_f", head: "lm_head",
				attentionNorm: "ln_1", mlpNorm: "ln_2", qkv: []string{"attn.c_attn"}, output: "attn.c_proj",
				mlp: mlpNames{gate: "mlp.w2", up: "mlp.w1", down: "mlp.c_proj"},
			},
		}
		a.KVHeads, a.mlpBias = a.Heads, a.outputBias
		a.HeadSize = c.sizeOr("kv_channels", 128)
		a.layers = c.layers("num_hidden_layers", a.HeadSize)
		a.outputInitSpread = depthScaled(a.initSpread, len(a.layers))
		c.only("scale_attn_weights", true)
		a.rope = readRope(c, &a, setting(c, "rotary_emb_base", 10000.0), setting(c, "rotary_pct", 1.0))
		for _, key := range []string{"use_logn_attn", "use_dynamic_ntk"} {
			if setting(c, key, true) {
				a.rope.limit, a.rope.limitedBy = a.maxPositions, key
			}
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeShape(m, maxPositions)
		values["intermediate_size"] = 2 * m.IntermediateSize
		values["kv_channels"] = m.HiddenSize / max(1, m.Heads)
		values["seq_length"] = maxPositions
		values["use_logn_attn"], values["use_dynamic_ntk"] = false, false
		return values
	},
}
