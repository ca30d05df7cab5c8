package overlay

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// Entry is a path of the view, at which there may be nothing.
type Entry struct {
	// Path is absolute, and has no link before its last name.
	Path string
	// Real is where its content is. It is empty if the view has hidden it.
	Real string
	// Kept is set where writes are real, and Own for what the upper layer alone has.
	Kept, Own bool
	// Diverted is set if the kernel, given the path that was resolved, might arrive elsewhere.
	Diverted bool

	// lower is the real path that the lower layer has here, or empty.
	lower string
	mark  *mark
	// stored is set if the upper layer has something here, if only a folder that leads to more.
	stored bool
	// slash and dot tell that the path ended with "/", or with "." or "..".
	slash, dot bool
	// nameless is set for a real file that is open, but has lost its name in the view.
	nameless bool
}

// installedPackages matches the folders whose bytecode is a cache of Python's, without which imports take far longer.
var installedPackages = regexp.MustCompile(`/((site|dist)-packages|lib/python3[.\d]*t?)(/|$)`)

func (v *View) rootEntry() Entry {
	return Entry{Path: "/", Real: "/", lower: "/", mark: v.root, stored: true, Kept: v.kept["/"]}
}

// child looks one name up in a folder, and follows no link.
func (v *View) child(parent Entry, name string) Entry {
	e := Entry{Path: join(parent.Path, name), mark: parent.mark.child(name), Diverted: parent.Diverted}
	if target := v.aliasTarget(parent.Path, name, e.Path); target != "" {
		e = v.entryAt(target)
		e.Diverted = true
		return e
	}
	_, temporary := v.Temporary[e.Path]
	inRealFolder := parent.lower == parent.Path
	// A temporary folder that does not really exist cannot be kept.
	if !temporary || isFolder(e.Path) {
		e.Kept = parent.Kept || inRealFolder && v.keeps(parent.Path, name, e.Path)
	}
	switch {
	case e.Kept:
		e.Real, e.lower = e.Path, e.Path
		return e
	case e.mark != nil && (e.mark.hidden || e.mark.origin != ""):
		e.lower, e.Diverted = e.mark.origin, true
	case inRealFolder:
		e.lower = e.Path
	case parent.lower != "":
		e.lower = join(parent.lower, name)
	}
	e.Real = e.lower
	if parent.stored || temporary {
		var upper unix.Stat_t
		store := v.storePath(e.Path)
		e.stored = unix.Lstat(store, &upper) == nil
		if e.stored && (kindOf(upper) != unix.S_IFDIR || !isFolder(e.lower)) {
			e.Real, e.lower, e.Own, e.Diverted = store, "", true, true
		}
	}
	return e
}

func (v *View) keeps(folder, name, path string) bool {
	names := v.keptNames[folder]
	return v.kept[path] || names != nil && names.MatchString(name) || name == "__pycache__" && installedPackages.MatchString(folder)
}

// aliasTarget is empty for a name that is no alias.
func (v *View) aliasTarget(folder, name, path string) string {
	target := v.aliases[path]
	if behind := v.Behind[folder]; target == "" && behind != "" && unix.Access(join(behind, name), unix.F_OK) == nil {
		return join(behind, name)
	}
	return target
}

// entryAt is for a clean path without links.
func (v *View) entryAt(path string) Entry {
	switch path {
	case "/":
		return v.rootEntry()
	case v.Output:
		return Entry{Path: path, Real: path, lower: path, mark: v.output, Kept: true, Diverted: v.child(v.parentOf(path), filepath.Base(path)).Diverted}
	}
	return v.child(v.parentOf(path), filepath.Base(path))
}

func (v *View) parentOf(path string) Entry { return v.entryAt(filepath.Dir(path)) }

// Stat describes what is at the entry, and follows no link.
func (e Entry) Stat() (stat unix.Stat_t, err error) {
	if e.Real == "" {
		return stat, unix.ENOENT
	}
	if e.nameless {
		err = unix.Stat(e.Real, &stat)
	} else {
		err = unix.Lstat(e.Real, &stat)
	}
	if err == nil && e.slash && kindOf(stat) != unix.S_IFDIR {
		return stat, unix.ENOTDIR
	}
	if a := e.Attributes(); a != nil {
		stat.Mode, stat.Uid, stat.Gid, stat.Atim, stat.Mtim = kindOf(stat)|a.Mode, a.UID, a.GID, a.Accessed, a.Modified
		stat.Nlink = 1 // which tells find that a folder's count of subfolders is not known
	}
	return stat, err
}

// IsLower holds for a real file that must not change.
func (e Entry) IsLower() bool { return !e.Kept && !e.Own }

func kindOf(stat unix.Stat_t) uint32 { return stat.Mode & unix.S_IFMT }

func isFolder(path string) bool {
	var stat unix.Stat_t
	return path != "" && unix.Lstat(path, &stat) == nil && kindOf(stat) == unix.S_IFDIR
}

func join(folder, name string) string {
	if folder == "/" {
		return "/" + name
	}
	return folder + "/" + name
}

// unlock lets us into all folders of a store, whatever permissions the script gave them.
func unlock(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && unix.Access(path, unix.R_OK|unix.W_OK|unix.X_OK) != nil {
			_ = os.Chmod(path, 0o700) // what then uses the folder reports a failure
		}
		return nil
	})
}

func removeAll(path string) error {
	unlock(path)
	return os.RemoveAll(path)
}
