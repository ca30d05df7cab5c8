package data

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	chatModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
	bytesEOS  = 256
)

// loadTokenizer takes "bytes", a Hub id, or the name of one of the tokenizer package's test tokenizers.
func loadTokenizer(t testing.TB, source string) *tokenizer.Tokenizer {
	t.Helper()
	if source != tokenizer.Bytes && source != chatModel {
		source = absolute(t, "../tokenizer/testdata/"+source)
	}
	tok, err := tokenizer.ForModel(t.Context(), &job.Model{Tokenizer: source}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func newJob(d job.Dataset) *job.Job {
	return &job.Job{Dataset: &d, Seed: 42, SequenceLen: 512, MicroBatchSize: 1, GradientAccumulationSteps: 1, NumEpochs: 1}
}

// prepare uses the bytes tokenizer.
func prepare(t testing.TB, j *job.Job) (*Plan, error) {
	return prepareWith(t, j, loadTokenizer(t, tokenizer.Bytes))
}

func prepareWith(t testing.TB, j *job.Job, tok *tokenizer.Tokenizer) (*Plan, error) {
	return Prepare(t.Context(), j, tok, tok.VocabSize(), nil, nil)
}

func mustPrepare(t testing.TB, j *job.Job) *Plan {
	t.Helper()
	p, err := prepare(t, j)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// inline is a dataset of rows written in JSON.
func inline(t testing.TB, format, rows string) job.Dataset {
	t.Helper()
	d := job.Dataset{Format: format, AppendEOS: true}
	if err := json.Unmarshal([]byte(rows), &d.Rows); err != nil {
		t.Fatal(err)
	}
	return d
}

// writeFiles returns a new directory that holds files.
func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func fileDataset(t testing.TB, name, content string) job.Dataset {
	return job.Dataset{Source: filepath.Join(writeFiles(t, map[string]string{name: content}), name), Format: "text"}
}

func absolute(t testing.TB, path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func testFile(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// references reads cases that scripts/record_datasets.py recorded.
func references[T any](t *testing.T, name string) (cases []T) {
	t.Helper()
	if err := json.Unmarshal([]byte(testFile(t, name)), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("no references in %s: %v", name, err)
	}
	return cases
}

// texts decodes samples made with the bytes tokenizer.
func texts(t testing.TB, rows []Row) []string {
	var texts []string
	for _, row := range rows {
		for _, s := range row {
			texts = append(texts, loadTokenizer(t, tokenizer.Bytes).Decode(s.IDs))
		}
	}
	return texts
}

// marked decodes a sample, with « and » around each run of targets.
func marked(tok *tokenizer.Tokenizer, s Sample) string {
	var text strings.Builder
	for _, span := range spans(tok, s) {
		if span.Supervised {
			span.Text = "«" + span.Text + "»"
		}
		text.WriteString(span.Text)
	}
	return text.String()
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v\nwant one with %s", err, part)
	}
}
