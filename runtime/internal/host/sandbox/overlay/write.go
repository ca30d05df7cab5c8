package overlay

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// PrepareOpen returns the real path to give to open(2), with flags that write, create or truncate.
func (v *View) PrepareOpen(e Entry, flags int) (string, error) {
	stat, err := e.Stat()
	switch {
	case e.Kept:
		return e.Real, nil
	case errors.Is(err, unix.ENOENT) && flags&unix.O_CREAT != 0 && e.slash:
		return "", unix.EISDIR
	case errors.Is(err, unix.ENOENT) && flags&unix.O_CREAT != 0:
		return v.PrepareCreate(e)
	case err != nil:
		return "", err
	case flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		return "", unix.EEXIST
	case flags&unix.O_DIRECTORY != 0 && kindOf(stat) != unix.S_IFDIR:
		return "", unix.ENOTDIR
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return v.storePath(e.Path), errors.Join(e.Access(unix.W_OK), v.storeFolder(e.Path))
	case kindOf(stat) == unix.S_IFBLK:
		return "", unix.EACCES
	case e.Own && flags&unix.O_TRUNC != 0 && e.mark != nil:
		e.mark.copyOf = ""
	case e.Own || kindOf(stat) != unix.S_IFREG || flags&(unix.O_ACCMODE|unix.O_TRUNC) == 0:
	case flags&unix.O_TRUNC != 0:
		return v.PrepareWrite(e, 0)
	default:
		return v.PrepareWrite(e, math.MaxInt64)
	}
	return e.Real, nil
}

// PrepareWrite returns a real path at which a file can be changed. Of a lower file, it copies at most size bytes.
func (v *View) PrepareWrite(e Entry, size int64) (string, error) {
	stat, err := e.Stat()
	switch {
	case err != nil:
		return "", err
	case !e.IsLower() || kindOf(stat) != unix.S_IFREG:
		return e.Real, nil
	case e.nameless:
		return "", unix.EROFS
	}
	if err := e.Access(unix.W_OK); err != nil {
		return "", err
	}
	return v.copyUp(e, size)
}

// PrepareRun returns a real path at which the kernel can run a program, which it does by the real permissions.
func (v *View) PrepareRun(e Entry) (string, error) {
	if err := e.Access(unix.X_OK); err != nil || e.Attributes() == nil || unix.Access(e.Real, unix.X_OK) == nil {
		return e.Real, err
	}
	return v.copyUp(e, math.MaxInt64)
}

// copyUp gives the upper layer a copy of a lower entry that is no folder.
func (v *View) copyUp(e Entry, size int64) (string, error) {
	stat, err := e.Stat()
	store := v.storePath(e.Path)
	if err == nil {
		err = cmp.Or(v.admitCopy(e, stat, size), v.storeFolder(filepath.Dir(e.Path)))
	}
	if err == nil {
		err = v.copyFile(e.Real, store, stat, size)
	}
	if m := v.markAt(e.Path); err == nil && size >= stat.Size {
		m.copyOf = e.Real
	}
	return store, err
}

// PrepareCreate returns the real path at which to make a file, link or socket that does not exist yet.
func (v *View) PrepareCreate(e Entry) (string, error) {
	switch _, err := e.Stat(); {
	case err == nil || errors.Is(err, unix.ENOTDIR):
		return "", unix.EEXIST
	case e.Kept:
		return e.Real, nil
	case !errors.Is(err, unix.ENOENT):
		return "", err
	}
	return v.storePath(e.Path), v.makeRoomFor(e)
}

func (v *View) makeRoomFor(e Entry) error {
	folder := v.parentOf(e.Path)
	if err := v.changeFolder(folder); err != nil {
		return err
	}
	return v.storeFolder(folder.Path)
}

// storeFolder makes sure that the upper layer has a folder.
func (v *View) storeFolder(path string) error {
	v.Forget()
	return os.MkdirAll(v.storePath(path), 0o700)
}

// PrepareFolder is PrepareCreate for mkdir(2). The path is empty if nothing is left to do.
func (v *View) PrepareFolder(e Entry) (string, error) {
	folder := v.parentOf(e.Path)
	// Writes below a folder can only be real if the folder is.
	if _, err := e.Stat(); errors.Is(err, unix.ENOENT) && v.aboveKept[e.Path] && folder.lower == folder.Path {
		return v.restoreFolder(e.Path)
	}
	store, err := v.PrepareCreate(e)
	if err == nil && !e.Kept && folder.lower != "" {
		v.setMark(e.Path, &mark{hidden: true}) // or it would merge with one that another program makes
	}
	return store, err
}

// restoreFolder shows a real folder again, emptied. If there is none, it returns the path at which to make it.
func (v *View) restoreFolder(path string) (string, error) {
	restored := &mark{}
	v.setMark(path, restored)
	entries, err := os.ReadDir(path)
	if errors.Is(err, unix.ENOENT) {
		v.made = append(v.made, path)
		return path, nil
	} else if err == nil {
		err = v.detach(path, entries)
	}
	for _, entry := range entries {
		ours := join(path, entry.Name()) == v.Output
		if restored.adopt(entry.Name(), &mark{hidden: true}); ours {
			restored.adopt(entry.Name(), v.output)
		}
	}
	return "", err
}

// detach has the new name of a real folder show its entries one by one. An open folder can then go by the old name alone.
func (v *View) detach(path string, entries []os.DirEntry) error {
	renamed := v.NameOf(path)
	if renamed == path {
		return nil
	}
	stat, err := v.entryAt(renamed).Stat()
	for _, entry := range entries {
		if m := v.markAt(join(renamed, entry.Name())); !m.hidden && m.origin == "" && !m.unlisted {
			m.origin = join(path, entry.Name())
			v.origins[m.origin] = m
		}
	}
	folder := v.markAt(renamed)
	folder.hidden, folder.origin = true, ""
	return errors.Join(err, v.storeFolder(renamed), unix.Chmod(v.storePath(renamed), stat.Mode&^unix.S_IFMT|0o700))
}

// Remove is unlink(2), or with folder rmdir(2), of an entry that is not kept.
func (v *View) Remove(e Entry, folder bool) error {
	if err := v.checkRemove(e, folder); err != nil {
		return err
	}
	if err := v.changeFolder(v.parentOf(e.Path)); err != nil {
		return err
	}
	return v.discard(e)
}

func (v *View) checkRemove(e Entry, folder bool) error {
	stat, err := e.Stat()
	switch isFolder := kindOf(stat) == unix.S_IFDIR; {
	case err != nil:
		return err
	case isFolder && !folder:
		return unix.EISDIR
	case !isFolder && folder:
		return unix.ENOTDIR
	case e.dot:
		return unix.EINVAL
	case v.isMountPoint(e):
		return unix.EBUSY
	case isFolder && len(v.names(e)) > 0:
		return unix.ENOTEMPTY
	}
	return nil
}

func (v *View) isMountPoint(e Entry) bool { return e.Path == "/" || v.Temporary[e.Path] != "" }

// discard takes an entry out of both layers.
func (v *View) discard(e Entry) error {
	if v.parentOf(e.Path).lower != "" || e.mark != nil {
		v.setMark(e.Path, &mark{hidden: true})
	}
	v.Forget()
	if e.stored {
		return removeAll(v.storePath(e.Path))
	}
	return nil
}
