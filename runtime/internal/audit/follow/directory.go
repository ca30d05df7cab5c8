package follow

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
)

const (
	prefix = "run-"
	// A run that is alive writes its progress every second.
	abandoned = 7 * 24 * time.Hour
)

// Prepare makes a directory for one watch within root. It gives the variables that get the observer into a Python.
func Prepare(root string, every int) (dir string, variables map[string]string, err error) {
	if err := os.MkdirAll(root, 0o777); err != nil {
		return "", nil, err
	}
	earlier, _ := os.ReadDir(root)
	for _, entry := range earlier {
		info, err := os.Stat(filepath.Join(root, entry.Name(), windowsDir))
		if err == nil && strings.HasPrefix(entry.Name(), prefix) && time.Since(info.ModTime()) > abandoned {
			_ = os.RemoveAll(filepath.Join(root, entry.Name())) // then it stays
		}
	}
	if dir, err = os.MkdirTemp(root, prefix); err != nil {
		return "", nil, err
	}
	if variables, err = observer.Install(filepath.Join(dir, "observer"), filepath.Join(dir, windowsDir), observer.Request{Every: every, SkipProbes: true}); err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	return dir, variables, nil
}

func (j *Judge) read(suffix string) (texts []string) {
	entries, _ := os.ReadDir(filepath.Join(j.dir, windowsDir))
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), suffix) {
			continue
		}
		if text, err := os.ReadFile(filepath.Join(j.dir, windowsDir, entry.Name())); err == nil {
			texts = append(texts, string(text))
		}
	}
	return texts
}

// progress is that of the process that has come furthest.
func (j *Judge) progress() (steps int, perSecond float64) {
	for _, text := range j.read(".steps") {
		var own int
		var rate float64
		if _, err := fmt.Sscan(text, &own, &rate); err == nil && own >= steps {
			steps, perSecond = own, rate
		}
	}
	return steps, perSecond
}

// secondsToHear lets every rank read the request before the step that it names.
const secondsToHear = 4

// AskToStop names a step a little ahead, at which all of our ranks stop together. Called again, it names a later one if they have run past that.
func (j *Judge) AskToStop() error {
	steps, perSecond := j.progress()
	if j.stopsAt > 0 && steps <= j.stopsAt+1 {
		return nil
	}
	ranks := "some"
	if len(j.own) >= j.ranks {
		ranks = "all"
	}
	j.stopsAt = max(steps, j.latestStep) + int(math.Ceil(secondsToHear*perSecond)) + 2
	dir := filepath.Join(j.dir, windowsDir)
	return renameio.WriteFile(filepath.Join(dir, "stop"), fmt.Append(nil, j.stopsAt, " ", ranks), 0o666, renameio.WithTempDir(dir))
}

// Clean deletes the recordings, unless another host's judge may still read them.
func (j *Judge) Clean() {
	if len(j.own) >= j.ranks {
		_ = os.RemoveAll(j.dir) // then a later watch does
	}
}
