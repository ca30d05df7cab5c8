package external

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

func tokenizingJob(t *testing.T, train, eval job.Dataset) *job.Job {
	needTransformers(t)
	j := builtInJob(t, job.Transformers)
	j.TokenizeInPython, j.SequenceLen, j.Dataset, j.EvalDataset = true, 256, &train, &eval
	return j
}

func rowsOf(t *testing.T, text string) (rows []map[string]any) {
	if err := json.Unmarshal([]byte(text), &rows); err != nil {
		t.Fatal(err)
	}
	return rows
}

// The template drops the reasoning of earlier turns, as Qwen3's does.
func TestPythonAgreesOnChatsAndCompletions(t *testing.T) {
	template, err := os.ReadFile("../dataset/data/testdata/templates/reasoning.jinja")
	if err != nil {
		t.Fatal(err)
	}
	j := tokenizingJob(t, job.Dataset{Format: "chat", ChatTemplate: string(template), Rows: rowsOf(t, `[{"conversations": [
		{"from": "human", "value": "a"}, {"from": "gpt", "value": "<think>A long thought, which is dropped.</think>1"},
		{"from": "human", "value": "b"}, {"from": "gpt", "value": "2", "weight": 0},
		{"from": "human", "value": "c"}, {"from": "gpt", "value": "<think>\nHm.\n</think>\n\n3"}]}]`)},
		job.Dataset{Format: "completion", AppendEOS: true, Columns: map[string]string{"prompt": "q"},
			Rows: rowsOf(t, `[{"q": "a", "completion": "b"}, {"q": [{"role": "user", "content": "a"}], "completion": "b"}]`)})
	const want = len("1") + 1 + len("<think>\nHm.\n</think>\n\n3") + 1
	if result := mustRun(t, j); result.TokenDifference != "" || result.SupervisedTokens[0] != want {
		t.Errorf("got %q, and %v supervised tokens where %d are right", result.TokenDifference, result.SupervisedTokens, want)
	}
}

// transformers gives Qwen's class a normaliser, whatever tokenizer.json says.
func TestPythonsOtherTokensAreFound(t *testing.T) {
	text := job.Dataset{Format: "text", Rows: []map[string]any{{"text": "ae\u0301"}}}
	j := tokenizingJob(t, text, text)
	tok, err := tokenizer.ForModel(t.Context(), j.Model, nil)
	if j.Model.Tokenizer = t.TempDir(); err != nil || tok.Save(j.Model.Tokenizer) != nil {
		t.Fatal("no tokenizer", err)
	}
	if err := os.WriteFile(filepath.Join(j.Model.Tokenizer, "tokenizer_config.json"), []byte(`{"tokenizer_class": "Qwen2Tokenizer"}`), 0o644); err != nil {
		t.Fatal(err)
	}
	const want = `dataset row 1, where token 2 is "e" (id 101, supervised) in trainspec and`
	if result := mustRun(t, j); !strings.Contains(result.TokenDifference, want) {
		t.Errorf("got %q", result.TokenDifference)
	}
}
