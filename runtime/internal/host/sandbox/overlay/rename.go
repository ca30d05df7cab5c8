package overlay

import (
	"errors"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/job"
)

// Rename is rename(2), where at most one of the entries is kept.
func (v *View) Rename(from, to Entry, replace bool) error {
	if err := v.checkRename(from, to, replace); err != nil || from.Path == to.Path {
		return err
	}
	if err := errors.Join(v.changeFolder(v.parentOf(from.Path)), v.changeFolder(v.parentOf(to.Path))); err != nil {
		return err
	}
	if to.Kept {
		if err := v.copyAllUp(from); err != nil {
			return err
		}
		if err := v.move(v.storePath(from.Path), to.Real); err != nil {
			return err
		}
		return v.discard(from)
	}

	if err := errors.Join(v.discard(to), v.storeFolder(filepath.Dir(to.Path))); err != nil {
		return err
	}
	if from.Kept {
		v.setMark(to.Path, &mark{hidden: true})
		return v.move(from.Real, v.storePath(to.Path))
	}
	if from.stored {
		if err := v.move(v.storePath(from.Path), v.storePath(to.Path)); err != nil {
			return err
		}
	}
	moved := v.markAt(from.Path)
	v.setMark(from.Path, &mark{hidden: true})
	moved.hidden, moved.origin = from.lower == "", from.lower
	if folder := v.parentOf(to.Path); folder.lower != "" && from.lower == join(folder.lower, filepath.Base(to.Path)) {
		moved.origin = "" // it is back where it was
	}
	v.setMark(to.Path, moved)
	return nil
}

func (v *View) checkRename(from, to Entry, replace bool) error {
	source, err := from.Stat()
	if err != nil {
		return err
	}
	folder := kindOf(source) == unix.S_IFDIR
	_, intoItself := job.PathWithin(from.Path, to.Path)
	_, ontoParent := job.PathWithin(to.Path, from.Path)
	switch _, err := to.Stat(); {
	case from.dot || to.dot || v.isMountPoint(from):
		return unix.EBUSY
	case err == nil && !replace:
		return unix.EEXIST
	case from.Path == to.Path:
		return err
	case to.slash && !folder:
		return unix.ENOTDIR
	case intoItself:
		return unix.EINVAL
	case ontoParent:
		return unix.ENOTEMPTY
	case errors.Is(err, unix.ENOENT):
		return nil
	}
	return v.checkRemove(to, folder)
}

// PrepareLink returns the real paths to give to link(2). They are empty if nothing is left to do.
func (v *View) PrepareLink(from, to Entry) (source, target string, err error) {
	stat, err := from.Stat()
	if err != nil {
		return "", "", err
	}
	if target, err = v.PrepareCreate(to); err != nil || !from.IsLower() {
		return from.Real, target, err
	}
	// A real link would let the real file be changed through its new name.
	switch {
	case kindOf(stat) == unix.S_IFDIR:
		return "", "", unix.EPERM
	case to.Kept:
		return "", "", v.copyFile(from.Real, to.Real, stat, math.MaxInt64)
	}
	v.setMark(to.Path, &mark{origin: from.Real, linkOf: from.Path, attributes: from.Attributes()})
	return "", "", nil
}

// copyAllUp makes the upper layer hold all that is at and below an entry.
func (v *View) copyAllUp(e Entry) error {
	stat, err := e.Stat()
	switch {
	case err != nil:
		return err
	case kindOf(stat) != unix.S_IFDIR && e.Own:
		return nil
	case kindOf(stat) != unix.S_IFDIR:
		_, err = v.copyUp(e, math.MaxInt64)
		return err
	}
	if err := v.storeFolder(e.Path); err != nil {
		return err
	}
	for _, name := range v.names(e) {
		if err := v.copyAllUp(v.child(e, name)); err != nil {
			return err
		}
	}
	return unix.Chmod(v.storePath(e.Path), stat.Mode&^unix.S_IFMT|0o700)
}

// move renames a real path, across file systems too.
func (v *View) move(from, to string) error {
	if err := unix.Rename(from, to); !errors.Is(err, unix.EXDEV) {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(to), ".trainspec-")
	if err != nil {
		return err
	}
	defer func() { _ = removeAll(staging) }() // it is empty unless something has failed already
	if err := v.copyTree(from, staging+"/copy"); err != nil {
		return err
	}
	if err := unix.Rename(staging+"/copy", to); err != nil {
		return err
	}
	return removeAll(from)
}
