package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// Find gives the checkpoint at path, or the latest one in a run's directory.
func Find(path string) (string, error) {
	if _, err := os.ReadDir(path); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(path, manifestFile)); err == nil {
		return path, nil
	}
	checkpoints := List(path)
	if len(checkpoints) == 0 {
		return "", fmt.Errorf("%s is not a trainspec checkpoint: it holds neither %s nor a %sSTEP directory", path, manifestFile, prefix)
	}
	return checkpoints[slices.Max(slices.Collect(maps.Keys(checkpoints)))], nil
}

// ReadManifest refuses one of a later version.
func ReadManifest(dir string) (m Manifest, err error) {
	path := filepath.Join(dir, manifestFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text, &m)
	if m.FormatVersion > Version {
		return m, fmt.Errorf("%s has format version %d, and this trainspec reads up to %d; upgrade it", path, m.FormatVersion, Version)
	}
	if err == nil && (m.FormatVersion < 1 || len(m.Steps) == 0) {
		err = errors.New("it lacks format_version or steps")
	}
	if err != nil {
		return m, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return m, nil
}

// CheckFits says why a run of so many steps, with its own manifest, cannot go on from this one.
func (m Manifest) CheckFits(own Manifest, steps int) error {
	switch {
	case m.FrozenChecksum != own.FrozenChecksum:
		return errors.New("was trained beside other frozen weights: check the model, seed, lora and weights_precision")
	case steps == 0: // only evaluating
	case m.Optimizer != own.Optimizer:
		return fmt.Errorf("holds the state of the optimizer %q, not %q", m.Optimizer, own.Optimizer)
	case len(m.Steps) > steps:
		return fmt.Errorf("is at step %d, past this run's %d steps", len(m.Steps), steps)
	}
	return nil
}

// SameOrder reports whether two runs take their rows in the same order.
func (m Manifest) SameOrder(other Manifest) bool {
	return m.Seed == other.Seed && m.RowsPerStep == other.RowsPerStep && m.StepsPerEpoch == other.StepsPerEpoch
}

// State is all that training changes.
type State interface {
	Tensors() map[string]tensor.Lazy
	Restore(get func(name string, shape shapes.Shape) ([]byte, error)) error
}

// Restore loads a checkpoint's tensors. Those whose names have the optional prefix may be left over.
func Restore(dir string, state State, optional string) error {
	path := filepath.Join(dir, stateFile)
	file, err := tensor.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	own := state.Tensors()
	for _, name := range file.Names() {
		if _, ok := own[name]; !ok && !strings.HasPrefix(name, optional) {
			return fmt.Errorf("%s holds the tensor %q, which this run does not train", path, name)
		}
	}
	return state.Restore(func(name string, shape shapes.Shape) ([]byte, error) {
		saved, err := file.Get(name, shape.Dimensions)
		if err == nil && saved.Shape.DType != shape.DType {
			err = fmt.Errorf("%s: tensor %q is %s, but this run keeps it as %s: check weights_precision", path, name, saved.Shape.DType, shape.DType)
		}
		return saved.Data, err
	})
}
