package model

import "github.com/trainspec/trainspec/runtime/job"

var mistral = family{
	class: "MistralForCausalLM",
	read: func(c config) Architecture {
		a := readLlamaLike(c, llamaDefaults{kvHeads: 8, maxPositions: 131072})
		c.only("layer_types", nil)
		a.slideEveryLayer(slidingWindow(c))
		return a
	},
	describe: describeWindowed,
}

func describeWindowed(m *job.Model, maxPositions int) object {
	values := describeLlamaLike(m, maxPositions)
	values["sliding_window"] = nil
	if m.SlidingWindow > 0 {
		values["sliding_window"] = m.SlidingWindow
	}
	return values
}

func (a *Architecture) slideEveryLayer(window int) {
	for i := range a.layers {
		a.layers[i].window = window
	}
}

// optionalWindow is 0 for none, which silence means too.
func optionalWindow(c config) int {
	if !c.has("sliding_window") {
		return 0
	}
	return slidingWindow(c)
}

// slidingWindow is 0 for none. To transformers, null means none, but silence means 4096.
func slidingWindow(c config) int {
	if value, stated := c.values["sliding_window"]; stated && value == nil {
		return 0
	}
	return c.sizeOr("sliding_window", 4096)
}
