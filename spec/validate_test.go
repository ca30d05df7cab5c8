package spec_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/trainspec/trainspec/spec"
)

var update = flag.Bool("update", false, "rewrite the want section of each file in testdata/validate")

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// suite writes files to a new working directory.
func suite(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range files {
		write(t, name, text)
	}
	return dir
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func render(diagnostics spec.Diagnostics) string {
	var parts []string
	for _, d := range diagnostics {
		parts = append(parts, d.Text(false))
	}
	return strings.Join(parts, "\n")
}

func archives(t testing.TB) []string {
	t.Helper()
	dir, _ := filepath.Abs("testdata/validate")
	paths, _ := filepath.Glob(filepath.Join(dir, "*.txtar"))
	if len(paths) == 0 {
		t.Fatal("no archives in", dir)
	}
	return paths
}

// Each archive holds specs, and last the diagnostics that they give.
func TestRenderedDiagnostics(t *testing.T) {
	for _, path := range archives(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files := map[string]string{}
			for _, file := range archive.Files {
				files[file.Name] = string(file.Data)
			}
			dir := suite(t, files)
			diagnostics := spec.Validate([]string{"."}, spec.Options{}).Diagnostics
			for i := range diagnostics {
				diagnostics[i].Detail = strings.ReplaceAll(diagnostics[i].Detail, dir, "$WORK")
			}
			got, want := []byte(render(diagnostics)), &archive.Files[len(archive.Files)-1].Data
			if *update {
				*want = got
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if changes := diff.Diff("want", *want, "got", got); changes != nil {
				t.Errorf("%s", changes)
			}
		})
	}
}

func TestLimitsAreRefusedByName(t *testing.T) {
	for want, value := range map[string]string{
		"nest at most 64 deep":    strings.Repeat("[", 200_000),
		"at most 1000 operators":  strings.Repeat("!", 500_000) + "true",
		"at most 3 digits":        "1e999999999",
		"at most 1 MiB":           `"` + strings.Repeat("x", 1<<20) + `"`,
		"Invalid character encod": "\"caf\xe9\"",
	} {
		t.Run(want, func(t *testing.T) {
			suite(t, map[string]string{"a.hcl": "locals {\n  a = " + value + "\n}\n"})
			if got := render(spec.Validate([]string{"."}, spec.Options{}).Diagnostics); !strings.Contains(got, want) || len(got) > 2000 {
				t.Errorf("got %d bytes: %.500s", len(got), got)
			}
		})
	}
}

func mayReadFiles(text []byte) bool {
	return strings.Contains(string(text), "file") || strings.Contains(string(text), `"/`)
}

func FuzzValidate(f *testing.F) {
	for _, path := range archives(f) {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		if seed := slices.Concat(archive.Files[0].Data, archive.Files[1].Data); !mayReadFiles(seed) {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if mayReadFiles(text) {
			t.Skip("it may read files outside its own directory")
		}
		path := filepath.Join(t.TempDir(), "a.hcl")
		write(t, path, string(text))
		for _, d := range spec.Validate([]string{path}, spec.Options{}).Diagnostics {
			if d.Summary == "" || strings.Contains(d.Text(false), "goroutine ") {
				t.Errorf("unreadable diagnostic: %+v", d)
			}
		}
	})
}

func BenchmarkValidateSpecs(b *testing.B) {
	for b.Loop() {
		if plan := spec.Validate([]string{"../specs"}, spec.Options{}); plan.Diagnostics.HasErrors() {
			b.Fatal(render(plan.Diagnostics))
		}
	}
}
