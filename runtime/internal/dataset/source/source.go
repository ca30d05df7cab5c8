// Package source finds the rows of a dataset's split: inline, in a file, or in a folder or Hub repository,
// whose files it assigns to splits as Python's datasets does.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/job"
)

// Source is where a dataset's rows come from.
type Source interface {
	fmt.Stringer
	rows(ctx context.Context, split string) (files.Records, error)
	// Notes tell of files that were skipped, and of fallbacks, once the rows have been read.
	Notes() []string
}

// Open takes inline rows, a local path or a Hub id. It reads no row yet.
func Open(ctx context.Context, spec *job.Dataset, progress func(job.Event)) (Source, error) {
	switch {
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
			return singleSplit{spec.Source, files.Read(spec.Source, spec.Source)}, nil
		}
		repo, err := hub.OpenDataset(ctx, spec.Source, spec.Revision, progress)
		return &repoSource{repo: repo, subset: cleanFolder(spec.Subset)}, err
	}
	id, subset := spec.Source, ""
	if parts := strings.SplitN(id, "/", 3); len(parts) == 3 {
		id, subset = parts[0]+"/"+parts[1], parts[2]
	}
	repo, err := hub.OpenDataset(ctx, id, spec.Revision, progress)
	return &repoSource{repo: repo, subset: cleanFolder(path.Join(subset, spec.Subset))}, err
}

// cleanFolder is "" for the root.
func cleanFolder(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// singleSplit is a source whose rows are all in the train split.
type singleSplit struct {
	name string
	all  files.Records
}

func (s singleSplit) String() string  { return s.name }
func (s singleSplit) Notes() []string { return nil }

func (s singleSplit) rows(_ context.Context, split string) (files.Records, error) {
	if split != DefaultSplit {
		return nil, noSuchSplit(split, []string{DefaultSplit})
	}
	return s.all, nil
}

// Generated has n rows, made on demand.
func Generated(name string, n int, row func(i int) ordered.Map) Source {
	return singleSplit{name, func(yield func(files.Record, error) bool) {
		for i := range n {
			if !yield(files.Record{Place: files.Place{File: name, Row: i + 1}, Decode: func() (ordered.Map, error) { return row(i), nil }}, nil) {
				return
			}
		}
	}}
}

func inlineSource(rows []map[string]any) Source {
	return Generated("the inline data", len(rows), func(i int) ordered.Map {
		row, _ := ordered.FromPlain(rows[i]).(ordered.Map)
		return row
	})
}
