package metrics

import (
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Follow has the reader take the trainer's own versions of files in the place of the real ones.
func (r *Reader) Follow(heldBack *job.HeldBack) { r.heldBack = heldBack }

// files lists the real files of a source that the trainer left alone, and then those that it wrote.
func (r *Reader) files(s source) []string {
	if r.heldBack == nil {
		return s.files()
	}
	paths := slices.DeleteFunc(s.files(), func(path string) bool {
		_, ours := job.PathWithin(r.heldBack.Dir, job.ResolvePath(path))
		return ours || r.heldBack.Files.Locate(path) != path
	})
	if located := r.heldBack.Files.Locate(s.path); located != s.path {
		s.path = located
	} else {
		s.path = filepath.Join(r.heldBack.Dir, job.ResolvePath(s.path))
	}
	return append(paths, s.files()...)
}

// copiedFrom gives the file that the trainer's own version started as, and how much of that it holds.
func (r *Reader) copiedFrom(path string) (original string, size int64) {
	if r.heldBack != nil {
		for _, change := range r.heldBack.Files {
			if change.Content == path {
				return change.Path, change.EarlierBytes
			}
		}
	}
	return path, 0
}
