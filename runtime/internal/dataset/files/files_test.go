package files

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// readTexts gives the text column of a file with that content.
func readTexts(t *testing.T, name, content string) (texts []string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	for r, err := range Read(path, name) {
		if err != nil {
			return nil, err
		}
		row, err := r.Decode()
		if err != nil {
			return nil, r.Wrap(err)
		}
		text := lists.Find(row, func(item ordered.Item) bool { return strings.EqualFold(item.Name(), "text") })
		texts = append(texts, fmt.Sprint(text.Value))
	}
	return texts, nil
}

func testFile(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v\nwant one with %s", err, part)
	}
}

func TestEveryFileTypeGivesTheSameRows(t *testing.T) {
	want := []string{"one, two", "Crème \"brûlée\"", "今日は"}
	for name, clean := range map[string]string{
		"array.json":     "[\n{\"text\": \"one, two\"},\n{\"text\": \"Crème \\\"brûlée\\\"\"},\n{\"text\": \"今日は\"}\n]\n",
		"lines.json":     "{\"text\": \"one, two\"}\n{\"text\": \"Crème \\\"brûlée\\\"\"}\n{\"text\": \"今日は\"}\n",
		"lines.jsonl":    "{\"text\": \"one, two\"}\n\n{\"text\": \"Crème \\\"brûlée\\\"\"}\n{\"text\": \"今日は\"}\n",
		"columns.CSV":    "Text,id\n\"one, two\",1\n,\n\"Crème \"\"brûlée\"\"\",2\n今日は,3\n",
		"spaced.csv":     "id, text\n1, \"one, two\"\n2, \"Crème \"\"brûlée\"\"\"\n3, 今日は\n",
		"array.jsonl":    "[{\"text\": \"one, two\"},\n{\"text\": \"Crème \\\"brûlée\\\"\"}, {\"text\": \"今日は\"}]\n",
		"semicolons.csv": "ID;TEXT\n1;one, two\n  \n2;\"Crème \"\"brûlée\"\"\"\n3;今日は\n",
		"tabs.tsv":       "\ttext\n1\tone, two\n2\t\"Crème \"\"brûlée\"\"\"\n3\t今日は\n",
		"old_mac.txt":    "one, two\rCrème \"brûlée\"\r今日は\n",
		"sentence.txt":   "one, two\nCrème \"brûlée\"\n今日は\n",
	} {
		for variant, content := range map[string]string{
			"clean":           clean,
			"BOM":             "\uFEFF" + clean,
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"blank last line": clean + "\n",
			"no last newline": strings.TrimSuffix(clean, "\n"),
		} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				for extension, packed := range map[string]string{"": content, ".gz": gzipped(t, content), ".zst": zstdPacked(content)} {
					if got, err := readTexts(t, name+extension, packed); err != nil || !slices.Equal(got, want) {
						t.Errorf("%q gave %q, %v", extension, got, err)
					}
				}
			})
		}
	}
}

func TestBadFiles(t *testing.T) {
	parquet := testFile(t, "rows.parquet")
	for _, c := range []struct{ name, content, want string }{
		{"a.jsonl", "{\"text\": \"ab\"}\n\n{\"text\": \n", "a.jsonl, row 2 (line 3): invalid JSON"},
		{"a.jsonl", "[[1]]\n", "a.jsonl, row 1: it is a list, not an object"},
		{"a.jsonl", `{"text": "ab", "text": "cd"}`, `duplicate object member name "text"`},
		{"a.jsonl", `{"text": ` + strings.Repeat("[", 200), "nests over 100 levels"},
		{"a.parquet", "version https://git-lfs.example/spec/v1\noid sha256:4d7a\nsize 12345\n", "a.parquet is a Git LFS pointer"},
		{"a.arrow", testFile(t, "rows.arrow")[:1500], "invalid Arrow"},
		{"a.jsonl", `{"text": "ab", "score": NaN}`, `the value at "/score" may be Python's NaN`},
		{"a.jsonl", "{\"text\": \"caf\xe9\"}\n", "a.jsonl, row 1: the text is not UTF-8"},
		{"a.json", `[{"text": "ab"}, {"text": "c`, "a.json, row 2: invalid JSON: the file ends too soon"},
		{"a.json", `[{"text": "ab"}`, "invalid JSON: the file ends too soon"},
		{"a.json", `[{"text": "ab"},]`, "a.json, row 2: invalid JSON"},
		{"a.json", `[{"text": "ab"}] [{"text": "cd"}]`, "more text follows the last row"},
		{"a.json", strings.Repeat("[", 100_000), "invalid JSON"},
		{"a.csv", "id,text\n1,\"a\nb\"\n2,c,d\n", "a.csv, row 2 (line 4): it has 3 cells"},
		{"a.csv", "id,text\r1,ab\r", "lines end in a bare carriage return"},
		{"a.csv", "text,text\nab,cd\n", `the header names "text" twice`},
		{"a.csv", "id,text\n1,\"ab\n", "a.csv, row 1: "},
		{"a.txt", "fine\ncaf\xe9\n", "a.txt, row 2: the text is not UTF-8"},
		{"a.parquet", parquet[:len(parquet)/2], "a.parquet, row 1: invalid Parquet"},
		{"a.xlsx", "", "a.xlsx is not a .parquet, .arrow, .jsonl"},
	} {
		_, err := readTexts(t, c.name, c.content)
		wantError(t, err, c.want)
	}

}

func gzipped(t testing.TB, text string) string {
	var packed strings.Builder
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func zstdPacked(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func TestCompressedFilesAreWholeAndWithinTheLimits(t *testing.T) {
	const row = "{\"text\": \"ab\"}\n"
	packed := gzipped(t, strings.Repeat(row, 100))
	endless := strings.Repeat(zstdPacked(strings.Repeat("a", 1<<20)), 10_000)
	for _, c := range []struct{ name, content, want string }{
		{"a.jsonl.gz", packed[:len(packed)-4], "cannot be unpacked: it is cut short"},
		{"a.json.gz", packed[:len(packed)-4], "cannot be unpacked: it is cut short"},
		{"a.csv.gz", packed[:5], "cannot be unpacked: it is cut short"},
		{"a.jsonl.gz", packed[:len(packed)-8] + "12345678", "cannot be unpacked: gzip: invalid checksum"},
		{"a.txt.zst", endless, "the row is longer than 64 MiB"},
		{"a.csv.zst", endless, "the row is longer than 64 MiB"},
		{"a.json.zst", zstdPacked(`[{"text": "`) + endless, "the row is longer than 64 MiB"},
	} {
		_, err := readTexts(t, c.name, c.content)
		wantError(t, err, c.want)
	}
}
