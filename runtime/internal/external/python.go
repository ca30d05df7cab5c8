package external

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
)

// listPackages reads the packages' metadata, which takes a moment where importing them takes many seconds.
const listPackages = `from importlib.metadata import distributions; print(*(d.metadata["Name"] for d in distributions()))`

// PythonPackages lists what the active Python has installed, by pip's names in lower case.
func PythonPackages(ctx context.Context) ([]string, error) {
	python, err := plugin.Python()
	if err != nil {
		return nil, err
	}
	names, err := exec.CommandContext(ctx, python, "-c", listPackages).Output()
	if err != nil {
		return nil, fmt.Errorf("listing the packages of %s: %w", python, err)
	}
	packages := strings.Fields(strings.ToLower(strings.ReplaceAll(string(names), "_", "-")))
	return lists.SortedSet(packages), nil
}

// passed holds the checks that an interpreter has passed. Asking it takes as long as a small run trains.
var passed sync.Map

// pythonWith returns the active Python if it has the packages, and otherwise says how to install them.
func pythonWith(ctx context.Context, needed ...string) (string, error) {
	python, err := plugin.Python()
	if err != nil {
		return "", fmt.Errorf("%w; then run: python3 -m pip install %s", err, strings.Join(needed, " "))
	}
	check := fmt.Sprintf("%q has %q", python, needed)
	if _, ok := passed.Load(check); ok {
		return python, nil
	}
	installed, err := PythonPackages(ctx)
	if err != nil {
		return "", err
	}
	missing := lists.Filter(needed, func(name string) bool { return !slices.Contains(installed, name) })
	if len(missing) > 0 {
		return "", fmt.Errorf("this trainer needs Python packages that are missing; set TRAINSPEC_PYTHON to another interpreter, or run: %s -m pip install %s",
			python, strings.Join(missing, " "))
	}
	passed.Store(check, true)
	return python, nil
}

// checkTransformers refuses a release that is too old for the driver.
func checkTransformers(ctx context.Context, python string) error {
	const oldestMajor, oldestMinor = 4, 57
	check := fmt.Sprintf("%q has a recent transformers", python)
	if _, ok := passed.Load(check); ok {
		return nil
	}
	version, err := exec.CommandContext(ctx, python, "-c", `from importlib.metadata import version; print(version("transformers"), end="")`).Output()
	if err != nil {
		return fmt.Errorf("finding the version of transformers: %w", err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(version), "%d.%d", &major, &minor); err == nil && (major < oldestMajor || major == oldestMajor && minor < oldestMinor) {
		return fmt.Errorf("this trainer needs transformers %d.%d or later, and %s has %s", oldestMajor, oldestMinor, python, version)
	}
	passed.Store(check, true)
	return nil
}

// ChosenPythonDir holds the programs of Python's environment, where PATH may not.
func ChosenPythonDir() (string, bool) {
	python, err := plugin.Python()
	return filepath.Dir(python), err == nil && plugin.PythonIsChosen()
}
