package overlay

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// mostLinks is Linux's limit for one path.
	mostLinks             = 40
	mostRememberedFolders = 50_000
)

// Resolve finds a path as the kernel would for a thread, but in the view. A relative path starts from the real folder base.
// follow says whether a link at its end is followed. Even beside an error, the entry tells whether it is Diverted.
func (v *View) Resolve(thread int, base, path string, follow bool) (Entry, error) {
	if path == "" {
		return Entry{}, unix.ENOENT
	}
	diverted := false
	if path[0] != '/' {
		name := v.NameOf(base)
		if !strings.HasPrefix(name, "/") {
			return Entry{}, unix.ENOTDIR
		}
		path, diverted = name+"/"+path, name != base
	}
	w := walk{View: v, thread: thread}
	e, err := w.absolute(path, follow)
	e.Diverted = e.Diverted || diverted
	return e, err
}

// walk is the resolving of one path.
type walk struct {
	*View
	thread, links int
	// personal is set once the way has led through /proc, where it depends on who asks.
	personal bool
}

func (w *walk) absolute(path string, follow bool) (Entry, error) {
	trimmed := strings.TrimRight(path, "/")
	if trimmed == "" {
		return w.rootEntry(), nil
	}
	cut := strings.LastIndexByte(trimmed, '/')
	folder, err := w.folder(trimmed[:cut])
	if err != nil {
		return folder, err
	}
	e, err := w.step(folder, trimmed[cut+1:], follow)
	e.slash = e.slash || len(trimmed) < len(path)
	return e, err
}

// folder resolves an absolute path that must be a folder. The root is "".
func (w *walk) folder(path string) (Entry, error) {
	if e, known := w.folders[path]; known {
		return e, nil
	}
	if path == w.Output {
		return w.entryAt(path), nil
	}
	e, err := w.absolute(path, true)
	if e.slash = true; err == nil {
		_, err = e.Stat()
	}
	if e.slash, e.dot = false, false; err == nil && !w.personal && len(w.folders) < mostRememberedFolders {
		w.folders[path] = e
	}
	return e, err
}

func (w *walk) step(folder Entry, name string, follow bool) (e Entry, err error) {
	switch {
	case name == ".":
		e, e.dot = folder, true
		return e, nil
	case name == "..":
		e = w.parentOf(folder.Path)
		e.Diverted, e.dot = e.Diverted || folder.Diverted, true
		return e, nil
	case folder.Path == "/proc" && follow && (name == "self" || name == "thread-self"):
		w.personal, name = true, strconv.Itoa(w.thread)
	}
	if e = w.child(folder, name); e.Path == w.Output && !e.Kept {
		e = w.entryAt(w.Output)
	}
	if !follow || e.Real == "" {
		return e, nil
	}
	target, err := os.Readlink(e.Real)
	if err != nil {
		return e, nil //nolint:nilerr // it is no link, or whoever uses the entry meets the same error
	}
	if w.links++; w.links > mostLinks {
		return e, unix.ELOOP
	}
	if isOpenFileLink(e.Real) {
		w.personal = true
		return w.openFile(e, target), nil
	}
	if target[0] != '/' {
		target = join(folder.Path, target)
	}
	linked, err := w.absolute(target, true)
	linked.Diverted = linked.Diverted || e.Diverted
	return linked, err
}

var procLink = regexp.MustCompile(`^/proc/\d+/(task/\d+/)?(cwd|root|exe|(fd|map_files|ns)/[^/]+)$`)

// isOpenFileLink holds for the links in /proc that lead to an open file itself, whatever its name.
func isOpenFileLink(path string) bool {
	return strings.HasPrefix(path, "/proc/") && procLink.MatchString(path)
}

// openFile finds what a link in /proc leads to.
func (w *walk) openFile(link Entry, target string) Entry {
	if _, err := os.Lstat(target); target[0] != '/' || err != nil && strings.HasSuffix(target, " (deleted)") {
		link.Kept, link.nameless = true, true // a pipe, or a file that no one else can find
		return link
	}
	e := w.entryAt(w.NameOf(target))
	if e.Real != target {
		return Entry{Path: e.Path, Real: target, lower: target, nameless: true, Diverted: link.Diverted}
	}
	e.Diverted = link.Diverted || e.Path != target
	return e
}
