package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Publish makes a directory appear whole or not at all, whenever the process or the machine stops.
func Publish(dir string, write func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(dir), ".unfinished-"+filepath.Base(dir))
	if err := os.Mkdir(draft, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := write(draft); err != nil {
		return err
	}
	err := filepath.WalkDir(draft, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, flush(path)) })
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, dir), flush(filepath.Dir(dir)))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
