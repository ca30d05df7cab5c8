package model

import "maps"

// phi3 is Llama's computation with fused projections.
var phi3 = family{
	class: "Phi3ForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{maxPositions: 4096, normEpsilon: 1e-5, paddingID: new(32000), ownRope: true})
		a.names.qkv, a.names.mlp = []string{"self_attn.qkv_proj"}, mlpNames{gateAndUp: "mlp.gate_up_proj", down: "mlp.down_proj"}
		a.residualDropout = c.rate("resid_pdrop", 0) // transformers applies no embd_pdrop
		a.slideEveryLayer(optionalWindow(c))

		// Its first configs have other names for longrope, whose original length has a default here.
		section := ropeSection(c)
		section.values = maps.Clone(section.values)
		if kind := setting(section, "rope_type", setting(section, "type", "")); kind == "su" || kind == "yarn" {
			section.values["rope_type"] = "longrope"
		}
		section.values[originalLength] = 4096
		a.rope = readSoleRope(c, section, &a, setting(c, "rope_theta", 10000.0), setting(c, "partial_rotary_factor", 1.0))
		return a
	},
	describe: describeWindowed,
}
