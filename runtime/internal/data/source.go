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

	"github.com/trainspec/trainspec/runtime/internal/hub"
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
		if !info.IsDir() && spec.Revision == "" {
			return singleSplit{spec.Source, readFile(spec.Source, spec.Source)}, nil
		}
		repo, err := hub.OpenDataset(ctx, spec.Source, spec.Revision, l.progress)
		return &repoSource{repo: repo}, err
	}
	id, subset := spec.Source, ""
	if parts := strings.SplitN(id, "/", 3); len(parts) == 3 {
		id, subset = parts[0]+"/"+parts[1], strings.TrimSuffix(parts[2], "/")
	}
	repo, err := hub.OpenDataset(ctx, id, spec.Revision, l.progress)
	return &repoSource{repo: repo, subset: subset}, err
}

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
func generatedSource(name string, n int, row func(i int) fields) source {
	return singleSplit{name, func(yield func(record, error) bool) {
		for i := range n {
			if !yield(record{place{file: name, row: i + 1}, func() (fields, error) { return row(i), nil }}, nil) {
				return
			}
		}
	}}
}

func inlineSource(rows []map[string]any) source {
	return generatedSource("the inline data", len(rows), func(i int) fields { return rows[i] })
}

// repoSource is a directory or a Hub dataset, or the folder or file of one that subset names.
type repoSource struct {
	repo    *hub.Repo
	subset  string
	skipped []string
}

func (s *repoSource) String() string { return path.Join(s.repo.String(), s.subset) }

func (s *repoSource) notes() []string {
	notes := s.repo.Notes()
	if len(s.skipped) > 0 {
		notes = append(notes, fmt.Sprintf("skipped %q, as the split's other files are of another type", s.skipped))
	}
	return notes
}

// rows downloads each file only when its turn comes.
func (s *repoSource) rows(ctx context.Context, split string) (records, error) {
	all, err := s.repo.List(ctx)
	if err != nil {
		return nil, err
	}
	names, skipped, err := splitFiles(all, s.subset, split)
	s.skipped = append(s.skipped, skipped...)
	return recordsFrom(func(emit func(record) bool) error {
		for _, name := range names {
			local, err := s.repo.File(ctx, name)
			if err != nil {
				return err
			}
			for r, err := range readFile(local, path.Join(s.repo.String(), name)) {
				if err != nil || !emit(r) {
					return err
				}
			}
		}
		return nil
	}), err
}
