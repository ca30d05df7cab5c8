package model

import "github.com/trainspec/trainspec/runtime/job"

// smolLM3 is Llama with some layers that have no positions.
var smolLM3 = family{
	class: "SmolLM3ForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 4, maxPositions: 32768, ropeBase: 2e6, tied: true, paddingID: new(128004)})
		a.qkvBias = setting(c, "attention_bias", false)
		a.outputBias, a.mlpBias = a.qkvBias, setting(c, "mlp_bias", false)
		// In spite of its name, the list has 1 for a layer that rotates.
		rotates, period := setting[[]int](c, "no_rope_layers", nil), c.sizeOr("no_rope_layer_interval", 4)
		if rotates != nil && len(rotates) < len(a.layers) {
			c.complain("no_rope_layers", "has %d entries for %d layers", len(rotates), len(a.layers))
			return a
		}
		for i := range a.layers {
			if rotates == nil && (i+1)%period == 0 || rotates != nil && rotates[i] == 0 {
				a.layers[i].rotation = noRotation
			}
		}
		window := 0
		if setting(c, "use_sliding_window", false) {
			window = optionalWindow(c)
		}
		readWindows(c, a.layers, window, func(layer int) bool { return window > 0 && a.layers[layer].rotation == noRotation })
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeLlamaLike(m, maxPositions)
		values["no_rope_layer_interval"] = min(4, max(2, m.Layers)) // so that a shallow model has both kinds of layer
		return values
	},
}
