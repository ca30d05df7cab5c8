package model

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/job"
)

var llama = family{
	class: "LlamaForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{maxPositions: 2048})
		a.qkvBias = setting(c, "attention_bias", false)
		a.outputBias = a.qkvBias
		a.mlpBias = setting(c, "mlp_bias", false)
		if setting(c, "use_sliding_window", true) {
			c.only("sliding_window", nil)
		}
		return a
	},
	describe: describeLlamaLike,
}

// llamaDefaults are what transformers assumes where a config is silent. Zero is Llama's own.
type llamaDefaults struct {
	kvHeads, headSize, maxPositions int
	normEpsilon, ropeBase           float64
	tied                            bool
	paddingID                       *int
	// ownRope is set for a family that reads its rotary embedding itself.
	ownRope bool
}

// readLlamaLike reads what Llama's descendants share.
func readLlamaLike(c config, defaults llamaDefaults) Architecture {
	a := Architecture{
		Hidden: c.size("hidden_size"), Intermediate: c.size("intermediate_size"), Heads: c.size("num_attention_heads"),
		rmsNorm: true, normEpsilon: setting(c, "rms_norm_eps", cmp.Or(defaults.normEpsilon, 1e-6)), activation: c.activation("hidden_act", "silu"),
		positions: rotaryPositions, maxPositions: c.sizeOr("max_position_embeddings", defaults.maxPositions),
		attentionDropout: c.rate("attention_dropout", 0),
		tied:             setting(c, "tie_word_embeddings", defaults.tied),
		paddingID:        setting(c, "pad_token_id", -1),
		initSpread:       setting(c, "initializer_range", 0.02),
		names: names{
			base: "model.", embedding: "model.embed_tokens", layer: "model.layers.", finalNorm: "model.norm", head: "lm_head",
			attentionNorm: "input_layernorm", mlpNorm: "post_attention_layernorm",
			qkv: []string{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, output: "self_attn.o_proj",
			mlp: mlpNames{gate: "mlp.gate_proj", up: "mlp.up_proj", down: "mlp.down_proj"},
		},
	}
	a.outputInitSpread = a.initSpread
	if _, stated := c.values["pad_token_id"]; !stated && defaults.paddingID != nil {
		a.paddingID = *defaults.paddingID
	}
	if _, stated := c.values["num_key_value_heads"]; stated || defaults.kvHeads == 0 {
		defaults.kvHeads = a.Heads
	}
	a.KVHeads = c.sizeOr("num_key_value_heads", defaults.kvHeads)
	if defaults.headSize == 0 && !c.has("head_dim") {
		defaults.headSize = c.quotient(a.Hidden, "num_attention_heads", a.Heads)
	}
	a.HeadSize = c.sizeOr("head_dim", defaults.headSize)
	a.layers = c.layers("num_hidden_layers", a.HeadSize)
	if !defaults.ownRope {
		c.only("partial_rotary_factor", 1.0)
		ropeSection(c).only("partial_rotary_factor", 1.0)
		a.rope = readRope(c, &a, setting(c, "rope_theta", cmp.Or(defaults.ropeBase, 10000)), 1)
	}
	return a
}

func describeLlamaLike(m *job.Model, maxPositions int) object {
	values := describeShape(m, maxPositions)
	values["num_key_value_heads"] = m.KVHeads
	values["head_dim"] = m.HiddenSize / max(1, m.Heads)
	return values
}
