package train

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// A checkpoint is a directory with these files. Its tensors are whole, so any layout can load them.
const (
	checkpointVersion = 1
	checkpointPrefix  = "checkpoint-"
	manifestFile      = "checkpoint.json"
	stateFile         = "state.safetensors"
)

// manifest is a checkpoint's history, and what a run must share with it to go on from it.
type manifest struct {
	FormatVersion int    `json:"format_version"`
	Optimizer     string `json:"optimizer"`
	// Frozen weights are not stored. This shows whether a run has the same ones.
	FrozenChecksum string `json:"frozen_checksum"`
	// The order of the data follows from these.
	Seed          int64 `json:"seed"`
	RowsPerStep   int   `json:"rows_per_step"`
	StepsPerEpoch int   `json:"steps_per_epoch"`
	history
}

func (t *trainer) manifest() manifest {
	if t.frozenChecksum == "" {
		sum := crc32.NewIEEE()
		for _, w := range t.model.Weights {
			if !w.Trainable {
				for _, part := range t.parameters[w].value {
					sum.Write(part.read(t.Session).Data)
				}
			}
		}
		t.frozenChecksum = fmt.Sprintf("%08x", sum.Sum32())
	}
	return manifest{checkpointVersion, t.job.Optimizer, t.frozenChecksum, t.job.Seed, t.job.RowsPerStep(), t.plan.StepsPerEpoch(), t.history}
}

// savedState names the trainable weights and their optimiser state.
func (st *store) savedState() map[string]piece {
	state := map[string]piece{}
	for _, p := range st.parameters {
		if p.Trainable {
			state[p.Name] = p.value[0]
		}
	}
	for _, p := range st.trained() {
		for i, slot := range p.bundle.rule.Slots(p.Shape) {
			state[optimizerPrefix+p.Name+"."+slot.Name] = p.slots[i]
		}
	}
	return state
}

const optimizerPrefix = "optimizer."

func (t *trainer) save() error {
	name := fmt.Sprint(checkpointPrefix, len(t.Steps))
	t.progress(job.Event{Phase: job.Saving, Detail: name})
	tensors := map[string]tensor.Lazy{}
	for name, p := range t.savedState() {
		tensors[name] = tensor.Lazy{Shape: p.shape, Fetch: func() []byte { return p.read(t.Session).Data }}
	}
	dir := filepath.Join(t.job.OutputDir, name)
	t.result.Checkpoints[len(t.Steps)] = dir
	return publish(dir, func(draft string) error {
		return errors.Join(
			tensor.Write(filepath.Join(draft, stateFile), tensors),
			writeJSON(filepath.Join(draft, manifestFile), t.manifest()),
			t.writeTrainerState(draft),
			t.Err())
	})
}
