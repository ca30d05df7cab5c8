package train

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
)

func TestTransformersAndPEFTLoadOurExports(t *testing.T) {
	python, err := plugin.Python()
	if err != nil || exec.Command(python, "-c", "import importlib.util as u; assert u.find_spec('peft')").Run() != nil {
		t.Skip("needs the packages of requirements-test.txt")
	}
	const saving = `{"lora": {"r": 4, "alpha": 8, "modules_to_save": ["embed_tokens", "lm_head"]}}`
	var dirs []string
	var want []float64
	add := func(reference string, settings ...string) {
		j := newJob(t, settings...)
		if j.Dataset, j.EvalDataset = parityRows(t, "short"), parityRows(t, "short"); reference != "" {
			j.Model.Source, j.Model.Tokenizer = readReference(t, reference).checkpoint(t), ""
		}
		result := finish(t, startTrainer(t, j, 0))
		dirs, want = append(dirs, result.ExportDir), append(want, result.EvalLoss[0])
	}
	for _, family := range []string{"llama", "qwen2", "qwen3", "mistral", "gpt2", "gpt_neox", "gemma2", "gemma3_text", "phi3", "smollm3", "mixtral", "qwen3_moe"} {
		add("", ofFamily(family), `{"export": "model"}`)
	}
	add("", withLoRA, `{"export": "adapter"}`)
	add("", withLoRA, `{"export": "merged", "lora": {"quantize": "nf4"}}`)
	add("llama", `{"export": "model", "weights_precision": "bf16"}`)
	add("gpt_neox", withLoRA, `{"export": "adapter", "lora": {"modules_to_save": ["embed_in", "embed_out"]}}`)
	add("gpt_neox", withLoRA, `{"export": "adapter", "lora": {"target_modules": ["dense", "embed_out"]}}`)
	add("gemma2", `{"export": "model"}`)
	add("gptq", withLoRA, `{"export": "merged"}`)
	for _, export := range []string{`{"export": "adapter"}`, `{"export": "merged"}`} {
		add("llama", saving, export)
		add("gpt2", withLoRA, export)
		add("phi3", withLoRA, export)
		add("mixtral", withLoRA, export)
	}
	const onExperts = `{"lora": {"target_modules": ["q_proj", "gate_proj", "up_proj", "down_proj"]}}`
	add("qwen3_moe", withLoRA, onExperts, `{"export": "merged"}`)
	// Before 0.22, peft scales such an adapter wrongly when it fuses gate_proj and up_proj.
	if exec.Command(python, "-c", "import importlib.metadata as m; assert m.version('peft') >= '0.22'").Run() == nil {
		add("qwen3_moe", withLoRA, onExperts, `{"export": "adapter"}`)
	}

	arguments := append([]string{"../../../../scripts/parity/evaluate.py", filepath.Join(parityDir, "rows.json")}, dirs...)
	command := exec.Command(python, arguments...)
	command.Stderr = t.Output()
	output, err := command.Output()
	var got []float64
	if err != nil || json.Unmarshal(output, &got) != nil {
		t.Fatalf("%v: %s", err, output)
	}
	wantClose(t, "eval_loss", got, want, 1e-4)
}
