// Package checkpoint writes and reads a run's state. Its tensors are whole, so any layout can load them.
package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/history"
	"github.com/trainspec/trainspec/runtime/job"
)

// Version is the format's.
const Version = 1

// A checkpoint is a directory with these files.
const (
	prefix       = "checkpoint-"
	manifestFile = "checkpoint.json"
	stateFile    = "state.safetensors"
)

// Manifest is a checkpoint's history, and what a run must share with it to go on from it.
type Manifest struct {
	FormatVersion int    `json:"format_version"`
	Optimizer     string `json:"optimizer"`
	// Frozen weights are not stored. This shows whether a run has the same ones.
	FrozenChecksum string `json:"frozen_checksum"`
	// The order of the data follows from these.
	Seed          int64 `json:"seed"`
	RowsPerStep   int   `json:"rows_per_step"`
	StepsPerEpoch int   `json:"steps_per_epoch"`
	history.History
}

// Name is that of a step's directory.
func Name(step int) string { return fmt.Sprint(prefix, step) }

// List finds the directories in dir that are named as checkpoints, whoever wrote them, by step.
func List(dir string) map[int]string {
	checkpoints := map[int]string{}
	entries, _ := os.ReadDir(dir) // what cannot be listed has none
	for _, entry := range entries {
		number, found := strings.CutPrefix(entry.Name(), prefix)
		if step, err := strconv.Atoi(number); found && err == nil && !entry.Type().IsRegular() {
			checkpoints[step] = filepath.Join(dir, entry.Name())
		}
	}
	return checkpoints
}

// IsDue follows the Trainer: a run that saves at all also saves its last step.
func IsDue(j *job.Job, step, total, stepsPerEpoch int) bool {
	switch epoch := min(stepsPerEpoch, total); {
	case j.SaveSteps > 0:
		return step == total || step%j.SaveSteps == 0
	case j.SavesPerEpoch > 0:
		return step == total || step*j.SavesPerEpoch/epoch > (step-1)*j.SavesPerEpoch/epoch
	}
	return false
}

// Write fills a directory.
func Write(dir string, manifest Manifest, tensors map[string]tensor.Lazy) error {
	return errors.Join(tensor.Write(filepath.Join(dir, stateFile), tensors), history.WriteJSON(filepath.Join(dir, manifestFile), manifest))
}
