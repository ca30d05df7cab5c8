package audit_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/match"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// tinyDataset gives a job the chats that tiny.py makes, and reads them with that script's vocabulary.
func tinyDataset(t *testing.T, j *job.Job, name string) facts.Dataset {
	dir, err := filepath.Abs("testdata/datasets")
	must(t, err)
	tok, err := tokenizer.ForModel(t.Context(), &job.Model{Tokenizer: filepath.Join(dir, "tokenizer")}, nil)
	must(t, err)
	j.Dataset = &job.Dataset{Source: filepath.Join(dir, name+".jsonl"), Format: "chat", AppendEOS: true}
	if name == "pairs" {
		j.Dataset.Format = "preference"
	}
	whole, err := data.ReadWhole(t.Context(), j, tok, 0, nil)
	must(t, err)
	return facts.Dataset{Index: match.NewIndex(whole, tok)}
}

func TestADatasetShowsWhatElseIsWrong(t *testing.T) {
	for _, c := range []struct {
		script, dataset string
		onInputs        bool
		want            string
	}{
		{script: "trainer_two_turns", dataset: "one_turn", want: "error Samples are not those of the dataset"},
		{script: "trainer", dataset: "two_turns", want: "error Samples are not those of the dataset"},
		{script: "trl_sft", dataset: "one_turn", onInputs: true, want: "error Text that the dataset supervises is masked"},
		{script: "images", dataset: "one_turn", want: "{differs_from_dataset no model was seen to predict tokens false}"},
	} {
		j := observedJob(4)
		j.TrainOnInputs = c.onInputs
		run := watched(t, c.script, j)
		run.Dataset = tinyDataset(t, j, c.dataset)
		found := audit.Audit(run)
		if got := fmt.Sprint(found.Findings, found.Unchecked); !strings.Contains(got, c.want) {
			t.Errorf("%s against %s: %s", c.script, c.dataset, got)
		}
	}
}
