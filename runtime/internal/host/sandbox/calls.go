//go:build linux && amd64

package sandbox

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

type (
	call    = intercept.Call
	verdict = intercept.Verdict
	handler func(*supervisor, *call) verdict
)

// reads are the calls that only look at files. They are many, and the view seldom has anything to say to them.
var reads = map[uintptr]handler{
	unix.SYS_OPEN:              open(named(0), 1),
	unix.SYS_OPENAT:            open(at(0), 2),
	unix.SYS_STAT:              stat(named(0), 1),
	unix.SYS_LSTAT:             stat(named(0).link(), 1),
	unix.SYS_NEWFSTATAT:        stat(at(0).withFlags(3), 2),
	unix.SYS_STATX:             statx,
	unix.SYS_ACCESS:            access(named(0), 1),
	unix.SYS_FACCESSAT:         access(at(0), 2),
	unix.SYS_FACCESSAT2:        access(at(0).withFlags(3), 2),
	unix.SYS_READLINK:          readlink(named(0).link(), 1),
	unix.SYS_READLINKAT:        readlink(at(0).link(), 2),
	unix.SYS_GETCWD:            getcwd,
	unix.SYS_GETDENTS64:        list,
	unix.SYS_CHDIR:             look(named(0)),
	unix.SYS_STATFS:            look(named(0)),
	unix.SYS_GETXATTR:          look(named(0)),
	unix.SYS_LGETXATTR:         look(named(0).link()),
	unix.SYS_LISTXATTR:         look(named(0)),
	unix.SYS_LLISTXATTR:        look(named(0).link()),
	unix.SYS_INOTIFY_ADD_WATCH: look(named(1)),
}

// writes are all the other calls that take a path, or that can change a file which is open only for reading.
var writes = map[uintptr]handler{
	unix.SYS_CREAT:        creat,
	unix.SYS_TRUNCATE:     truncate,
	unix.SYS_MKDIR:        mkdir(named(0).link()),
	unix.SYS_MKDIRAT:      mkdir(at(0).link()),
	unix.SYS_MKNOD:        create(named(0).link()),
	unix.SYS_MKNODAT:      create(at(0).link()),
	unix.SYS_SYMLINK:      create(named(1).link()),
	unix.SYS_SYMLINKAT:    create(at(1).link()),
	unix.SYS_LINK:         link(named(0).link(), named(1).link()),
	unix.SYS_LINKAT:       link(at(0).link().withFlags(4), at(2).link()),
	unix.SYS_UNLINK:       remove(named(0).link()),
	unix.SYS_UNLINKAT:     remove(at(0).link()),
	unix.SYS_RMDIR:        remove(named(0).link()),
	unix.SYS_RENAME:       rename(named(0).link(), named(1).link()),
	unix.SYS_RENAMEAT:     rename(at(0).link(), at(2).link()),
	unix.SYS_RENAMEAT2:    rename(at(0).link(), at(2).link()),
	unix.SYS_CHMOD:        chmod(named(0), 1),
	unix.SYS_FCHMOD:       chmod(descriptor, 1),
	unix.SYS_FCHMODAT:     chmod(at(0), 2),
	unix.SYS_CHOWN:        chown(named(0), 1),
	unix.SYS_LCHOWN:       chown(named(0).link(), 1),
	unix.SYS_FCHOWN:       chown(descriptor, 1),
	unix.SYS_FCHOWNAT:     chown(at(0).withFlags(4), 2),
	unix.SYS_UTIME:        setTimes(named(0), 1),
	unix.SYS_UTIMES:       setTimes(named(0), 1),
	unix.SYS_FUTIMESAT:    setTimes(at(0), 2),
	unix.SYS_UTIMENSAT:    setTimes(at(0).withFlags(3), 2),
	unix.SYS_SETXATTR:     setExtended(named(0)),
	unix.SYS_LSETXATTR:    setExtended(named(0).link()),
	unix.SYS_FSETXATTR:    setExtended(descriptor),
	unix.SYS_REMOVEXATTR:  setExtended(named(0)),
	unix.SYS_LREMOVEXATTR: setExtended(named(0).link()),
	unix.SYS_FREMOVEXATTR: setExtended(descriptor),
	unix.SYS_BIND:         socketAddress,
	unix.SYS_CONNECT:      socketAddress,
	unix.SYS_EXECVE:       execute(named(0), 1),
	unix.SYS_EXECVEAT:     execute(at(0).withFlags(4), 2),
	unix.SYS_MOUNT:        mount,
	unix.SYS_UMOUNT2:      mount,
	unix.SYS_MOVE_MOUNT:   mount,
	unix.SYS_PIVOT_ROOT:   mount,
	unix.SYS_CHROOT:       mount,
	unix.SYS_SETNS:        mount,
}

// ioctlSetExtendedFlags is FS_IOC_FSSETXATTR.
const ioctlSetExtendedFlags = 0x401c5820

// filter lets no call through that could change a file behind the view's back.
func filter() intercept.Filter {
	const writing = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
	rules := []intercept.Rule{
		{Number: unix.SYS_IOCTL, Arg: 1, Equal: unix.FS_IOC_SETFLAGS, Action: intercept.Fail(unix.ENOTTY)},
		{Number: unix.SYS_IOCTL, Arg: 1, Equal: ioctlSetExtendedFlags, Action: intercept.Fail(unix.ENOTTY)},
		{Number: unix.SYS_IOCTL, Action: intercept.Allow},
		// This is how fstat is called.
		{Number: unix.SYS_NEWFSTATAT, Arg: 3, AnyOf: unix.AT_EMPTY_PATH, Action: intercept.Allow},
		{Number: unix.SYS_STATX, Arg: 2, AnyOf: unix.AT_EMPTY_PATH, Action: intercept.Allow},
		{Number: unix.SYS_OPEN, Arg: 1, AnyOf: writing, Action: intercept.Trace},
		{Number: unix.SYS_OPENAT, Arg: 2, AnyOf: writing, Action: intercept.Trace},
	}
	add := func(action intercept.Action, numbers ...uintptr) {
		for _, number := range numbers {
			rules = append(rules, intercept.Rule{Number: number, Action: action})
		}
	}
	add(intercept.Gate, slices.Sorted(maps.Keys(reads))...)
	add(intercept.Trace, slices.Sorted(maps.Keys(writes))...)
	// Programs do without these where the kernel lacks them, as they do without those after the newest.
	add(intercept.Fail(unix.ENOSYS), unix.SYS_OPENAT2, unix.SYS_IO_URING_SETUP, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_ACCT, unix.SYS_SWAPON)
	return intercept.Filter{Rules: rules, Newest: unix.SYS_CACHESTAT}
}

func (s *supervisor) handle(c *call) verdict {
	if handle := reads[c.Number]; handle != nil {
		return handle(s, c)
	}
	if handle := writes[c.Number]; handle != nil {
		defer s.view.Forget() // where writes are real, the kernel is about to make a change
		return handle(s, c)
	}
	return intercept.Outcome(unix.ENOSYS) // the script's own filter asks for a tracer
}
