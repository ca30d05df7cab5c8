package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/job"
)

// family maps one model_type onto the decoder's parts.
type family struct {
	class string // its name in a config's "architectures"
	// read interprets a config.json.
	read func(c config) Architecture
	// describe writes the config.json of a model that a spec gives by its shape.
	describe func(m *job.Model, maxPositions int) object
}

var families = map[string]family{
	"llama": llama, "mistral": mistral, "qwen": qwen, "qwen2": qwen2, "qwen3": qwen3,
	"gpt2": gpt2, "gpt_neox": gptNeoX, extendedNeoX: gptNeoX,
	"gemma2": gemma2, "gemma3_text": gemma3, "phi3": phi3, "smollm3": smolLM3, "mixtral": mixtral, "qwen3_moe": qwen3MoE,
}

// foreignSettings change the numbers in the families that have them, so one that
// its family does not read is refused. Each maps to the value that changes nothing.
var foreignSettings = object{
	"use_bidirectional_attention": false, "is_causal": true, "is_encoder_decoder": false, "add_cross_attention": false,
	"rope_interleaved": false, "no_rope_layers": nil, "alibi": false, "clip_qkv": nil, "qk_layernorm": false, "use_qk_norm": false,
	"attn_logit_softcapping": nil, "final_logit_softcapping": nil, "query_pre_attn_scalar": nil, "attention_chunk_size": nil,
	"attention_multiplier": nil, "embedding_multiplier": 1.0, "residual_multiplier": 1.0, "logits_scaling": 1.0, "logit_scale": 1.0,
	"num_local_experts": nil, "num_experts": nil, "dual_chunk_attention_config": nil, "per_layer_config": nil, "pruned_heads": object{},
}

func findFamily(name string) (family, error) {
	f, ok := families[name]
	if !ok {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(families)), func(name string) bool { return name == extendedNeoX })
		return f, fmt.Errorf("the architecture %q is not supported; these are: %s", name, strings.Join(known, ", "))
	}
	return f, nil
}

func readArchitecture(values object) (Architecture, error) {
	c := newConfig(values)
	modelType := required(c, "model_type", "")
	if err := c.err(); err != nil {
		return Architecture{}, err
	}
	f, err := findFamily(modelType)
	if err != nil {
		return Architecture{}, fmt.Errorf(`"model_type": %w`, err)
	}
	a := f.read(c)
	for _, key := range slices.Sorted(maps.Keys(foreignSettings)) {
		if !c.read[key] {
			c.only(key, foreignSettings[key])
		}
	}
	a.Vocabulary, a.gptq = c.size("vocab_size"), readGPTQ(c)
	c.quotient(a.Heads, "num_key_value_heads", a.KVHeads)
	return a, c.err()
}

func (a *Architecture) checkLength(sequenceLen int) error {
	if (a.positions == learnedPositions || a.hasGatedMLP()) && sequenceLen > a.maxPositions {
		return fmt.Errorf("the model has weights for %d positions, fewer than sequence_len (%d)", a.maxPositions, sequenceLen)
	}
	for _, r := range []rope{a.rope, a.localRope} {
		if r.limit > 0 && sequenceLen > r.limit {
			return fmt.Errorf("%s changes the numbers beyond %d tokens, which is not implemented; sequence_len is %d", r.limitedBy, r.limit, sequenceLen)
		}
	}
	return nil
}

// describe is the config.json of a model without a source.
func describe(m *job.Model, vocabulary, maxPositions int) (object, error) {
	f, err := findFamily(m.Architecture)
	if err != nil {
		return nil, err
	}
	values := object{
		"model_type": m.Architecture, "architectures": []string{f.class},
		"vocab_size": vocabulary, "tie_word_embeddings": m.TieWordEmbeddings,
		"bos_token_id": nil, "eos_token_id": nil, "pad_token_id": nil, // or transformers would assume another vocabulary's
	}
	maps.Copy(values, f.describe(m, maxPositions))
	return values, nil
}

// describeShape uses the keys that most families share.
func describeShape(m *job.Model, maxPositions int) object {
	return object{
		"num_hidden_layers": m.Layers, "hidden_size": m.HiddenSize, "intermediate_size": m.IntermediateSize,
		"num_attention_heads": m.Heads, "max_position_embeddings": maxPositions,
	}
}
