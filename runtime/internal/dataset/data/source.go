package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/job"
)

// source is where a dataset's rows come from.
type source interface {
	fmt.Stringer
	rows(ctx context.Context, split string) (records, error)
	notes() []string
}

func (l loader) open(ctx context.Context, spec *job.Dataset) (source, error) {
	switch {
	case spec.Format == "synthetic":
		return syntheticSource(spec.NumRows, l.job.SequenceLen, l.vocabSize, l.job.Seed)
	case spec.Source == "":
		return inlineSource(spec.Rows), nil
	case filepath.IsAbs(spec.Source):
		info, err := os.Stat(spec.Source)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s does not exist", spec.Source)
		} else if err != nil {
			return nil, err
		}
		if !info.IsDir() && spec.Subset != "" {
			return nil, fmt.Errorf("%s is one file, so it has no subset", spec.Source)
		}
		if !info.IsDir() && spec.Revision == "" {
			return singleSplit{spec.Source, readFile(spec.Source, spec.Source)}, nil
		}
		repo, err := hub.OpenDataset(ctx, spec.Source, spec.Revision, l.progress)
		return &repoSource{repo: repo, subset: cleanFolder(spec.Subset)}, err
	}
	id, subset := spec.Source, ""
	if parts := strings.SplitN(id, "/", 3); len(parts) == 3 {
		id, subset = parts[0]+"/"+parts[1], parts[2]
	}
	repo, err := hub.OpenDataset(ctx, id, spec.Revision, l.progress)
	return &repoSource{repo: repo, subset: cleanFolder(path.Join(subset, spec.Subset))}, err
}

// cleanFolder is "" for the root.
func cleanFolder(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// singleSplit is a source whose rows are all in the train split.
type singleSplit struct {
	name string
	all  records
}

func (s singleSplit) String() string  { return s.name }
func (s singleSplit) notes() []string { return nil }

func (s singleSplit) rows(_ context.Context, split string) (records, error) {
	if split != trainSplit {
		return nil, noSuchSplit(split, []string{trainSplit})
	}
	return s.all, nil
}

// generatedSource has n rows, made on demand.
func generatedSource(name string, n int, row func(i int) object) source {
	return singleSplit{name, func(yield func(record, error) bool) {
		for i := range n {
			if !yield(record{place{file: name, row: i + 1}, 0, func() (object, error) { return row(i), nil }}, nil) {
				return
			}
		}
	}}
}

func inlineSource(rows []map[string]any) source {
	return generatedSource("the inline data", len(rows), func(i int) object {
		row, _ := fromSpec(rows[i]).(object)
		return row
	})
}
