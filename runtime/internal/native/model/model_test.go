package model

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

const smallConfig = `{"model_type": "llama", "vocab_size": 20, "hidden_size": 8, "intermediate_size": 12,
	"num_hidden_layers": 1, "num_attention_heads": 2}`

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// configDir holds smallConfig with changes.
func configDir(t *testing.T, changes string) string {
	values := object{}
	check(t, json.Unmarshal([]byte(smallConfig), &values))
	check(t, json.Unmarshal([]byte(changes), &values))
	text, _ := json.Marshal(values)
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), text, 0o666))
	return dir
}

func open(t *testing.T, source job.Model, lora *job.LoRA) (*Model, error) {
	m, err := Open(t.Context(), &job.Job{Model: &source, SequenceLen: 64, LoRA: lora}, 259, nil)
	if err == nil {
		t.Cleanup(m.Close)
	}
	return m, err
}

func TestConfigsThatWeWouldMisreadAreRefusedByName(t *testing.T) {
	for changes, part := range map[string]string{
		`{"model_type": "mamba"}`:                                      `config.json: "model_type": the architecture "mamba" is not supported`,
		`{"hidden_size": null}`:                                        `"hidden_size" is missing`,
		`{"hidden_size": "8"}`:                                         `"hidden_size" should be of type int`,
		`{"num_hidden_layers": 1000000}`:                               `"num_hidden_layers" should be from 1 to 1024`,
		`{"num_key_value_heads": 3}`:                                   `"num_key_value_heads" is 3, which does not divide 2`,
		`{"hidden_act": "mish"}`:                                       `"hidden_act" is "mish"`,
		`{"quantization_config": {"bits": 4}}`:                         `only "gptq" is read`,
		`{"quantization_config": {"quant_method": "gptq", "bits": 8}}`: `"quantization_config.bits" is 8`,
		`{"model_type": "mixtral", "num_key_value_heads": 1, "router_jitter_noise": 0.1}`:              `"router_jitter_noise" is 0.1`,
		`{"model_type": "mixtral", "num_key_value_heads": 1, "num_experts_per_tok": 9}`:                `"num_experts_per_tok" should be from 1 to 8`,
		`{"model_type": "gemma3_text", "num_key_value_heads": 1, "use_bidirectional_attention": true}`: `"use_bidirectional_attention" is true`,
		`{"model_type": "smollm3", "num_key_value_heads": 1, "no_rope_layers": []}`:                    `"no_rope_layers" has 0 entries`,
		`{"model_type": "gemma3_text", "num_key_value_heads": 1, "partial_rotary_factor": 0.5}`:        `"partial_rotary_factor" is 0.5`,
		`{"num_experts": 4}`:                                                                `"num_experts" is 4`,
		`{"final_logit_softcapping": 30}`:                                                   `"final_logit_softcapping" is 30`,
		`{"rope_interleaved": true}`:                                                        `"rope_interleaved" is true`,
		`{"partial_rotary_factor": 0.5}`:                                                    `"partial_rotary_factor" is 0.5`,
		`{"sliding_window": 16}`:                                                            `"sliding_window" is 16`,
		`{"rope_scaling": {"type": "spiral"}}`:                                              `"rope_scaling.rope_type" is "spiral"`,
		`{"rope_parameters": {"mrope_section": [1, 1]}}`:                                    `"rope_parameters.mrope_section"`,
		`{"model_type": "mistral", "layer_types": ["x"]}`:                                   `"layer_types"`,
		`{"model_type": "qwen", "kv_channels": 4, "seq_length": 32}`:                        `use_dynamic_ntk changes the numbers beyond 32 tokens`,
		`{"rope_scaling": {"type": "dynamic"}, "max_position_embeddings": 32}`:              `dynamic RoPE scaling changes the numbers beyond 32 tokens`,
		`{"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 32}`: `weights for 32 positions, fewer than sequence_len (64)`,
	} {
		_, err := open(t, job.Model{Source: configDir(t, changes), RandomInit: true}, nil)
		wantError(t, err, part)
	}
}

func TestKeysThatChangeNothingAreAccepted(t *testing.T) {
	const inert = `{"auto_map": {"AutoModel": "modeling.Own"}, "pretraining_tp": 2, "cache_implementation": "hybrid", "num_experts": null, "rope_interleaved": false}`
	_, err := open(t, job.Model{Source: configDir(t, inert), RandomInit: true}, nil)
	check(t, err)
}

func FuzzConfig(f *testing.F) {
	f.Add(smallConfig)
	f.Add(strings.Replace(smallConfig, `"llama"`, `"gpt_neox", "attention_config": ["gmlp"], "rope_scaling": {"type": "yarn", "factor": 2}`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		var values object
		if json.Unmarshal([]byte(text), &values) != nil {
			return
		}
		if a, err := readArchitecture(values); err == nil && (len(a.layers) == 0 || a.Heads%a.KVHeads != 0 || 2*len(a.rope.frequencies) > a.HeadSize) {
			t.Errorf("accepted %+v", a)
		}
	})
}

