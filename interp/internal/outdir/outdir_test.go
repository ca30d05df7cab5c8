package outdir

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// invoke claims a run's directory as one invocation would, and leaves a file there.
func invoke(t *testing.T, out string, finish bool, inputs ...string) string {
	t.Helper()
	root, err := Open(out, inputs)
	must(t, err)
	defer root.Close()
	dir, err := root.Claim("suite", "run")
	must(t, err)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("%s is not empty", dir)
	}
	must(t, os.WriteFile(filepath.Join(dir, "weights"), nil, 0o644))
	if finish {
		must(t, Seal(dir))
	}
	return dir
}

func TestADirectoryIsReusedOnlyIfNothingWouldBeLost(t *testing.T) {
	for name, c := range map[string]struct {
		killed    bool
		meanwhile func(dir string) (inputs []string)
		want      string
	}{
		"untouched": {want: "run"},
		"killed":    {killed: true, want: "run.2"},
		"added to": {want: "run.2", meanwhile: func(dir string) []string {
			must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o644))
			return nil
		}},
		"edited": {want: "run.2", meanwhile: func(dir string) []string {
			must(t, os.WriteFile(filepath.Join(dir, "weights"), []byte("mine"), 0o644))
			return nil
		}},
		"resumed from through a link": {want: "run.2", meanwhile: func(dir string) []string {
			link := filepath.Join(t.TempDir(), "link")
			must(t, os.Symlink(dir, link))
			return []string{filepath.Join(link, "weights")}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			out := t.TempDir()
			first := invoke(t, out, !c.killed)
			var inputs []string
			if c.meanwhile != nil {
				inputs = c.meanwhile(first)
			}
			if got := filepath.Base(invoke(t, out, true, inputs...)); got != c.want {
				t.Errorf("the second invocation got %s, want %s", got, c.want)
			}
			_, err := os.Stat(filepath.Join(first, "weights"))
			must(t, err)
		})
	}
}

func TestConcurrentInvocationsKeepApart(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	root, err := Open(out, nil)
	must(t, err)
	defer root.Close()
	if got, want := invoke(t, out, true), filepath.Join(out, "concurrent.2/suite/run"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNamesNeitherEscapeNorCollide(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	out := t.TempDir()
	root, err := Open(out, nil)
	must(t, err)
	defer root.Close()
	name := rapid.OneOf(rapid.String(), rapid.StringMatching(`[./\\a-]{0,6}`), rapid.Just(strings.Repeat("é/x", 200)))
	taken := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		dir, err := root.Claim(name.Draw(t, "case"), name.Draw(t, "run"))
		if err != nil || taken[dir] || filepath.Dir(filepath.Dir(dir)) != out {
			t.Fatalf("got %q, %v", dir, err)
		}
		taken[dir] = true
	})
}
