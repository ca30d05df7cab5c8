package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Python is the interpreter that TRAINSPEC_PYTHON names, or else the wheel's own where that is meant, or else the active environment's.
func Python() (string, error) {
	if name := os.Getenv("TRAINSPEC_PYTHON"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("TRAINSPEC_PYTHON: %w", err)
		}
		return filepath.Abs(path)
	}
	if path, ok := ownPython(); ok {
		return path, nil
	}
	var candidates []string
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			candidates = append(candidates, filepath.Join(prefix, "bin", "python"))
		}
	}
	if path, ok := firstExecutable(append(candidates, "python3", "python")...); ok {
		return path, nil
	}
	return "", errors.New("no Python was found: put python3 on PATH, or set TRAINSPEC_PYTHON")
}

// PythonIsChosen reports whether Python is another interpreter than the shell's may be.
func PythonIsChosen() bool {
	_, own := ownPython()
	return own || os.Getenv("TRAINSPEC_PYTHON") != ""
}

// importPaths lists the directories that the active Python imports from. It is empty without a Python.
func importPaths(ctx context.Context) []string {
	python, err := Python()
	if err != nil {
		return nil
	}
	out, err := command(ctx, python, "-c", `import sys; print(*sys.path, sep="\n")`).Output()
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(strings.Split(string(out), "\n"), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// findBundledPip prints the path by which Python runs the pip that it carries for new environments.
const findBundledPip = `import ensurepip, pathlib; print(next(pathlib.Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")) / "pip", end="")`

// findPip gives the command of the active Python's pip. uv's environments have none, and get by with another.
func findPip(ctx context.Context) ([]string, error) {
	python, noPython := Python()
	if noPython == nil && command(ctx, python, "-m", "pip", "--version").Run() == nil {
		return []string{python, "-m", "pip"}, nil
	}
	if path, ok := firstExecutable("pip3", "pip"); ok {
		return []string{path}, nil
	}
	if noPython == nil {
		if bundled, err := command(ctx, python, "-c", findBundledPip).Output(); err == nil {
			return []string{python, string(bundled)}, nil
		}
	}
	if uv, ok := firstExecutable("uv"); ok {
		argv := []string{uv, "tool", "run", "--quiet"}
		// uv passes over an environment's Python unless it is named, and may then download another.
		if noPython == nil {
			argv = append(argv, "--python", python)
		}
		return append(argv, "pip"), nil
	}
	return nil, errors.New("neither pip nor uv was found")
}

func pip(ctx context.Context, args ...string) error {
	argv, err := findPip(ctx)
	if err != nil {
		return err
	}
	argv = slices.Concat(argv, args, []string{"--quiet", "--no-input", "--disable-pip-version-check"})
	cmd := command(ctx, argv[0], argv[1:]...)
	// Nothing goes into the user's environment, so their rules for that do not apply.
	cmd.Env = append(os.Environ(), "PIP_USER=0", "PIP_REQUIRE_VIRTUALENV=0")
	if index := cmp.Or(os.Getenv("PIP_INDEX_URL"), os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL")); index != "" {
		cmd.Env = append(cmd.Env, "PIP_INDEX_URL="+index)
	}
	out, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("pip %s: %w\n%s", args[0], err, strings.TrimSpace(string(out)))
	}
	return nil
}

// command returns soon after ctx ends, even if a grandchild still holds its output open.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 500 * time.Millisecond
	return cmd
}

func firstExecutable(names ...string) (string, bool) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}
