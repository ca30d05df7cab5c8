package overlay

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/job"
)

// Changes lists how the view has come to differ from what it started as, and tidies the store. Call it last.
func (v *View) Changes() job.FileChanges {
	unlock(v.Store)
	for _, folder := range slices.Backward(v.made) {
		if unix.Rmdir(folder) == nil { // nothing kept came to lie in it
			_ = v.storeFolder(folder) // without it, the folder only goes unreported
		}
	}
	changes := job.FileChanges{}
	v.collect(v.rootEntry(), "", &changes)
	return changes
}

// collect is given where the folder's content is according to the changes so far, or "" if none has moved it.
func (v *View) collect(folder Entry, content string, changes *job.FileChanges) {
	for _, name := range v.changedNames(folder, true) {
		e := v.child(folder, name)
		before := join(content, name)
		if content == "" {
			before = v.Earlier.LocateResolved(e.Path)
		}
		if e.Own && isUnchangedCopy(e, before) && os.Remove(e.Real) == nil {
			e = v.child(folder, name)
		}
		if e.Kept || v.Temporary[e.Path] != "" {
			continue
		}
		change := describe(e, before)
		if change.Change != "" {
			*changes = append(*changes, change)
		}
		if change.Content == "" && content != "" {
			change.Content = before
		}
		if isFolder(e.Real) {
			v.collect(e, change.Content, changes)
		}
	}
	if folder.stored && !folder.Own {
		_ = unix.Rmdir(v.storePath(folder.Path)) // only if it leads to nothing any more
	}
}

// describe compares an entry with the real path that held its content before. It leaves Change empty if there is none.
func describe(e Entry, before string) job.FileChange {
	earlier, earlierErr := os.Lstat(before)
	now, err := e.Stat()
	existed, exists := earlierErr == nil, err == nil
	change := job.FileChange{Path: e.Path, Folder: isFolder(e.Real)}
	switch {
	case !exists && existed:
		change.Change, change.Folder = job.Deleted, earlier.IsDir()
	case !exists:
	case e.Real == before:
		if e.Attributes() != nil && e.mark.touched {
			change.Change = job.Touched
		}
	case !e.Own:
		change.Change, change.Content = job.Moved, e.Real
	case !existed:
		change.Change, change.Content = job.Created, e.Real
	case e.mark != nil && e.mark.copyOf == before && now.Size > earlier.Size() && startsWith(e.Real, before):
		change.Change, change.Content, change.EarlierBytes = job.Appended, e.Real, earlier.Size()
	default:
		change.Change, change.Content = job.Replaced, e.Real
	}
	return change
}

// isUnchangedCopy holds for a file that was opened for writing and never written, as locks and databases often are.
func isUnchangedCopy(e Entry, before string) bool {
	if e.mark == nil || e.mark.copyOf != before || e.mark.hidden {
		return false
	}
	var copied, original unix.Stat_t
	return unix.Lstat(e.Real, &copied) == nil && unix.Lstat(before, &original) == nil &&
		copied.Size == original.Size && (copied.Size == 0 || copied.Mtim == original.Mtim) && copied.Mode == original.Mode &&
		startsWith(e.Real, before) // writing through a mapping need not change the time
}

// startsWith reports whether one file starts with all of another.
func startsWith(path, start string) bool {
	file, fileErr := os.Open(path)
	prefix, err := os.Open(start)
	defer file.Close()
	defer prefix.Close()
	got, want := make([]byte, 1<<16), make([]byte, 1<<16)
	for fileErr == nil && err == nil {
		var size int
		size, err = io.ReadFull(prefix, want)
		if _, fileErr = io.ReadFull(file, got[:size]); !bytes.Equal(got[:size], want[:size]) {
			return false
		}
	}
	return fileErr == nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
}
