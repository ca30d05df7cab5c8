package model

import (
	"cmp"
	"maps"
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

var gemma2 = family{
	class: "Gemma2ForCausalLM",
	read: func(c config) Architecture {
		a := readGemma(c, llamaDefaults{maxPositions: 8192}, 2)
		a.attentionCap, a.logitCap = c.positive("attn_logit_softcapping", 50), c.positive("final_logit_softcapping", 30)
		return a
	},
	describe: describeGemma,
}

var gemma3 = family{
	class: "Gemma3ForCausalLM",
	read: func(c config) Architecture {
		a := readGemma(c, llamaDefaults{maxPositions: 131072, ownRope: true}, c.sizeOr("sliding_window_pattern", 6))
		a.logitCap = c.positive("final_logit_softcapping", 0)
		a.names.queryNorm, a.names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"

		readGemma3Ropes(c, &a)
		for i, layer := range a.layers {
			if layer.window > 0 {
				a.layers[i].rotation = localRotation
			}
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeGemma(m, maxPositions)
		values["sliding_window_pattern"] = min(6, max(2, m.Layers)) // so that a shallow model has both kinds of layer
		return values
	},
}

// readGemma3Ropes gives sliding layers a rotary embedding of their own, which rope_scaling leaves alone.
func readGemma3Ropes(c config, a *Architecture) {
	c.only("partial_rotary_factor", 1.0)
	byLayerType := c.section("rope_parameters")
	for key := range byLayerType.values {
		if key != "full_attention" && key != "sliding_attention" && key != "truncate" {
			byLayerType.only(key, nil)
		}
	}
	full := byLayerType.section("full_attention")
	if c.has("rope_scaling") { // transformers lays it over the section
		if !c.has("rope_parameters") {
			full.values["rope_type"] = "default"
		}
		scaling := c.section("rope_scaling")
		maps.Copy(full.values, scaling.values)
		full.prefix = scaling.prefix
	}
	a.rope = readLayerTypeRope(c, full, a, setting(c, "rope_theta", 1e6))
	a.localRope = readLayerTypeRope(c, byLayerType.section("sliding_attention"), a, setting(c, "rope_local_base_freq", 1e4))
}

// readGemma reads what the two share. Of every `period` layers, all but the last slide.
func readGemma(c config, defaults llamaDefaults, period int) Architecture {
	defaults.kvHeads, defaults.headSize, defaults.tied, defaults.paddingID = 4, 256, true, new(0)
	a := readLlamaLike(c, defaults)
	a.activation = c.activation("hidden_activation", "gelu_pytorch_tanh")
	a.gainsFromOne, a.embeddingScale = true, math.Sqrt(float64(a.Hidden))
	a.qkvBias = setting(c, "attention_bias", false)
	a.outputBias = a.qkvBias
	a.names.attentionOutputNorm, a.names.mlpNorm, a.names.mlpOutputNorm = "post_attention_layernorm", "pre_feedforward_layernorm", "post_feedforward_layernorm"
	readWindows(c, a.layers, slidingWindow(c), func(layer int) bool { return (layer+1)%period != 0 })
	scale := 1 / math.Sqrt(cmp.Or(c.positive("query_pre_attn_scalar", 256), 256))
	for i := range a.layers {
		a.layers[i].scale = scale
	}
	return a
}

func describeGemma(m *job.Model, maxPositions int) object {
	values := describeLlamaLike(m, maxPositions)
	values["query_pre_attn_scalar"], values["sliding_window"] = values["head_dim"], cmp.Or(m.SlidingWindow, 4096)
	return values
}
