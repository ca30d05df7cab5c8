package model

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// harmlessAdapterFields need no check here. Any other field that is set and unread is refused, so PEFT's next variant is too.
var harmlessAdapterFields = []string{
	// PeftModel.from_pretrained computes the same, whatever these say.
	"auto_mapping", "base_model_name_or_path", "revision", "peft_version", "inference_mode", "fan_in_fan_out", "runtime_config",
	// These act only through init_lora_weights, megatron_config or use_qalora.
	"astra_config", "corda_config", "eva_config", "loftq_config", "lora_ga_config", "megatron_core", "qalora_group_size",
	// The tensors show this one, and they are held against the lora block.
	"modules_to_save",
}

// plainLoRA gives the one value that we implement, where that is not an empty one.
var plainLoRA = object{"peft_type": "LORA", "task_type": "CAUSAL_LM", "bias": "none"}

const ownTrainer = "train it with a trainer of your own, or merge it with peft's merge_and_unload and use the result as the model's source"

// checkAdapterConfig complains of whatever would make PEFT compute other numbers than the lora block does.
func (m *Model) checkAdapterConfig(c config) {
	checkInitialisation(c)
	if setting(c, "use_rslora", false) {
		c.complain("use_rslora", `is true, which is not implemented; for the same numbers, set it to false and multiply "lora_alpha" by the square root of "r"`)
	}
	if setting(c, "ensure_weight_tying", false) && m.Untied() {
		c.complain("ensure_weight_tying", "is true, but the built-in trainer unties a head or an embedding that it trains; %s", ownTrainer)
	}
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		value := c.values[key]
		if text, _ := json.Marshal(value); !c.read[key] && !slices.Contains(harmlessAdapterFields, key) && !isEmpty(text) && value != plainLoRA[key] {
			c.complain(key, "is %s, which is not implemented: only plain LoRA of a causal language model is; %s", text, ownTrainer)
		}
	}
}

func isEmpty(jsonText []byte) bool {
	return slices.Contains([]string{"null", "false", "{}", "[]"}, string(jsonText))
}

// checkInitialisation refuses the methods that do more on loading than draw values for the saved ones to replace.
func checkInitialisation(c config) {
	const key = "init_lora_weights"
	method, named := setting[any](c, key, true).(string)
	if !named {
		setting(c, key, true) // complains of any other type
		return
	}
	switch family, _, _ := strings.Cut(strings.ToLower(method), "_niter_"); family {
	case "gaussian", "eva", "orthogonal", "nora", "lora_ga":
	case "pissa", "olora", "corda", "astra":
		c.complain(key, "is %q, so peft changes the base weights as it loads the adapter, which is not implemented; "+
			"save it as plain LoRA, with path_initial_model_for_weight_conversion in peft's save_pretrained, "+
			"or set this to true if the model's source already holds the changed weights", method)
	case "loftq":
		c.complain(key, "is %q, so peft changes the base weights as it loads the adapter, which is not implemented; "+
			"save the changed weights, use them as the model's source, and set this to true", method)
	case "mica":
		c.complain(key, "is %q, so peft freezes lora_B, which is not implemented; to train both matrices, set this to true", method)
	default:
		c.complain(key, "is %q, which is not implemented; if that method only draws the adapter's first values, set this to true", method)
	}
}
