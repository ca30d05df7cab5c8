package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// resume goes on from a checkpoint, or from the latest one in a run's directory.
func (t *trainer) resume(path string) error {
	dir, err := latestCheckpoint(path)
	if err != nil {
		return err
	}
	saved, err := readManifest(filepath.Join(dir, manifestFile))
	if err != nil {
		return err
	}
	if err := t.checkResumable(saved); err != nil {
		return fmt.Errorf("%s %w", dir, err)
	}
	if err := t.restore(filepath.Join(dir, stateFile)); err != nil {
		return err
	}
	if t.Scaler == nil {
		saved.Scaler = nil
	}
	saved.Scaler = cmp.Or(saved.Scaler, t.Scaler)
	t.history, t.resumedAt = saved.history, len(saved.Steps)
	return nil
}

func latestCheckpoint(path string) (string, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", err
	}
	latest := 0
	for _, entry := range entries {
		if entry.Name() == manifestFile {
			return path, nil
		}
		if suffix, ok := strings.CutPrefix(entry.Name(), checkpointPrefix); ok {
			step, _ := strconv.Atoi(suffix)
			latest = max(latest, step)
		}
	}
	if latest == 0 {
		return "", fmt.Errorf("%s is not a trainspec checkpoint: it holds neither %s nor a %sSTEP directory", path, manifestFile, checkpointPrefix)
	}
	return filepath.Join(path, fmt.Sprint(checkpointPrefix, latest)), nil
}

func readManifest(path string) (m manifest, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text, &m)
	if m.FormatVersion > checkpointVersion {
		return m, fmt.Errorf("%s has format version %d, and this trainspec reads up to %d; upgrade it", path, m.FormatVersion, checkpointVersion)
	}
	if err == nil && (m.FormatVersion < 1 || len(m.Steps) == 0) {
		err = errors.New("it lacks format_version or steps")
	}
	if err != nil {
		return m, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return m, nil
}

func (t *trainer) checkResumable(saved manifest) error {
	own, total := t.manifest(), t.plan.TotalSteps()
	switch {
	case saved.FrozenChecksum != own.FrozenChecksum:
		return errors.New("was trained beside other frozen weights: check the model, seed, lora and weights_precision")
	case total == 0: // only evaluating
	case saved.Optimizer != own.Optimizer:
		return fmt.Errorf("holds the state of the optimizer %q, not %q", saved.Optimizer, own.Optimizer)
	case len(saved.Steps) > total:
		return fmt.Errorf("is at step %d, past this run's %d steps", len(saved.Steps), total)
	case saved.Seed != own.Seed || saved.RowsPerStep != own.RowsPerStep || saved.StepsPerEpoch != own.StepsPerEpoch:
		t.note("the checkpoint had another seed, global batch or number of rows, so this run does not see the data that its own would have")
	}
	return nil
}

func (t *trainer) restore(path string) error {
	file, err := tensor.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	state := t.savedState()
	for _, name := range file.Names() {
		if _, ok := state[name]; !ok && !strings.HasPrefix(name, optimizerPrefix) {
			return fmt.Errorf("%s holds the tensor %q, which this run does not train", path, name)
		}
	}
	filler := newFiller(t.Session)
	for _, name := range slices.Sorted(maps.Keys(state)) {
		p := state[name]
		saved, err := file.Get(name, p.shape.Dimensions)
		if err != nil {
			return err
		}
		if saved.Shape.DType != p.shape.DType {
			return fmt.Errorf("%s: tensor %q is %s, but this run keeps it as %s: check weights_precision", path, name, saved.Shape.DType, p.shape.DType)
		}
		filler.fill(p, saved.Data)
	}
	return nil
}
