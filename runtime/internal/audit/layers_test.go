package audit_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// Each is a script with its argument. want lists its errors and warnings, and says the parts of its audit.
var byLayers = []struct {
	command, want string
	says          []string
}{
	{"variants.py granite+bf16+dropout+checkpointing+packed", "", []string{"against transformers' GraniteForCausalLM, built afresh: 2 layers"}},
	{"variants.py mixtral+bf16+bf16_weights", "", []string{"in bf16"}},
	{"variants.py olmo+lora+new_head", "", []string{"left out of that replay: lm_head"}},
	{"variants.py quantised", "", []string{"2 layers"}},
	{"variants.py large+fsdp1", "", []string{"4 layers", "through the first 2 layers and the head"}},
	{"staged.py", "", []string{"SmolLM3ForCausalLM, built afresh: 2 layers"}},
	{"ringed.py", "", []string{"LlamaForCausalLM, built afresh: 2 layers"}},
	{"masked.py", "", []string{"BertForMaskedLM"}},
	{"captioner.py", "", []string{"built afresh"}},

	{"variants.py granite+stale_scale", "error " + differs, []string{"what model.layers.1.self_attn computes for its o_proj", "model.layers.1.self_attn.scaling is 0.17", "where the config gives 0.3"}},
	{"variants.py granite+stale_multiplier", "error " + differs, []string{"the input of model.layers.0"}},
	{"variants.py olmo+stale_rope", "error " + differs, []string{"The buffer model.rotary_emb.inv_freq is not what the config gives"}},
	{"variants.py olmo+patched_rotation", "error " + differs, []string{"rotate_half has been replaced by patched_rotation.<locals>.rotate_half (variants.py:"}},
	{"variants.py granite+patched_norm", "error " + differs, []string{"the output of model.layers.0.input_layernorm", "runs patched_norm.<locals>.forward"}},
	{"variants.py olmo+lora+lora_scale", "error " + differs, []string{"model.layers.1.mlp.up_proj"}},
	{"variants.py granite+quantised+wrong_backward", "error " + differs, []string{"the gradient of model.layers.0.mlp.gate_proj.weight", "model.layers.0.mlp.act_fn runs"}},
	{"staged.py stale_scale", "error " + differs, []string{"model.layers.3.self_attn.scaling"}},
	{"ringed.py stale_scale", "error " + differs, []string{"model.layers.1.self_attn.scaling"}},
	{"variants.py large+fsdp2+stale_scale", "error " + differs, []string{"model.layers.1.self_attn.scaling"}},
}

func TestReplayByLayers(t *testing.T) {
	for _, c := range byLayers {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			args, j := strings.Fields(c.command), observedJob(3)
			request := observer.Request{StopAfter: 3, ReplaysLayers: true}
			if strings.Contains(c.command, "large") {
				request.ReplayFamilies = model.Families()
			}
			ranks := 1 + len(regexp.MustCompile("fsdp|staged|ringed").FindAllString(c.command, 1))
			j.OutputDir = fork(t, script{file: args[0]}.write(t), ranks, request, args...)
			found := auditWithReplay(t, recordedRun(t, j), j)
			text := fmt.Sprint(found.Seen, found.Findings, found.Unchecked)
			var alarms []string
			for _, f := range found.Findings {
				if f.Severity != job.Note && (f.Rule == differs || c.want == "") {
					alarms = append(alarms, fmt.Sprint(f.Severity, " ", f.Rule))
				}
			}
			if strings.Join(alarms, ", ") != c.want || slices.ContainsFunc(c.says, func(part string) bool { return !strings.Contains(text, part) }) {
				t.Errorf("want the alarms %q and the words %q in %s", c.want, c.says, text)
			}
			if strings.Contains(text, "could not share the GPU's memory") {
				t.Error(text)
			}
			if c.want == "" && (!slices.Contains(found.Held, differs) || !slices.Contains(found.Held, "wrong_gradient")) {
				t.Errorf("only these rules held: %v\n%s", found.Held, text)
			}
		})
	}
}

func TestTensorsCrossABridgeWhole(t *testing.T) {
	t.Parallel()
	fork(t, script{file: "crossing.py"}.write(t), 1, observer.Request{}, "crossing.py")
}

func TestALargeModelsGradientsAreTriedLayerByLayer(t *testing.T) {
	t.Parallel()
	j := observedJob(3)
	j.OutputDir = fork(t, script{file: "variants.py"}.write(t), 2, observer.Request{StopAfter: 3}, "variants.py", "large+fsdp2+slightly_wrong_backward")
	found := auditWithReplay(t, recordedRun(t, j), j)
	i := slices.IndexFunc(found.Findings, func(f job.Finding) bool { return f.Rule == "wrong_gradient" })
	if i < 0 || !strings.Contains(found.Findings[i].Detail, "model.layers.0.mlp.up_proj.weight (0.97 times)") {
		t.Errorf("got %v, %v", found.Findings, found.Unchecked)
	}
}

func TestOneLayerStandsOnlyForThoseWhoseGradientIsLeftToPyTorch(t *testing.T) {
	for _, way := range []string{"nothing", "function", "detach", "tensor_hook", "node_hook", "through_data", "without_gradients"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			j := observedJob(3)
			j.OutputDir = fork(t, script{file: "variants.py"}.write(t), 1, observer.Request{StopAfter: 3}, "variants.py", "large+checkpointing+last="+way)
			run := recordedRun(t, j)
			var tried []string
			for _, check := range run.Lead.GradientChecks.Checks {
				if strings.HasPrefix(check.Name, "model.layers.") {
					tried = append(tried, check.Name)
				}
			}
			want := []string{"model.layers.0", "model.layers.3"}
			if way == "nothing" {
				want = want[:1]
			}
			found := auditWithReplay(t, run, j)
			isNamed := slices.ContainsFunc(found.Findings, func(f job.Finding) bool {
				return f.Rule == "wrong_gradient" && strings.Contains(fmt.Sprint(f), "model.layers.3.mlp.gate_proj.weight")
			})
			if !slices.Equal(tried, want) || isNamed == (way == "nothing") {
				t.Errorf("tried %v, and found %v", tried, found.Findings)
			}
		})
	}
}
