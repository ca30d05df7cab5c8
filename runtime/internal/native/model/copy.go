package model

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/job"
)

// CopySource copies a source's config to dir, and its weights unless they are to be random. It needs no family.
// Through links, a trainer that saves there would overwrite the source.
func CopySource(ctx context.Context, m *job.Model, dir string, progress func(job.Event)) error {
	repo, err := hub.OpenModel(ctx, m.Source, m.Revision, progress)
	if err != nil {
		return err
	}
	var names []string
	if !m.RandomInit {
		if names, err = shardNames(ctx, repo); err != nil {
			return err
		}
		if len(names) != 1 || names[0] != weightsFile {
			names = append(names, weightsIndex)
		}
	}
	for _, name := range append(names, "config.json") {
		path, err := repo.File(ctx, name)
		if err == nil {
			err = copyFile(path, filepath.Join(dir, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
