package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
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
