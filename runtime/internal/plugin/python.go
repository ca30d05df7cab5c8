package plugin

import (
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

// Python is the interpreter that TRAINSPEC_PYTHON names, or else the active environment's.
func Python() (string, error) {
	if name := os.Getenv("TRAINSPEC_PYTHON"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("TRAINSPEC_PYTHON: %w", err)
		}
		return filepath.Abs(path)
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

// pip runs the active Python's pip or, as uv's environments have none, the one on PATH.
func pip(ctx context.Context, args ...string) error {
	var argv []string
	if python, err := Python(); err == nil && command(ctx, python, "-m", "pip", "--version").Run() == nil {
		argv = []string{python, "-m", "pip"}
	} else if path, ok := firstExecutable("pip3", "pip"); ok {
		argv = []string{path}
	} else {
		return errors.New("pip was not found")
	}
	argv = slices.Concat(argv, args, []string{"--quiet", "--no-input", "--disable-pip-version-check"})
	out, err := command(ctx, argv[0], argv[1:]...).CombinedOutput()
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
