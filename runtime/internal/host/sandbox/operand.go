//go:build linux && amd64

package sandbox

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
)

const absent = -1

// operand says which of a call's arguments name a file, by their positions.
type operand struct {
	folder, path, flags int
	// follow is set if a link at the end of the path is followed, unless the flags say otherwise.
	follow bool
}

func named(path int) operand { return operand{absent, path, absent, true} }

// at is a folder's descriptor, and after it a path from there.
func at(folder int) operand { return operand{folder, folder + 1, absent, true} }

// descriptor is an open file, which is always the first argument.
var descriptor = operand{0, absent, absent, true}

// link makes it stand for a link itself.
func (o operand) link() operand {
	o.follow = false
	return o
}

func (o operand) withFlags(flags int) operand {
	o.flags = flags
	return o
}

// file is what an operand of a call names.
type file struct {
	overlay.Entry
	// given is the path as the script spelt it, and argument its position. That is absent if only a descriptor was given.
	given    string
	argument int
}

func (s *supervisor) resolve(c *call, o operand) (f file, err error) {
	var flags uint64
	if o.flags != absent {
		flags = c.Args[o.flags]
	}
	byDescriptor := o.path == absent || o.folder != absent && c.Args[o.path] == 0
	if !byDescriptor {
		if f.given, err = c.String(c.Args[o.path]); err != nil {
			return f, err
		}
		byDescriptor = f.given == "" && flags&unix.AT_EMPTY_PATH != 0
	}
	start := int32(unix.AT_FDCWD)
	if o.folder != absent {
		start = int32(c.Args[o.folder])
	}
	if byDescriptor {
		f.argument = absent
		f.Entry, err = s.view.Resolve(c.Thread, "", procLink(c.Thread, start), true)
		return f, err
	}
	f.argument = o.path
	f.Entry, err = s.resolvePath(c, start, f.given, o.follow && flags&unix.AT_SYMLINK_NOFOLLOW == 0 || flags&unix.AT_SYMLINK_FOLLOW != 0)
	return f, err
}

func (s *supervisor) resolvePath(c *call, start int32, path string, follow bool) (e overlay.Entry, err error) {
	var base string
	if !strings.HasPrefix(path, "/") {
		if base, err = os.Readlink(procLink(c.Thread, start)); err != nil {
			return e, unix.EBADF
		}
	}
	return s.view.Resolve(c.Thread, base, path, follow)
}

// procLink leads to a thread's open file, or to its working directory.
func procLink(thread int, descriptor int32) string {
	if descriptor == unix.AT_FDCWD {
		return fmt.Sprintf("/proc/%d/cwd", thread)
	}
	return fmt.Sprintf("/proc/%d/fd/%d", thread, descriptor)
}

// needs reports whether the kernel must be given real in the place of the script's own path.
func (f file) needs(real string) bool { return f.argument != absent && (f.Diverted || real != f.Path) }

// sendTo has the kernel carry the call out on a real path, unless there is an error.
func (f file) sendTo(real string, err error) verdict {
	switch {
	case err != nil || real == "":
		return intercept.Outcome(err)
	case !f.needs(real):
		return verdict{}
	}
	return intercept.Rewrite(func(edit *intercept.Edit) { edit.Args[f.argument] = edit.String(real) })
}
