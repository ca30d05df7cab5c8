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
	first := setting(c, "max_window_layers", 28)
	readWindows(c, layers, window, func(layer int) bool { return layer >= first && window > 0 })
}

// readWindows gives a window to the layers that layer_types calls sliding, or without that key, to those that usually slide.
func readWindows(c config, layers []layerKind, window int, usuallySlides func(layer int) bool) {
	types := perLayer[string](c, "layer_types", len(layers))
	for i := range layers {
		slides := types == nil && usuallySlides(i) || types != nil && types[i] == "sliding_attention"
		switch {
		case slides && window > 0:
			layers[i].window = window
		case slides || types != nil && types[i] != "full_attention":
			c.complain("layer_types", "has another type than full_attention for layer %d; only sliding_attention is implemented, and it needs a window that is in use", i)
		}
	}
}

// perLayer reads a list that has an entry for each layer, if it is there at all.
func perLayer[T any](c config, key string, layers int) []T {
	list := setting[[]T](c, key, nil)
	if list != nil && len(list) != layers {
		c.complain(key, "has %d entries for %d layers", len(list), layers)
		return nil
	}
	return list
}
