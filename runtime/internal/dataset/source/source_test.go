package source

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/hub/hubtest"
	"github.com/trainspec/trainspec/runtime/job"
)

func TestSlicesEqualPythons(t *testing.T) {
	for _, c := range references[struct {
		Total int
		Split string
		Rows  []int
	}](t, "slices.json") {
		d := job.Dataset{Split: c.Split}
		for i := range c.Total {
			d.Rows = append(d.Rows, map[string]any{"text": i})
		}
		if got := texts(t, d); !slices.Equal(got, lists.Map(c.Rows, strconv.Itoa)) {
			t.Errorf("%s of %d rows: got %v, want %v", c.Split, c.Total, got, c.Rows)
		}
	}
}

func TestBadSplits(t *testing.T) {
	for split, want := range map[string]string{
		"train[10%]":   `split "train[10%]" is not of the form`,
		"train[:0.5%]": "is not of the form",
		"train[:101%]": "has a percentage beyond 100",
		"test":         `it has no split "test", only ["train"]`,
	} {
		d := job.Dataset{Rows: []map[string]any{{"text": "ab"}}, Split: split}
		_, _, err := read(t, d)
		wantError(t, err, want)
	}
}

func TestRowsOutsideTheSplitAreNotParsed(t *testing.T) {
	dir := writeFiles(t, map[string]string{"a.jsonl": "broken\n{\"text\": \"ab\"}\nbroken\nbroken\n"})
	d := job.Dataset{Source: filepath.Join(dir, "a.jsonl"), Split: "train[25%:50%]"}
	equal(t, texts(t, d), []string{"ab"})
}

func TestAMissingFileIsNamed(t *testing.T) {
	_, _, err := read(t, job.Dataset{Source: filepath.Join(t.TempDir(), "gone.json")})
	wantError(t, err, "gone.json does not exist")
}

// selfNamed makes files whose one row is the file's name.
func selfNamed(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		files[name] = fmt.Sprintf("{\"text\": %q}\n", name)
	}
	return files
}

func TestLayoutsEqualPythons(t *testing.T) {
	for _, c := range references[struct {
		Files  []string
		Splits map[string][]string
	}](t, "layouts.json") {
		files := selfNamed(c.Files...)
		hubtest.Start(t, files)
		for _, source := range []string{writeFiles(t, files), hubtest.ID} {
			for split, want := range c.Splits {
				equal(t, texts(t, job.Dataset{Source: source, Split: split}), want)
			}
			_, _, err := read(t, job.Dataset{Source: source, Split: "other"})
			wantError(t, err, fmt.Sprintf(`no split "other", only %q`, slices.Sorted(maps.Keys(c.Splits))))
		}
	}
}

func TestHubParquetIsFetchedOnlyAsFarAsNeeded(t *testing.T) {
	shard := testFile(t, "../../files/testdata/rows.parquet")
	server := hubtest.Start(t, map[string]string{
		"README.md": "# Rows", "data/train-00000-of-00002-a09b.parquet": shard, "data/train-00001-of-00002-5c1d.parquet": shard,
	})
	d := job.Dataset{Source: hubtest.ID, Split: "train[:3]"}
	equal(t, len(texts(t, d)), 3)
	if slices.ContainsFunc(server.Requests(), func(r *http.Request) bool { return strings.Contains(r.URL.Path, "00001") }) {
		t.Error("the second shard was requested")
	}

	t.Setenv("HF_HUB_OFFLINE", "1")
	equal(t, len(texts(t, d)), 3)
	d.Split = "train"
	_, _, err := read(t, d)
	wantError(t, err, "has no data/train-00001-of-00002-5c1d.parquet, and HF_HUB_OFFLINE is set")

	t.Setenv("HF_HUB_OFFLINE", "")
	equal(t, len(texts(t, d)), 6)
}

func TestSubsets(t *testing.T) {
	hubtest.Start(t, selfNamed("en/train.jsonl", "en/test.jsonl", "fr/train.jsonl"))
	_, _, err := read(t, job.Dataset{Source: hubtest.ID})
	wantError(t, err, `it has several subsets, ["en" "fr"]; choose one by ending source with "/en"`)
	for subset, want := range map[string]string{"/fr": "fr/train.jsonl", "/en/test.jsonl": "en/test.jsonl"} {
		equal(t, texts(t, job.Dataset{Source: hubtest.ID + subset}), []string{want})
	}
}

