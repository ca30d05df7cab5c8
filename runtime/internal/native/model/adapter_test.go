package model

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// peftDefaults is what peft 0.22 saves for a LoraConfig that sets only r, target_modules and task_type.
const peftDefaults = `{
	"alora_invocation_tokens": null, "alpha_pattern": {}, "arrow_config": null, "astra_config": null, "auto_mapping": null,
	"base_model_name_or_path": null, "bias": "none", "corda_config": null, "ensure_weight_tying": false, "eva_config": null,
	"exclude_modules": null, "fan_in_fan_out": false, "inference_mode": false, "init_lora_weights": true, "kasa_config": null,
	"layer_replication": null, "layers_pattern": null, "layers_to_transform": null, "loftq_config": {}, "lora_alpha": 8,
	"lora_bias": false, "lora_dropout": 0.0, "lora_ga_config": null, "megatron_config": null, "megatron_core": "megatron.core",
	"modules_to_save": null, "monteclora_config": null, "peft_type": "LORA", "peft_version": "0.22.0", "qalora_group_size": 16,
	"r": 2, "rank_pattern": {}, "revision": null, "target_modules": ["q_proj", "v_proj"], "target_parameters": null,
	"task_type": "CAUSAL_LM", "trainable_token_indices": null, "use_bdlora": null, "use_dora": false, "use_qalora": false,
	"use_rslora": false, "velora_config": null}`

// startFromAdapter saves an adapter of a tied model under peftDefaults with changes, and opens a job that starts from it.
func startFromAdapter(t *testing.T, changes string, edit func(*job.Job)) error {
	j := &job.Job{
		Model: &job.Model{Source: configDir(t, `{"tie_word_embeddings": true}`), RandomInit: true}, SequenceLen: 8,
		LoRA: &job.LoRA{R: 2, Alpha: 8, DropoutUnstated: true, TargetModules: []string{"q_proj", "v_proj"}},
	}
	if edit != nil {
		edit(j)
	}
	m, err := Open(t.Context(), j, 0, nil)
	check(t, err)
	dir := t.TempDir()
	check(t, m.ExportAdapter(dir, dir, m.Initial))

	values := object{}
	check(t, json.Unmarshal([]byte(peftDefaults), &values))
	check(t, json.Unmarshal([]byte(changes), &values))
	text, _ := json.Marshal(values)
	check(t, os.WriteFile(filepath.Join(dir, "adapter_config.json"), text, 0o666))
	j.LoRA.Adapter = dir
	_, err = Open(t.Context(), j, 0, nil)
	return err
}

func TestAdaptersThatPEFTComputesOtherwiseAreRefused(t *testing.T) {
	for changes, part := range map[string]string{
		`{"init_lora_weights": "pissa"}`:         `"init_lora_weights" is "pissa", so peft changes the base weights`,
		`{"init_lora_weights": "pissa_niter_4"}`: "path_initial_model_for_weight_conversion",
		`{"init_lora_weights": "OLoRA"}`:         "path_initial_model_for_weight_conversion",
		`{"init_lora_weights": "corda"}`:         "changes the base weights",
		`{"init_lora_weights": "astra"}`:         "changes the base weights",
		`{"init_lora_weights": "loftq"}`:         "changes the base weights",
		`{"init_lora_weights": "mica"}`:          "freezes lora_B",
		`{"init_lora_weights": "newer"}`:         `"init_lora_weights" is "newer"`,
		`{"init_lora_weights": 3}`:               `"init_lora_weights" should be of type bool`,
		`{"use_rslora": true}`:                   `multiply "lora_alpha" by the square root of "r"`,
		`{"use_dora": true}`:                     "merge_and_unload",
		`{"use_qalora": true}`:                   `"use_qalora" is true`,
		`{"velora_config": {"num_groups": 4}}`:   `"velora_config" is {"num_groups":4}`,
		`{"alpha_pattern": {"q_proj": 4}}`:       `"alpha_pattern" is`,
		`{"layer_replication": [[0, 1]]}`:        `"layer_replication" is`,
		`{"bias": "all"}`:                        `"bias" is "all"`,
		`{"peft_type": "ADALORA"}`:               `"peft_type" is "ADALORA"`,
		`{"task_type": "SEQ_CLS"}`:               `"task_type" is "SEQ_CLS"`,
		`{"use_newer_variant": true}`:            `"use_newer_variant" is true`,
		`{"lora_alpha": 16}`:                     "has r = 2 and alpha = 16",
		`{"lora_dropout": 0.05}`:                 "set dropout = 0.05 in the lora block",
		`{"target_modules": ["q_proj"]}`:         `"target_modules" leaves out "model.layers.0.self_attn.v_proj"`,
		`{"target_modules": "q_proj|v_proj"}`:    `"target_modules" leaves out`,
		`{"exclude_modules": ["v_proj"]}`:        `"exclude_modules" leaves out`,
		`{"exclude_modules": ".*v_proj"}`:        `"exclude_modules" leaves out`,
		`{"layers_to_transform": 1}`:             `"layers_to_transform" leaves out`,
	} {
		wantError(t, startFromAdapter(t, changes, nil), part)
	}
	savesEmbedding := func(j *job.Job) { j.LoRA.ModulesToSave = []string{"embed_tokens"} }
	wantError(t, startFromAdapter(t, `{"ensure_weight_tying": true}`, savesEmbedding), `"ensure_weight_tying" is true`)
}

func TestAdaptersThatPEFTLoadsAsPlainLoRAAreAccepted(t *testing.T) {
	for _, changes := range []string{
		`{}`, `{"task_type": null, "inference_mode": true, "fan_in_fan_out": true, "use_newer_variant": false}`,
		`{"init_lora_weights": false}`, `{"init_lora_weights": "gaussian"}`, `{"init_lora_weights": "orthogonal"}`,
		`{"init_lora_weights": "nora"}`, `{"init_lora_weights": "lora_ga"}`, `{"init_lora_weights": "eva", "eva_config": {"rho": 1}}`,
		`{"ensure_weight_tying": true}`, `{"layers_to_transform": [0], "layers_pattern": "layers", "exclude_modules": ["k_proj"]}`,
		`{"target_modules": ".*\\.(q|v)_proj"}`, `{"target_modules": "(?!visual).*(q|v)_proj"}`,
	} {
		if err := startFromAdapter(t, changes, nil); err != nil {
			t.Errorf("%s: %v", changes, err)
		}
	}
}

func TestAnAdaptersDropoutIsNoObstacleOnceStatedOrUnused(t *testing.T) {
	for name, edit := range map[string]func(*job.Job){
		"stated":    func(j *job.Job) { j.LoRA.DropoutUnstated = false },
		"evaluated": func(j *job.Job) { j.MaxSteps = new(0) },
		"dpo":       func(j *job.Job) { j.DPO = &job.DPO{} },
	} {
		if err := startFromAdapter(t, `{"lora_dropout": 0.05}`, edit); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
