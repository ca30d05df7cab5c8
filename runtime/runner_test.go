package runtime

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestFilesThatARunMustLeave(t *testing.T) {
	r := NewRunner("cpu")
	defer r.Close()
	dir := t.TempDir()
	result, err := r.Run(t.Context(), job.Job{
		OutputDir: dir, ExpectFiles: []string{"./checkpoint-*/state", "config.json"},
		Trainer: job.Trainer{
			Name: job.Command, Dir: dir, Metrics: []job.MetricSource{{Format: "json", Path: "loss.json"}},
			Command: []string{"sh", "-c", "mkdir checkpoint-1; touch checkpoint-1/state; echo [1] > loss.json"},
		},
	}, nil)
	if err != nil || !slices.Equal(result.MissingFiles, []string{"config.json"}) {
		t.Errorf("got %+v, %v", result, err)
	}
}

// GPT-NeoX's head has another name in transformers than in a checkpoint.
func TestTransformersHasOurGradients(t *testing.T) {
	if !slices.Contains(PythonPackages(t.Context()), "peft") {
		t.Skip("needs the packages of requirements-test.txt")
	}
	const settings = `{
		"trainer": {"name": "native"},
		"model": {"architecture": "gpt_neox", "tokenizer": "bytes", "layers": 1, "hidden_size": 16, "intermediate_size": 32, "heads": 2, "kv_heads": 2,
			"pos_emb": "rotary", "attention_config": ["global"], "use_bias_in_norms": true},
		"dataset": {"format": "synthetic", "num_rows": 8}, "lora": {"r": 2, "alpha": 4, "modules_to_save": ["embed_out"]},
		"sequence_len": 32, "micro_batch_size": 2, "gradient_accumulation_steps": 2, "num_epochs": 2, "max_grad_norm": 0.01,
		"optimizer": "sgd", "learning_rate": 10, "lr_scheduler": "constant", "precision": "fp32", "weights_precision": "fp32", "attention": "auto"}`
	var native job.Job
	if err := json.Unmarshal([]byte(settings), &native); err != nil {
		t.Fatal(err)
	}
	transformers := native
	transformers.Trainer.Name = job.Transformers
	r := NewRunner("cpu")
	defer r.Close()
	if difference, err := r.Locate(t.Context(), native, transformers, 2, nil); err != nil || len(difference.Tensors) > 0 {
		t.Errorf("got %+v, %v", difference, err)
	}
}
