package audit_test

import (
	"fmt"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
)

// Each phase is its kind, the steps before it and within it, and its calls. They are counted from the scripts' text.
func TestTheTimelineHasEveryPhaseAndModel(t *testing.T) {
	const evaluating = "max_steps=8, eval_strategy='steps', eval_steps=2, per_device_eval_batch_size=2,"
	const generating = "class Sample(transformers.TrainerCallback):\n    def on_save(self, *_, **__):\n" +
		"        model.generate(collator(rows[:1])['input_ids'].to(model.device), min_new_tokens=3, max_new_tokens=3)\n\n\ntrainer.add_callback(Sample)\n"
	for want, s := range map[string]script{
		"[{load 0 0 map[]} {train 0 2 map[Model:2 Model (2):2]} {evaluate 2 0 map[Model:3]} {train 2 1 map[Model:1 Model (2):1]} " +
			"{sample 3 0 map[Model:5]} {save 3 0 map[]} {train 3 1 map[Model:1 Model (2):2]}]": {file: "life.py"},
		"[{train 0 2 map[LlamaForCausalLM:4]} {evaluate 2 0 map[LlamaForCausalLM:3]} {train 2 1 map[LlamaForCausalLM:2]} {save 3 0 map[]} " +
			"{sample 3 0 map[LlamaForCausalLM:3]} {train 3 1 map[LlamaForCausalLM:2]} {evaluate 4 0 map[LlamaForCausalLM:3]}]": {
			file: "trainer.py", edits: []string{
				"tiny.make_model()", "transformers.AutoModelForCausalLM.from_config(tiny.make_config('llama'))",
				"max_steps=8,", evaluating, "train_dataset=rows", "train_dataset=rows, eval_dataset=rows[:6]", train, generating + train,
			},
		},
		"[{train 0 4 map[critic:12 generator:4]}]": {file: "gan.py"},
	} {
		j := observedJob(4)
		j.OutputDir = s.record(t, observer.Request{})
		if got := fmt.Sprint(audit.Audit(recordedRun(t, j)).Timeline); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", s.file, got, want)
		}
	}
}
