package model

import "github.com/trainspec/trainspec/runtime/job"

var mixtral = family{
	class: "MixtralForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 8, maxPositions: 131072, normEpsilon: 1e-5, ropeBase: 1e6})
		a.slideEveryLayer(optionalWindow(c))
		c.only("router_jitter_noise", 0.0)
		a.experts = readExperts(c, experts{count: 8, perToken: 2, width: a.Intermediate, renormalises: true})
		const each = "block_sparse_moe.experts.*."
		a.names.router, a.names.expert = "block_sparse_moe.gate", mlpNames{gate: each + "w1", up: each + "w3", down: each + "w2"}
		for i := range a.layers {
			a.layers[i].hasExperts = true
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		return describeExperts(m, "num_local_experts", describeWindowed(m, maxPositions))
	},
}
