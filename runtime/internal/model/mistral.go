package model

import "github.com/trainspec/trainspec/runtime/job"

var mistral = family{
	class: "MistralForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 8, maxPositions: 131072})
		c.only("layer_types", nil)
		window := slidingWindow(c)
		for i := range a.layers {
			a.layers[i].window = window
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		values := describeLlamaLike(m, maxPositions)
		values["sliding_window"] = nil
		if m.SlidingWindow > 0 {
			values["sliding_window"] = m.SlidingWindow
		}
		return values
	},
}

// slidingWindow is 0 for none. To transformers, null means none, but silence means 4096.
func slidingWindow(c config) int {
	if value, stated := c.values["sliding_window"]; stated && value == nil {
		return 0
	}
	return c.sizeOr("sliding_window", 4096)
}