// tensorsOf draws the tensors of a config's model.
func tensorsOf(t *testing.T, dir string) map[string]tensor.Lazy {
	m, err := open(t, job.Model{Source: dir, RandomInit: true}, nil)
	check(t, err)
	tensors := map[string]tensor.Lazy{}
	for _, w := range m.Weights {
		maps.Copy(tensors, w.Split(w.Shape.DType, m.Initial))
	}
	return tensors
}

func TestShardedWeightsLoad(t *testing.T) {
	dir := configDir(t, `{}`)
	tensors, files := tensorsOf(t, dir), map[string]string{}
	for name, value := range tensors {
		files[name] = name + ".safetensors"
		check(t, tensor.Write(filepath.Join(dir, files[name]), map[string]tensor.Lazy{name: value}))
	}
	index, _ := json.Marshal(object{"weight_map": files})
	check(t, os.WriteFile(filepath.Join(dir, weightsIndex), index, 0o666))
	m, err := Open(t.Context(), &job.Job{Model: &job.Model{Source: dir}, SequenceLen: 8, Seed: 1}, 0, nil)
	check(t, err)
	defer m.Close()
	for _, w := range m.Weights {
		if !slices.Equal(m.Initial(w).Data, tensors[w.Name].Fetch()) {
			t.Errorf("%s differs", w.Name)
		}
	}
}

func TestWeightsThatDoNotFitTheConfigAreRefused(t *testing.T) {
	plain := tensorsOf(t, configDir(t, `{}`))
	for changes, part := range map[string]string{
		`{"attention_bias": true}`:      `lack the tensor "model.layers.0.self_attn.q_proj.bias"`,
		`{"intermediate_size": 16}`:     `tensor "model.layers.0.mlp.gate_proj.weight" has shape [12 8], but the model needs [16 8]`,
		`{"tie_word_embeddings": true}`: `"lm_head.weight" differs from "model.embed_tokens.weight"`,
	} {
		dir := configDir(t, changes)
		check(t, tensor.Write(filepath.Join(dir, weightsFile), plain))
		_, err := open(t, job.Model{Source: dir}, nil)
		wantError(t, err, part)
	}

	dir := configDir(t, `{}`)
	_, err := open(t, job.Model{Source: dir}, nil)
	wantError(t, err, "has neither model.safetensors nor")

	path, extra := filepath.Join(dir, weightsFile), maps.Clone(plain)
	extra["model.layers.0.self_attn.q_norm.weight"] = plain["model.norm.weight"]
	check(t, tensor.Write(path, extra))
	_, err = open(t, job.Model{Source: dir}, nil)
	wantError(t, err, `"model.layers.0.self_attn.q_norm.weight", which the model in config.json has no use for`)

	check(t, os.Truncate(path, 2000))
	_, err = open(t, job.Model{Source: dir}, nil)
	wantError(t, err, path+" is truncated")
}

func TestLoRAEntriesMustMatch(t *testing.T) {
	source := job.Model{Source: configDir(t, `{}`), RandomInit: true}
	_, err := open(t, source, &job.LoRA{R: 2, TargetModules: []string{"q_proj", "proj"}})
	wantError(t, err, `"proj" matches no linear layer; this model has down_proj, gate_proj, k_proj`)
	_, err = open(t, source, &job.LoRA{R: 2, ModulesToSave: []string{"wte"}})
	wantError(t, err, `"wte" matches no module; this model's embedding is "embed_tokens"`)
}

func TestRandomWeightsHaveTheirFamilysSpread(t *testing.T) {
	for _, c := range []struct {
		architecture, weight string
		want                 float64
	}{
		{"llama", "model.layers.0.mlp.down_proj.weight", 0.02},
		{"llama", "model.layers.0.mlp.down_proj.lora_A.weight", 1 / math.Sqrt(3*1024)},
		{"gpt2", "transformer.h.1.mlp.c_proj.weight", 0.01},
		{"gpt_neox", "gpt_neox.embed_in.weight", math.Sqrt(2.0 / (5 * 256))},
		{"gpt_neox", "gpt_neox.layers.0.attention.dense.weight", 1.0 / 16},
	} {
		source := job.Model{Architecture: c.architecture, Layers: 2, HiddenSize: 256, IntermediateSize: 1024, Heads: 4, KVHeads: 4, PosEmb: "rotary"}
		m, err := open(t, source, &job.LoRA{R: 32})
		check(t, err)
		values := m.Initial(m.Weights[slices.IndexFunc(m.Weights, func(w *Weight) bool { return w.Name == c.weight })]).Floats()
		if got := tensor.Norm(values) / math.Sqrt(float64(len(values))); math.Abs(got/c.want-1) > 0.015 {
			t.Errorf("%s has the spread %g, want %g", c.weight, got, c.want)
		}
	}
}

func TestAlibiSlopesPastAPowerOfTwo(t *testing.T) {
	for head, want := range []float64{1. / 4, 1. / 16, 1. / 64, 1. / 256, 1. / 2, 1. / 8} {
		if got := alibiSlope(head, 6); got != want {
			t.Errorf("head %d has the slope %g, want %g", head, got, want)
		}
	}
}
