//go:build linux && amd64

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
)

// write fails a call whose file cannot be found, since the kernel might find a real one.
func write(o operand, change func(*supervisor, *call, file) verdict) handler {
	return func(s *supervisor, c *call) verdict {
		f, err := s.resolve(c, o)
		if err != nil {
			return intercept.Outcome(err)
		}
		return change(s, c, f)
	}
}

func (s *supervisor) openToWrite(c *call, o operand, flags int) verdict {
	o.follow = flags&unix.O_NOFOLLOW == 0 && flags&(unix.O_CREAT|unix.O_EXCL) != unix.O_CREAT|unix.O_EXCL
	f, err := s.resolve(c, o)
	if err != nil {
		return intercept.Outcome(err)
	}
	real, err := s.view.PrepareOpen(f.Entry, flags)
	if errors.As(err, new(overlay.NoRoomError)) {
		s.outcome.Denied = fmt.Sprintf("it was not allowed to open a file for writing, since %v. Open it only for reading, or put --out on a larger disk", err)
	}
	return f.sendTo(real, err)
}

func creat(s *supervisor, c *call) verdict {
	return s.openToWrite(c, named(0), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
}

var truncate = write(named(0), func(s *supervisor, c *call, f file) verdict {
	if int64(c.Args[1]) < 0 {
		return intercept.Outcome(unix.EINVAL)
	}
	return f.sendTo(s.view.PrepareWrite(f.Entry, int64(c.Args[1])))
})

func mkdir(o operand) handler {
	return write(o, func(s *supervisor, _ *call, f file) verdict { return f.sendTo(s.view.PrepareFolder(f.Entry)) })
}

func create(o operand) handler {
	return write(o, func(s *supervisor, _ *call, f file) verdict {
		if strings.HasPrefix(f.Path, "/dev/nvidia") { // the driver's library makes its devices on first use
			return f.sendTo(f.Path, nil)
		}
		return f.sendTo(s.view.PrepareCreate(f.Entry))
	})
}

func remove(o operand) handler {
	return write(o, func(s *supervisor, c *call, f file) verdict {
		if f.Kept {
			return f.sendTo(f.Real, nil)
		}
		folder := c.Number == unix.SYS_RMDIR || c.Number == unix.SYS_UNLINKAT && c.Args[2]&unix.AT_REMOVEDIR != 0
		return intercept.Outcome(s.view.Remove(f.Entry, folder))
	})
}

func rename(source, target operand) handler {
	return func(s *supervisor, c *call) verdict {
		from, fromErr := s.resolve(c, source)
		to, toErr := s.resolve(c, target)
		var flags uint32
		if c.Number == unix.SYS_RENAMEAT2 {
			flags = uint32(c.Args[4])
		}
		switch err := cmp.Or(fromErr, toErr); {
		case err != nil:
			return intercept.Outcome(err)
		case from.Kept && to.Kept:
			return sendBoth(from, from.Real, to, to.Real)
		case flags&^unix.RENAME_NOREPLACE != 0:
			return intercept.Outcome(unix.EINVAL) // as on many file systems
		}
		return intercept.Outcome(s.view.Rename(from.Entry, to.Entry, flags == 0))
	}
}

func link(source, target operand) handler {
	return func(s *supervisor, c *call) verdict {
		from, fromErr := s.resolve(c, source)
		to, toErr := s.resolve(c, target)
		_, missing := from.Stat()
		if err := cmp.Or(fromErr, missing, toErr); err != nil {
			return intercept.Outcome(err)
		}
		fromReal, toReal, err := s.view.PrepareLink(from.Entry, to.Entry)
		if err != nil || toReal == "" {
			return intercept.Outcome(err)
		}
		return sendBoth(from, fromReal, to, toReal)
	}
}

func sendBoth(from file, fromReal string, to file, toReal string) verdict {
	return intercept.Rewrite(func(edit *intercept.Edit) {
		if from.needs(fromReal) {
			edit.Args[from.argument] = edit.String(fromReal)
		}
		if to.needs(toReal) {
			edit.Args[to.argument] = edit.String(toReal)
		}
	})
}

// mount is refused, since paths would then mean other files to the script than to the view.
func mount(s *supervisor, _ *call) verdict {
	s.outcome.Denied = "it was not allowed to mount a file system or to enter a container, since its files could not be protected there; run trainspec inside the container"
	return intercept.Outcome(unix.EPERM)
}
