// Package baseline keeps a small record of a run, as --record writes it, and finds where a later run departs from it.
package baseline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const (
	formatVersion = 1
	mostBytes     = 64 << 20
	// A tensor is kept as a few of its elements, or as a fold: its norm, and signed sums of many elements.
	sampleSize, foldSize = 8, 12
)

// Record holds no text or value of the user's data, only digests and sums. Its lists of floats follow the order of names, end to end.
type Record struct {
	FormatVersion int               `json:"trainspec_record"`
	Packages      map[string]string `json:"packages"`
	Precision     string            `json:"precision"`
	Epochs        int               `json:"epochs"`
	// Generators is as in record.Outputs.
	Generators map[string]int64 `json:"generators"`
	// Tensors has each weight's name and shape, and Start a sample of it before the first step.
	Tensors []string      `json:"tensors"`
	Start   record.Floats `json:"start"`
	// Layers names the modules in the order in which they return. Outputs folds what they give for the first micro-batch.
	Layers  []string      `json:"layers"`
	Outputs record.Floats `json:"outputs"`
	Steps   []Step        `json:"steps"`
}

// Step is one step of one optimiser.
type Step struct {
	Optimizer string `json:"optimizer"`
	// Rows has a digest of each sample of tokens, in ascending order, and Masks one of what each is trained on.
	Rows       numbers `json:"rows"`
	Masks      numbers `json:"masks"`
	Supervised int     `json:"supervised"`
	// Each of these is one fold, or empty.
	TokenWeights record.Floats `json:"token_weights"`
	Inputs       record.Floats `json:"inputs"`
	// Groups has, for each of Tensors, its place in Settings from 1, or 0 if the step does not train it.
	Settings []map[string]float64 `json:"settings"`
	Groups   numbers              `json:"groups"`
	// Gradients folds those of the tensors that it trains, before clipping leaves a norm of ClippedNorm. Updates samples their changes.
	Gradients   record.Floats `json:"gradients"`
	ClippedNorm float32       `json:"clipped_norm"`
	Updates     record.Floats `json:"updates"`
}

// numbers are written as one string, which takes one line.
type numbers []uint32

func (n numbers) MarshalText() ([]byte, error) {
	return []byte(strings.Trim(fmt.Sprint([]uint32(n)), "[]")), nil
}

func (n *numbers) UnmarshalText(text []byte) error {
	for word := range strings.FieldsSeq(string(text)) {
		number, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return err
		}
		*n = append(*n, uint32(number))
	}
	return nil
}

var errNoRecord = errors.New("it is not a file that --record wrote")

// Read names the file in its errors.
func Read(path string) (*Record, error) {
	text, err := readSome(path)
	if err != nil {
		return nil, err
	}
	r, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func readSome(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, mostBytes+1))
}

func decode(text []byte) (*Record, error) {
	var r Record
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&r); {
	case len(text) > mostBytes:
		return nil, fmt.Errorf("it is over the limit of %s for a record", humanize.IBytes(mostBytes))
	case r.FormatVersion > formatVersion:
		return nil, fmt.Errorf("its version is %d, and this trainspec reads %d", r.FormatVersion, formatVersion)
	case !isMeantAsRecord(text):
		return nil, fmt.Errorf("%w, or is no longer in UTF-8", errNoRecord)
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case decoder.More():
		return nil, errors.New("it is damaged: something follows its end")
	case r.FormatVersion != formatVersion || !r.isWhole():
		return nil, errors.New("it is damaged: its lists do not fit together")
	}
	return &r, nil
}

func isMeantAsRecord(text []byte) bool { return bytes.Contains(text, []byte(`"trainspec_record":`)) }

func (r *Record) isWhole() bool {
	isBroken := func(s Step) bool {
		trained := len(slices.DeleteFunc(slices.Clone(s.Groups), func(group uint32) bool { return group == 0 }))
		return len(s.Groups) != len(r.Tensors) || trained == 0 || int(slices.Max(s.Groups)) > len(s.Settings) ||
			len(s.Masks) != len(s.Rows) || len(s.Gradients) != trained*foldSize || len(s.Updates) != trained*sampleSize
	}
	return len(r.Steps) > 0 && len(r.Start) == len(r.Tensors)*sampleSize && len(r.Outputs) == len(r.Layers)*foldSize && !slices.ContainsFunc(r.Steps, isBroken)
}

// MayWrite refuses a path that holds anything but an earlier record.
func MayWrite(path string) error {
	switch text, err := readSome(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && len(text) > 0 && !isMeantAsRecord(text):
		return fmt.Errorf("%s would be replaced, and %w", path, errNoRecord)
	default:
		return err
	}
}

// Write replaces the file at once.
func (r *Record) Write(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
