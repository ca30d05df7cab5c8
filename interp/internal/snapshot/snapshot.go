// Package snapshot keeps recorded results beside the specs, in one JSON file for each case.
package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/outdir"
	"github.com/trainspec/trainspec/interp/internal/report"
)

const formatVersion = 1

// File holds the records of one case.
type File struct {
	FormatVersion int       `json:"format_version"`
	Case          string    `json:"case"`
	Records       []*Record `json:"records"`

	Path string `json:"-"`
}

// Record holds a run's results under one key, and what they were measured with.
type Record struct {
	Run       string `json:"run"`
	Key       string `json:"key,omitempty"`
	Trainer   string `json:"trainer"`
	Device    string `json:"device,omitempty"`
	Precision string `json:"precision"`
	Trainspec string `json:"trainspec"`
	// Metrics has a list for each, of one value where the result is a single number.
	Metrics map[string][]report.Float `json:"metrics"`
	// Steps has the step of each value of a metric, unless those are 1, 2, 3 and so on.
	Steps map[string][]int `json:"steps,omitempty"`
}

// DamageError is for a file that holds no records that any release could read.
type DamageError struct{ error }

// Open reads the records of a case of the suite in dir. It has none if there is no file yet.
// A DamageError comes with an empty File, which can take the damaged one's place.
func Open(dir, caseName string) (*File, error) {
	f := &File{FormatVersion: formatVersion, Case: caseName, Path: filepath.Join(dir, "snapshots", outdir.UniqueName(caseName)+".json")}
	text, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	empty := *f
	if err == nil {
		err = f.decode(text)
	}
	if _, damaged := errors.AsType[DamageError](err); damaged {
		return &empty, DamageError{fmt.Errorf("%s: %w", f.Path, err)}
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return f, nil
}

func (f *File) decode(text []byte) error {
	want := f.Case
	f.FormatVersion = 0
	switch err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), f); {
	case err != nil && f.FormatVersion <= formatVersion:
		return DamageError{err}
	case f.FormatVersion == 0:
		return DamageError{errors.New("it has no format_version")}
	case f.FormatVersion != formatVersion:
		return fmt.Errorf("its format_version is %d, and this trainspec reads %d", f.FormatVersion, formatVersion)
	case f.Case != want:
		return fmt.Errorf("it belongs to the case %s", f.Case)
	case slices.ContainsFunc(f.Records, func(r *Record) bool { return r == nil || r.Metrics == nil }):
		return DamageError{errors.New("a record has no metrics")}
	}
	return nil
}

// Find returns the record of a run under a key, or nil.
func (f *File) Find(run, key string) *Record {
	return lists.Find(f.Records, func(r *Record) bool { return r.Run == run && r.Key == key })
}

// Save writes a record, atomically. Other records stay, and so do metrics that another snapshot block recorded.
func (f *File) Save(record Record) error {
	if old := f.Find(record.Run, record.Key); old != nil {
		for metric, steps := range old.Steps {
			if record.Metrics[metric] == nil {
				record.Steps[metric] = steps
			}
		}
		maps.Copy(old.Metrics, record.Metrics)
		record.Metrics = old.Metrics
		*old = record
	} else {
		f.Records = append(f.Records, &record)
	}
	slices.SortFunc(f.Records, func(a, b *Record) int { return cmp.Or(cmp.Compare(a.Run, b.Run), cmp.Compare(a.Key, b.Key)) })
	// One value a line keeps diffs readable.
	text, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(f.Path, append(text, '\n'), 0o644)
}

// Origin says what the record was measured with.
func (r *Record) Origin() string {
	origin := fmt.Sprintf("the %s trainer in %s", r.Trainer, r.Precision)
	if r.Device != "" {
		origin += " on " + r.Device
	}
	return origin + ", trainspec " + r.Trainspec
}
