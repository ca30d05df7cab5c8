package data

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestEveryFileTypeGivesTheSameRows(t *testing.T) {
	want := []string{"one, two", "Crème \"brûlée\"", "今日は"}
	for name, clean := range map[string]string{
		"array.json":   "[\n{\"text\": \"one, two\"},\n{\"text\": \"Crème \\\"brûlée\\\"\"},\n{\"text\": \"今日は\"}\n]\n",
		"lines.json":   "{\"text\": \"one, two\"}\n{\"text\": \"Crème \\\"brûlée\\\"\"}\n{\"text\": \"今日は\"}\n",
		"lines.jsonl":  "{\"text\": \"one, two\"}\n\n{\"text\": \"Crème \\\"brûlée\\\"\"}\n{\"text\": \"今日は\"}\n",
		"columns.CSV":  "Text,id\n\"one, two\",1\n,\n\"Crème \"\"brûlée\"\"\",2\n今日は,3\n",
		"spaced.csv":   "id, text\n1, \"one, two\"\n2, \"Crème \"\"brûlée\"\"\"\n3, 今日は\n",
		"old_mac.txt":  "one, two\rCrème \"brûlée\"\r今日は\n",
		"sentence.txt": "one, two\nCrème \"brûlée\"\n今日は\n",
	} {
		for variant, content := range map[string]string{
			"clean":           clean,
			"BOM":             "\uFEFF" + clean,
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"blank last line": clean + "\n",
			"no last newline": strings.TrimSuffix(clean, "\n"),
		} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				p := mustPrepare(t, newJob(fileDataset(t, name, content)))
				equal(t, texts(t, p.Train), want)
				equal(t, p.Summary.DroppedRows, 0)
			})
		}
	}
}

func TestParquetFromPyArrowEqualsJSONLines(t *testing.T) {
	for _, format := range []string{"text", "alpaca", "tokens", "chat"} {
		read := func(name string) []Row {
			return mustPrepare(t, newJob(job.Dataset{Source: absolute(t, "testdata/"+name), Format: format})).Train
		}
		equal(t, read("rows.parquet"), read("rows.jsonl"))
		equal(t, read("rows_legacy.parquet"), read("rows.jsonl"))
	}
}

func TestBadFiles(t *testing.T) {
	parquet := testFile(t, "rows.parquet")
	for _, c := range []struct{ name, content, want string }{
		{"a.jsonl", "{\"text\": \"ab\"}\n\n{\"text\": \n", "a.jsonl, row 2 (line 3): invalid JSON"},
		{"a.jsonl", "[1]\n", "a.jsonl, row 1: it is a list, not an object"},
		{"a.jsonl", "\n", "a.jsonl is empty"},
		{"a.jsonl", "{\"text\": \"caf\xe9\"}\n", "a.jsonl, row 1: the text is not UTF-8"},
		{"a.json", "", "a.json is empty"},
		{"a.json", `[{"text": "ab"}, {"text": "c`, "a.json, row 2: invalid JSON: the file ends too soon"},
		{"a.json", `[{"text": "ab"}`, "invalid JSON: the file ends too soon"},
		{"a.json", `[{"text": "ab"},]`, "a.json, row 2: invalid JSON"},
		{"a.json", `[{"text": "ab"}] [{"text": "cd"}]`, "more text follows the last row"},
		{"a.json", `{"data": [{"text": "ab"}]}`, `the field "text" is missing; the fields are ["data"]`},
		{"a.json", strings.Repeat("[", 100_000), "invalid JSON"},
		{"a.csv", "\"id\";\"text\"\n1;ab\n", "the header is separated by semicolons"},
		{"a.csv", "id,text\n1,\"a\nb\"\n2,c,d\n", "a.csv, row 2 (line 4): it has 3 cells"},
		{"a.csv", "id,text\r1,ab\r", "lines end in a bare carriage return"},
		{"a.csv", "text,text\nab,cd\n", `the header names "text" twice`},
		{"a.csv", "id,text\n1,\"ab\n", "a.csv, row 1: "},
		{"a.txt", "fine\ncaf\xe9\n", "a.txt, row 2: the text is not UTF-8"},
		{"a.parquet", parquet[:len(parquet)/2], "a.parquet, row 1: invalid Parquet"},
		{"a.xlsx", "", "a.xlsx is not a .parquet, .jsonl, .json, .csv or .txt file"},
	} {
		_, err := prepare(t, newJob(fileDataset(t, c.name, c.content)))
		wantError(t, err, c.want)
	}
	_, err := prepare(t, newJob(job.Dataset{Source: filepath.Join(t.TempDir(), "gone.json"), Format: "text"}))
	wantError(t, err, "gone.json does not exist")
}

func FuzzFile(f *testing.F) {
	for i := range fileTypes {
		f.Add(uint(i), testFile(f, "rows.jsonl"))
		f.Add(uint(i), "id,text\n1,\"a,b\"\n")
	}
	f.Fuzz(func(t *testing.T, kind uint, content string) {
		name := "rows" + fileTypes[kind%uint(len(fileTypes))].extension
		p, err := prepare(t, newJob(fileDataset(t, name, content)))
		if err != nil {
			wantError(t, err, name)
		} else if len(p.Train) == 0 {
			t.Error("no rows and no error")
		}
	})
}