func TestDirectories(t *testing.T) {
	folder := func(names ...string) job.Dataset { return job.Dataset{Source: writeFiles(t, selfNamed(names...))} }
	_, _, err := read(t, folder("data/train-00001-of-00002.jsonl"))
	wantError(t, err, "only 1 of the split's 2 shards are there")
	_, _, err = read(t, folder("README.md", "LICENSE.txt"))
	wantError(t, err, "it holds no .parquet, .arrow, .jsonl")
	_, _, err = read(t, folder("rows.jsonl.xz", "about.txt"))
	wantError(t, err, "rows.jsonl.xz is not a .parquet")

	got, notes, err := read(t, folder("LICENSE.txt", "about.txt", "a.jsonl", "a.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got, []string{"a.jsonl"})
	equal(t, notes, []string{`skipped ["a.jsonl.gz" "about.txt"], as the split's other files are of another type`})
}

func TestCardsEqualPythons(t *testing.T) {
	for i, c := range references[struct {
		Card    string
		Files   []string
		Subsets map[string]map[string][]string
	}](t, "cards.json") {
		files := selfNamed(c.Files...)
		for name, content := range files {
			if strings.HasSuffix(name, ".gz") {
				files[name] = gzipped(t, content)
			}
		}
		files["README.md"] = "\uFEFF" + strings.ReplaceAll(c.Card, "\n", []string{"\n", "\r\n", "\r"}[i%3])
		hubtest.Start(t, files)
		dir := writeFiles(t, files)
		for subset, splits := range c.Subsets {
			for _, d := range []job.Dataset{{Source: dir, Subset: subset}, {Source: hubtest.ID, Subset: subset}, {Source: path.Join(hubtest.ID, subset)}} {
				for d.Split = range splits {
					equal(t, texts(t, d), splits[d.Split])
				}
				d.Split = "other"
				_, _, err := read(t, d)
				wantError(t, err, fmt.Sprintf(`no split "other", only %q`, slices.Sorted(maps.Keys(splits))))
			}
		}
		if c.Subsets[""] == nil {
			_, _, err := read(t, job.Dataset{Source: hubtest.ID})
			wantError(t, err, "it has several subsets")
		}
	}
}

func TestBadCards(t *testing.T) {
	for configs, want := range map[string]string{
		"[{data_files: gone.jsonl}]":       `puts "gone.jsonl" in the split, but there is no such data file`,
		"[{data_files: a.jsonl, skip: 1}]": "sets skip, which trainspec does not support",
		"[{data_files: {a: b}}]":           "neither paths nor a list",
		"[{":                               "README.md: yaml:",
	} {
		files := selfNamed("a.jsonl")
		files["README.md"] = "---\nconfigs: " + configs + "\n---\n"
		_, _, err := read(t, job.Dataset{Source: writeFiles(t, files)})
		wantError(t, err, want)
	}
}

func FuzzCard(f *testing.F) {
	f.Add("configs: [{data_files: [{split: train, path: '*.jsonl'}]}]")
	f.Fuzz(func(t *testing.T, card string) {
		files := selfNamed("a.jsonl")
		files["README.md"] = "---\n" + card + "\n---\n"
		if got, _, err := read(t, job.Dataset{Source: writeFiles(t, files)}); err == nil && len(got) == 0 {
			t.Error("no rows and no error")
		}
	})
}

// Python's datasets leaves no list of a repository's files in the cache.
func TestACacheThatMayBePartialIsRefusedOffline(t *testing.T) {
	for want, names := range map[string][]string{
		"the cache may hold only a part of it, and HF_HUB_OFFLINE is set": {"a.jsonl", "b.jsonl"},
		"only 1 of the split's 2 shards":                                  {"c4-train.00000-of-00002.jsonl", "c4-train.00001-of-00002.jsonl"},
	} {
		server := hubtest.Start(t, selfNamed(names...))
		d := job.Dataset{Source: hubtest.ID, Split: "train[:1]"}
		equal(t, texts(t, d), names[:1])
		equal(t, os.RemoveAll(filepath.Join(server.CacheDir, "datasets--owner--name", ".contents")), nil)
		t.Setenv("HF_HUB_OFFLINE", "1")
		d.Split = "train"
		_, _, err := read(t, d)
		wantError(t, err, want)
		d.Subset = names[0]
		equal(t, texts(t, d), names[:1])
	}
}
