// Package observer carries the Python that records a script from within, and gets it into the script's processes.
package observer

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
)

//go:embed python/*.py python/trainspec_observer/*.py python/trainspec_observer/*/*.py
var python embed.FS

const (
	// Variable names the request's file. Every process under the script inherits it.
	Variable = "TRAINSPEC_OBSERVER"
	// StackSignal makes a process print where it stands. It is a real-time signal, which no launcher uses.
	StackSignal = syscall.Signal(50)

	defaultSampleSize = 128
	requestName       = "observer-request.json"
)

// Request says what to record. python/trainspec_observer/request.py is its other half.
type Request struct {
	// StopAfter is a number of steps, or 0 to let the script end.
	StopAfter int `json:"stop_after"`
	// StopsAtOnce stops it as that step ends, before it can save again.
	StopsAtOnce bool `json:"stops_at_once"`
	// Epochs, if it is above 0, cuts each epoch short, and ends the training after so many. CutsEpochs only cuts them.
	Epochs     int  `json:"epochs"`
	CutsEpochs bool `json:"cuts_epochs"`
	// Window is the number of batches in a step, or 0 to guess it.
	Window int `json:"window"`
	// SampleSize is how many elements of each tensor are recorded, or 0 for the usual number.
	SampleSize int `json:"sample_size"`
	// SaveTokenizer has the script's tokenizer written to TokenizerDir.
	SaveTokenizer bool `json:"save_tokenizer"`
	// SkipProbes leaves the trained model unexamined.
	SkipProbes bool `json:"skip_probes"`
	// Fault names a bug to inject, or is empty.
	Fault string `json:"fault"`
	// ReplayFamilies has a model of one of these types written to ReplayDir, with a step for the built-in trainer to replay.
	ReplayFamilies []string `json:"replay_families"`
	// ReplaysLayers has transformers' models compared with ones that another process builds afresh.
	ReplaysLayers bool `json:"replays_layers"`
	// Every, if it is above 0, leaves the run as it is, and records a window of a few steps after every so many, and around events.
	Every int `json:"every"`
	// Compares seeds the script, and records its layers' outputs and its packages.
	Compares bool `json:"compares"`
	// Nudge and NudgeSeed are as in sketch.Request, for a run that Compares.
	Nudge     float64 `json:"nudge"`
	NudgeSeed int     `json:"nudge_seed"`
	// Sketch may be nil. Its step counts the script's own, whatever it resumes from.
	Sketch *sketch.Request `json:"sketch"`
}

// TokenizerDir is where a process leaves its tokenizer.
func TokenizerDir(outputDir string, pid int) string {
	return filepath.Join(RecordingDir(outputDir), fmt.Sprint("tokenizer-", pid))
}

// RecordingDir is where the recording of a run goes.
func RecordingDir(outputDir string) string { return filepath.Join(outputDir, "recording") }

// ReplayDir holds a directory for each process that has left a step to replay, under its process id.
func ReplayDir(outputDir string) string { return filepath.Join(RecordingDir(outputDir), "replay") }

// Install writes the observer into dir, and returns the variables that get it into a Python. Each goes first in its list.
func Install(dir, recordingDir string, request Request) (map[string]string, error) {
	if strings.ContainsRune(dir, os.PathListSeparator) {
		return nil, fmt.Errorf("PYTHONPATH cannot hold %s, which has a %q; choose another --out", dir, os.PathListSeparator)
	}
	request.SampleSize = cmp.Or(request.SampleSize, defaultSampleSize)
	text, err := json.Marshal(struct {
		Request
		FormatVersion int    `json:"format_version"`
		Directory     string `json:"directory"`
		StackSignal   int    `json:"stack_signal"`
	}{request, record.FormatVersion, recordingDir, int(StackSignal)})
	sources, subErr := fs.Sub(python, "python")
	if err := cmp.Or(err, subErr); err != nil {
		return nil, err
	}
	requestFile := filepath.Join(dir, requestName)
	if err := errors.Join(os.CopyFS(dir, sources), os.MkdirAll(recordingDir, 0o777), os.WriteFile(requestFile, text, 0o666)); err != nil {
		return nil, err
	}
	return map[string]string{Variable: requestFile, "PYTHONPATH": dir}, nil
}

// InstallPackage lets a program in dir import the observer's modules, and watches nothing.
func InstallPackage(dir string) error {
	sources, err := fs.Sub(python, "python/trainspec_observer")
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(dir, "trainspec_observer"), sources)
}
