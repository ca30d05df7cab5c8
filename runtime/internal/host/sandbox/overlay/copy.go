package overlay

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// copyChunk is copied between two looks at Abort.
const copyChunk = 64 << 20

// largeCopy is the size from which a copy is worth a word, and must leave room on the disk.
const largeCopy = 1e9

// NoRoomError is a copy that was not made, since it would take over half of the room that is left. Other jobs may need that.
type NoRoomError struct{ Path string }

func (e NoRoomError) Error() string { return "there is too little room for a copy of " + e.Path }
func (e NoRoomError) Unwrap() error { return unix.ENOSPC }

// admitCopy is called before a file's content is copied to the store.
func (v *View) admitCopy(e Entry, stat unix.Stat_t, size int64) error {
	const blockSize = 512
	needed := min(size, stat.Blocks*blockSize)
	if needed < largeCopy {
		return nil
	}
	var disk unix.Statfs_t
	if unix.Statfs(v.Store, &disk) == nil && needed > int64(disk.Bavail)*disk.Bsize/2 {
		return NoRoomError{e.Path}
	}
	v.LargeCopies = append(v.LargeCopies, e.Path)
	return nil
}

// copyFile makes a new file, link or pipe like from, with the attributes in stat and at most size bytes.
func (v *View) copyFile(from, to string, stat unix.Stat_t, size int64) (err error) {
	mode := stat.Mode &^ unix.S_IFMT
	switch kindOf(stat) {
	case unix.S_IFLNK:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case unix.S_IFREG:
		err = v.copyContent(from, to, min(size, stat.Size))
	default:
		err = unix.Mknod(to, stat.Mode, int(stat.Rdev))
	}
	if err != nil {
		return err
	}
	if unix.Chown(to, int(stat.Uid), int(stat.Gid)) != nil && int(stat.Uid) != os.Geteuid() {
		mode |= 0o600 // the copy is ours, so our right to it must come from the owner's bits
	}
	return errors.Join(unix.Chmod(to, mode), unix.UtimesNano(to, []unix.Timespec{stat.Atim, stat.Mtim}))
}

// copyContent keeps holes. Where the file system can share blocks between files, it copies nothing.
func (v *View) copyContent(from, to string, size int64) (err error) {
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, target.Close()); err != nil {
			_ = os.Remove(to) // half a copy must not pass for the file
		}
	}()
	if size == 0 {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	for done := int64(0); done < size && !v.aborted.Load(); {
		start, err := source.Seek(done, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // only a hole is left
		}
		hole, holeErr := source.Seek(start, unix.SEEK_HOLE)
		if err != nil || holeErr != nil {
			start, hole = done, size // the file system cannot tell where holes are
		}
		done = min(hole, size, start+copyChunk)
		_, sourceErr := source.Seek(start, io.SeekStart)
		_, targetErr := target.Seek(start, io.SeekStart)
		if _, err := io.CopyN(target, source, max(0, done-start)); errors.Join(sourceErr, targetErr, err) != nil {
			return errors.Join(sourceErr, targetErr, err)
		}
	}
	if v.aborted.Load() {
		return unix.ECANCELED
	}
	return target.Truncate(size)
}

func (v *View) copyTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err := errors.Join(err, unix.Lstat(path, &stat)); err != nil {
			return err
		}
		if entry.IsDir() {
			return unix.Mkdir(to+path[len(from):], stat.Mode|0o700)
		}
		return v.copyFile(path, to+path[len(from):], stat, math.MaxInt64)
	})
}
