package audit_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func archived(t testing.TB, name string) *txtar.Archive {
	paths, _ := filepath.Glob(filepath.Join(observer.RecordingDir(recorded(t, name)), "*.jsonl"))
	archive := &txtar.Archive{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		archive.Files = append(archive.Files, txtar.File{Name: filepath.Base(path), Data: text})
	}
	return archive
}

func factsOf(archive *txtar.Archive, j *job.Job) (*facts.Run, error) {
	files := fstest.MapFS{}
	for _, file := range archive.Files {
		files[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	processes, err := record.NewReader(files).Read()
	if err != nil {
		return nil, err
	}
	return facts.New(processes, j)
}

// Between them, these scripts write every kind of record that a rule reads.
func TestARecordingWithAnyKeyRenamedOrLeftOutIsRefused(t *testing.T) {
	schema := read(t, "observer/python/trainspec_observer/records.py")
	tried, key := map[string]bool{}, regexp.MustCompile(`"(\w+)":`)
	for _, name := range []string{"no_causal_mask_fsdp2", "trainer_lora", "gpt_compiled_with_loss", "gpt_resumed", "eval_mode_after_validation", "detached_branch", "generator_in_each_worker", "gather_without_gradient", "mask_inverted", "loss_counts_padding"} {
		for _, file := range archived(t, name).Files {
			lines := strings.SplitAfter(string(file.Data), "\n")
			for i, line := range lines[:len(lines)-1] {
				kind := key.FindString(line)
				for _, match := range key.FindAllStringSubmatch(line, -1) {
					// The other keys are PyTorch's names for settings, moments and generators, or numbers.
					if tried[kind+match[0]] || kind+match[0] == `"pass":"torch":` || kind == `"origins":` && !slices.Contains([]string{"origins", "loop", "lines", "file"}, match[1]) || match[0] != kind && !strings.Contains(schema, " "+match[1]+": ") {
						continue
					}
					tried[kind+match[0]] = true
					for _, edit := range []func(map[string]any){
						func(object map[string]any) { object["renamed"] = object[match[1]] }, func(object map[string]any) { delete(object, match[1]) },
					} {
						text := strings.Join(lines[:i], "") + editObjectsWith(t, line, match[1], edit)
						if _, err := record.NewReader(fstest.MapFS{"a.jsonl": {Data: []byte(text)}}).Read(); err == nil {
							t.Errorf("%s is read with another %s", kind, match[0])
						}
					}
				}
			}
		}
	}
	if len(tried) < 180 {
		t.Errorf("only %d keys were tried", len(tried))
	}
}

func editObjectsWith(t *testing.T, line, key string, edit func(map[string]any)) string {
	var whole any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	must(t, decoder.Decode(&whole))
	var visit func(any)
	visit = func(value any) {
		children, _ := value.([]any)
		if object, ok := value.(map[string]any); ok {
			children = slices.Collect(maps.Values(object))
			if _, has := object[key]; has {
				edit(object)
			}
		}
		for _, child := range children {
			visit(child)
		}
	}
	visit(whole)
	text, err := json.Marshal(whole)
	must(t, err)
	return string(text) + "\n"
}

// A script can write anything into its recording.
func FuzzRecording(f *testing.F) {
	for _, name := range []string{"gpt", "gpt_fsdp2", "gan", "trainer_lora", "gpt_fp16", "gpt_compiled_with_loss", "images_lbfgs"} {
		archive := archived(f, name)
		f.Add(txtar.Format(archive), uint16(0), uint8(0))
		// Leaving lines out, or changing one digit, keeps the text valid JSON and so reaches the rules.
		for i := range uint16(40) {
			f.Add(txtar.Format(archive), i*7, uint8(1+i%2))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, where uint16, damage uint8) {
		lines := strings.SplitAfter(string(text), "\n")
		switch i := int(where) % len(lines); damage % 4 {
		case 1:
			lines[i] = ""
		case 2:
			lines[i] = strings.ReplaceAll(lines[i], fmt.Sprint(":", where%3), fmt.Sprint(":", damage/4))
		case 3:
			lines[i] = lines[int(damage)%len(lines)]
		}
		j := observedJob(4)
		j.Probes, j.Observation.Declared = []string{"causal", "isolation", "gradients", "frozen"}, []string{"lr_scheduler"}[:where%2]
		run, err := factsOf(txtar.Parse([]byte(strings.Join(lines, ""))), j)
		if err != nil {
			return
		}
		found := audit.Result(run).Audit
		if len(outcomes(found)) != len(rule.All()) || strings.Contains(fmt.Sprint(found.Unchecked), "the rule failed") {
			t.Errorf("some rule has no outcome: %+v", found)
		}
		audit.Batches(run)
		_, _ = audit.Difference(run, run, 1)
	})
}
