//go:build linux && amd64

package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/process"
)

// The test binary also plays the programs that the tests run.
const partVariable = "SANDBOX_TEST_PART"

var parts = map[string]func(args []string){}

func TestMain(m *testing.M) {
	if part := parts[os.Getenv(partVariable)]; part != nil {
		os.Unsetenv(partVariable)
		part(os.Args[1:])
		return
	}
	m.Run()
}

func playing(part string, args ...string) process.Command {
	executable, _ := os.Executable()
	return process.Command{Args: append([]string{executable}, args...), Env: map[string]string{partVariable: part}}
}

func shell(script string) process.Command {
	return process.Command{Args: []string{"bash", "-euc", script}, Env: map[string]string{}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folderOf makes a folder of files. A name that ends in / is a folder, and a text that starts with -> a link.
func folderOf(t testing.TB, files map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must(t, os.Symlink(target, path))
		} else if strings.HasSuffix(name, "/") {
			must(t, os.MkdirAll(path, 0o755))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

// fingerprint changes with any name, byte, permission or time below a folder, but for what is below the skipped name.
func fingerprint(t testing.TB, dir, skipped string) string {
	var lines strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if path == filepath.Join(dir, skipped) && skipped != "" {
			return fs.SkipDir
		}
		var stat unix.Stat_t
		if err == nil {
			err = unix.Lstat(path, &stat)
		}
		var text []byte
		if entry.Type().IsRegular() && stat.Size < 1<<20 {
			text, _ = os.ReadFile(path)
		}
		fmt.Fprintf(&lines, "%s %o %d %d %v %v %q\n", path, stat.Mode, stat.Ino, stat.Size, stat.Mtim, stat.Ctim, text)
		return err
	}))
	return lines.String()
}

func start(t testing.TB, c process.Command, dir string, o Options) (*Process, Options) {
	if o.Output == "" {
		o.Output = folderOf(t, nil)
	}
	c.Dir, o.Log = dir, filepath.Join(o.Output, "log")
	p, err := Start(c, o)
	must(t, err)
	t.Cleanup(p.Stop)
	return p, o
}

// run returns what a command printed, which must succeed.
func run(t testing.TB, c process.Command, dir string, o Options) (string, Outcome) {
	t.Helper()
	p, o := start(t, c, dir, o)
	<-p.Exited()
	output, err := os.ReadFile(o.Log)
	if must(t, err); p.Err() != nil {
		t.Fatalf("%v:\n%s", p.Err(), output)
	}
	return string(output), p.Outcome
}

// harmless is run for a command that must leave its folder as it was.
func harmless(t *testing.T, c process.Command, dir string, o Options) (string, Outcome) {
	t.Helper()
	before := fingerprint(t, dir, "")
	output, outcome := run(t, c, dir, o)
	same(t, "the real files", fingerprint(t, dir, ""), before)
	return output, outcome
}

// same shows the first line that differs, after a few that do not.
func same(t testing.TB, what, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(the end)", "\n"), strings.Split(want+"\n(the end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("%s differ after\n%s\ngot  %s\nwant %s", what, strings.Join(gotLines[max(0, i-40):i], "\n"), gotLines[i], wantLines[i])
		}
	}
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
	}
}

func awaitOutput(t testing.TB, log, text string) (output string) {
	t.Helper()
	await(t, "it printed "+text, func() bool {
		printed, _ := os.ReadFile(log)
		output = string(printed)
		return strings.Contains(output, text)
	})
	return output
}
