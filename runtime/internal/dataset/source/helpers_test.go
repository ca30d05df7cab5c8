package source

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// read gives the text of each row that a dataset's split selects, and the source's notes.
func read(t *testing.T, d job.Dataset) (texts, notes []string, err error) {
	src, err := Open(t.Context(), &d, nil)
	if err != nil {
		return nil, nil, err
	}
	for r, err := range Select(t.Context(), src, cmp.Or(d.Split, DefaultSplit)) {
		if err != nil {
			return nil, nil, err
		}
		row, err := r.Decode()
		if err != nil {
			return nil, nil, r.Wrap(err)
		}
		text, _ := row.Get("text")
		texts = append(texts, fmt.Sprint(text))
	}
	return texts, src.Notes(), nil
}

func texts(t *testing.T, d job.Dataset) []string {
	t.Helper()
	texts, _, err := read(t, d)
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func gzipped(t *testing.T, text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.String()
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
