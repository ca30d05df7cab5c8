package model

var qwen2 = family{
	class: "Qwen2ForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 32, maxPositions: 32768})
		a.qkvBias = true
		readQwenWindows(c, a.layers)
		return a
	},
	describe: describeLlamaLike,
}

var qwen3 = family{
	class: "Qwen3ForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 32, headSize: 128, maxPositions: 32768})
		a.qkvBias = setting(c, "attention_bias", false)
		a.outputBias = a.qkvBias
		a.names.queryNorm, a.names.keyNorm = "self_attn.q_norm", "self_attn.k_norm"
		readQwenWindows(c, a.layers)
		return a
	},
	describe: describeLlamaLike,
}

// readQwenWindows gives a window to the layers that layer_types names, or else to the later ones.
func readQwenWindows(c config, layers []layerKind) {
	window := 0
	if setting(c, "use_sliding_window", false) {
		window = slidingWindow(c)
	}
	if !c.has("layer_types") {
		for i := max(0, setting(c, "max_window_layers", 28)); i < len(layers); i++ {
			layers[i].window = window
		}
		return
	}
	for i, layerType := range perLayer(c, "layer_types", len(layers)) {
		if layerType == "sliding_attention" && window > 0 {
			layers[i].window = window
		} else if layerType != "full_attention" {
			c.complain("layer_types", "has %q; only full_attention, and sliding_attention with use_sliding_window, are implemented", layerType)
		}
	}
}

// perLayer reads a list that has an entry for each layer, if it is there at all.
func perLayer(c config, key string, layers int) []string {
	list := setting[[]string](c, key, nil)
	if list != nil && len(list) != layers {
		c.complain(key, "has %d entries for %d layers", len(list), layers)
		return nil
	}
	return list
}
