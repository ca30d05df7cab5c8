package model

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

var qwen3MoE = family{
	class: "Qwen3MoeForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 4, maxPositions: 32768})
		a.qkvBias = setting(c, "attention_bias", false)
		a.outputBias = a.qkvBias
		a.names.queryNorm, a.names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"
		if setting(c, "use_sliding_window", false) {
			a.slideEveryLayer(slidingWindow(c))
		}
		a.experts = readExperts(c, experts{count: 128, perToken: 8, width: c.sizeOr("moe_intermediate_size", 768), renormalises: setting(c, "norm_topk_prob", false)})
		const each = "mlp.experts.*."
		a.names.router, a.names.expert = "mlp.gate", mlpNames{gate: each + "gate_proj", up: each + "up_proj", down: each + "down_proj"}
		dense, period := setting[[]int](c, "mlp_only_layers", nil), c.sizeOr("decoder_sparse_step", 1)
		for i := range a.layers {
			a.layers[i].hasExperts = !slices.Contains(dense, i) && (i+1)%period == 0
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeExperts(m, "num_experts", describeLlamaLike(m, maxPositions))
		values["moe_intermediate_size"], values["norm_topk_prob"] = m.IntermediateSize, true
		return values
	},
}
