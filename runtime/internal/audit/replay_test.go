package audit_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/replay"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// variant is one of variants.py. want lists its errors and warnings, and says is a part of its audit.
type variant struct{ name, want, says string }

const (
	differs  = "differs_from_reference"
	replayed = "floors off where 5 are allowed"
)

var variants = []variant{
	{"dropout+checkpointing", "", replayed},
	{"lora", "", "28 gradients"},
	{"packed+late_pad_token", "", replayed},
	{"bf16", "", "in bf16"},
	{"gemma2+eager", "", replayed},
	{"mistral", "", replayed},
	{"bf16+newer_tf32", "", "the same step in fp32"},
	{"gpt2+own_head+inner_autocast", "", "parameters, bf16 on"},
	{"traced+inner_autocast", "", "parameters, bf16 on"},
	{"bf16+noisy", "", "too noisy to judge"},
	{"olmo", "", "has no family 'olmo'"},

	{"stale_rope", differs, "the first output that departs is that of layer 0"},
	{"gemma2+eager+no_soft_cap", differs, "the first output that departs is that of layer 0"},
	{"mistral+wide_window", differs, "the first output that departs is that of layer 0"},
	{"wide+long+lora+mistral+wide_window", differs, "the first output that departs is that of layer 0"},
	{"detached_branch", "no_gradient", "The gradients differ from the reference"},
	{"stale_scale", differs, "the first output that departs is that of layer 1"},
	{"wrong_backward", differs, "first depart at layer 0, most of all in model.layers.0.mlp.gate_proj.weight"},
	{"bf16+slightly_wrong_backward", differs, "how far rounding in fp32"},
	{"bf16+wrong_head_gradient", differs, "are those of `wrong_head_gradient`"},
	{"bf16+mean_of_means", "uneven_token_weights", "are those of `mean_of_means`"},
	{"bf16+noisy+wrong_head_gradient", differs, "are those of `wrong_head_gradient`"},
	{"bf16+bf16_weights+noisy+mean_of_means", "uneven_token_weights", "are those of `mean_of_means`"},
	{"bf16+noisy+stale_rope", differs, "the first output that departs is that of layer 0"},
}

func TestReplay(t *testing.T) {
	all := append(slices.Clone(variants), variant{"wide+long+lora", "", "trainer: 12 of the"})
	if os.Getenv("TRAINSPEC_TEST_DEVICE") == device.CUDA {
		all[len(all)-1].says = "trainer: 136 of the 136" // a GPU affords the whole step
		all = append(all, variant{"tf32", "", "in tf32"}, variant{"newer_tf32", "", "in tf32"}, variant{"bf16+tf32", "", "in bf16"})
	}
	for _, name := range []string{"qwen2", "qwen3+bf16", "gpt2+lora", "gpt_neox", "phi3", "smollm3", "gemma3_text", "mixtral", "qwen3_moe"} {
		all = append(all, variant{name, "", replayed})
	}
	for _, v := range all {
		t.Run(v.name, v.check)
	}
}

func (v variant) check(t *testing.T) {
	t.Parallel()
	found := auditVariant(t, v.name, 0)
	text := fmt.Sprint(found.Seen, found.Findings, found.Unchecked)
	t.Logf("%s", text)
	var alarms []string
	for _, f := range found.Findings {
		if f.Severity != job.Note {
			alarms = append(alarms, f.Rule)
		}
	}
	if strings.Join(alarms, " ") != v.want || !strings.Contains(text, v.says) {
		t.Errorf("%s: want the alarms %q and the words %q in %s", v.name, v.want, v.says, text)
	}
	if holds := v.name != "olmo" && !strings.Contains(v.name, "noisy") && !strings.Contains(text, "from the reference"); holds != slices.Contains(found.Held, differs) {
		t.Errorf("%s: these rules held: %v", v.name, found.Held)
	}
	if found.Replay != nil && found.Replay.Fault != "" && !strings.Contains(v.name, found.Replay.Fault) {
		t.Errorf("%s is taken for %s", v.name, found.Replay.Fault)
	}
}

// A script is stopped at its next call of the model, so inside its own autocast.
func TestTheProbesLeaveTheScriptsAutocast(t *testing.T) {
	found := auditVariant(t, "bf16", 2)
	if found.Replay == nil || found.Replay.InFP32 == nil || found.Replay.InFP32.Outcome != job.Agree {
		t.Errorf("the step in fp32 does not agree: %s", found.Seen)
	}
}

// auditVariant lets the script end if stopAfter is 0.
func auditVariant(t *testing.T, name string, stopAfter int) *job.Audit {
	s, j := script{file: "variants.py"}, observedJob(3)
	j.OutputDir = fork(t, s.write(t), 1, observer.Request{StopAfter: stopAfter, ReplayFamilies: model.Families()}, s.file, name)
	return auditWithReplay(t, recordedRun(t, j), j)
}

func quiet(job.Event) {}

// oneReplay gives the device one job at a time, as a worker does.
var oneReplay sync.Mutex

var testDevice = sync.OnceValues(func() (*device.Device, error) {
	return device.Find(context.Background(), cmp.Or(os.Getenv("TRAINSPEC_TEST_DEVICE"), "cpu"), quiet)
})

// auditWithReplay replays the step that the script left in the job's directory, if it left one.
func auditWithReplay(t *testing.T, run *facts.Run, j *job.Job) *job.Audit {
	run.AddReplay(func(step *record.Replay, pid int) (*job.TensorComparison, error) {
		oneReplay.Lock()
		defer oneReplay.Unlock()
		d, err := testDevice()
		must(t, err)
		comparison, err := replay.Run(t.Context(), d, replay.Task{Dir: filepath.Join(observer.ReplayDir(j.OutputDir), strconv.Itoa(pid)), Step: step}, quiet)
		must(t, err)
		return comparison, nil
	})
	return audit.Audit(run)
}
