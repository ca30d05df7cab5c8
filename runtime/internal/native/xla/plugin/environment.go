package plugin

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// executable is replaced by tests.
var executable = os.Executable

// environment is the Python environment that trainspec's wheel is installed in.
type environment struct {
	programs, packages string
}

// ownEnvironment finds it without starting Python. A binary that came from no wheel has none.
func ownEnvironment() (environment, bool) {
	path, err := executable()
	if err != nil {
		return environment{}, false
	}
	programs := filepath.Dir(path)
	prefix := filepath.Dir(programs)
	// The second layout is that of pip install --target.
	for _, pattern := range []string{"lib*/python3*/*-packages/trainspec-*.dist-info", "trainspec-*.dist-info"} {
		if found, _ := fs.Glob(os.DirFS(prefix), pattern); len(found) > 0 {
			return environment{programs, filepath.Join(prefix, filepath.Dir(found[0]))}, true
		}
	}
	return environment{}, false
}

func (e environment) has(name string) bool {
	_, err := os.Stat(filepath.Join(e.packages, name))
	return err == nil
}

// ownPython is the interpreter of the wheel's environment, where that is the one meant: trainspec was called by its
// path, as in .venv/bin/trainspec, and PyTorch is there. The environments of pipx and uv tool hold trainspec alone.
func ownPython() (string, bool) {
	e, ok := ownEnvironment()
	if !ok || !e.has("torch") || isOnPath(e.programs) {
		return "", false
	}
	return firstExecutable(filepath.Join(e.programs, "python3"))
}

func isOnPath(dir string) bool {
	return slices.ContainsFunc(filepath.SplitList(os.Getenv("PATH")), func(entry string) bool {
		resolved, _ := filepath.EvalSymlinks(entry) // what does not exist is not dir
		return resolved == dir
	})
}
