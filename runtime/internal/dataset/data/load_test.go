package data

import (
	"regexp"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
	"github.com/trainspec/trainspec/runtime/job"
)

func TestParquetFromPyArrowEqualsJSONLines(t *testing.T) {
	for _, format := range []string{"text", "alpaca", "tokens", "chat"} {
		read := func(name string) []Row {
			return mustPrepare(t, newJob(job.Dataset{Source: absolute(t, "../files/testdata/"+name), Format: format})).Train
		}
		equal(t, read("rows.parquet"), read("rows.jsonl"))
		equal(t, read("rows.arrow"), read("rows.jsonl"))
		equal(t, read("rows_legacy.parquet"), read("rows.jsonl"))
	}
}

func TestTablesKeepTheOrderOfToolsKeys(t *testing.T) {
	read := func(name, split string) []string {
		return markedRows(t, mustPrepare(t, newJob(job.Dataset{Source: absolute(t, "testdata/"+name), Split: split, Format: "chat"})).Train)
	}
	want := read("tools.jsonl", "")
	equal(t, strings.Contains(want[1], `"arguments": {"speed": 2, "at": "é"}`), true)
	equal(t, read("tools.parquet", ""), want)
	equal(t, read("saved", "tuning"), want)
	equal(t, read("saved/tuning", ""), want)
}

func TestDatasetsWithoutUsableRows(t *testing.T) {
	for _, c := range []struct{ name, content, split, want string }{
		{"a.jsonl", "\n", "", "a.jsonl is empty"},
		{"a.json", "", "", "a.json is empty"},
		{"a.json", `{"text": "ab"}`, "train[:1%]", `is empty: split "train[:1%]" has no rows`},
		{"a.json", `{"data": [{"text": "ab"}]}`, "", `the field "text" is missing; the fields are ["data"]`},
		{"a.jsonl", "{\"text\": \"ab\"}\n\n{\"text\": \n", "", "a.jsonl, row 2 (line 3): invalid JSON"},
	} {
		d := fileDataset(t, c.name, c.content)
		d.Split = c.split
		_, err := prepare(t, newJob(d))
		wantError(t, err, c.want)
	}
}

func TestColumnsAreFoundInAnyLetterCase(t *testing.T) {
	equal(t, texts(t, mustPrepare(t, newJob(fileDataset(t, "a.csv", "ID,TEXT\n1,ab\n"))).Train), []string{"ab"})
}

func TestTheSourcesNotesReachThePlan(t *testing.T) {
	dir := writeFiles(t, map[string]string{"a.jsonl": `{"text": "ab"}`, "about.txt": "cd"})
	p := mustPrepare(t, newJob(job.Dataset{Source: dir, Format: "text"}))
	equal(t, p.Notes, []string{`dataset: skipped ["about.txt"], as the split's other files are of another type`})
}

func FuzzFile(f *testing.F) {
	extensions := regexp.MustCompile(`\.\w+`).FindAllString(files.TypeList(), -1)
	for i := range extensions {
		f.Add(uint(i), testFile(f, "../../files/testdata/rows.jsonl"))
		f.Add(uint(i), testFile(f, "../../files/testdata/rows.arrow"))
		f.Add(uint(i), "id,text\n1,\"a,b\"\n")
	}
	f.Fuzz(func(t *testing.T, kind uint, content string) {
		name := "rows" + extensions[kind%uint(len(extensions))]
		p, err := prepare(t, newJob(fileDataset(t, name, content)))
		if err != nil {
			wantError(t, err, name)
		} else if len(p.Train) == 0 {
			t.Error("no rows and no error")
		}
	})
}
