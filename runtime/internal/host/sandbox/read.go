//go:build linux && amd64

package sandbox

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

// read leaves a call to the kernel unless the view differs from the real files there, and else gives it to answer.
func read(o operand, answer func(*call, file, unix.Stat_t) verdict) handler {
	return func(s *supervisor, c *call) verdict {
		f, err := s.resolve(c, o)
		if !f.Diverted && f.Attributes() == nil {
			return verdict{}
		}
		var status unix.Stat_t
		if err == nil {
			status, err = f.Stat()
		}
		if err != nil {
			return intercept.Outcome(err)
		}
		return answer(c, f, status)
	}
}

func look(o operand) handler {
	return read(o, func(_ *call, f file, _ unix.Stat_t) verdict { return f.sendTo(f.Real, nil) })
}

func open(o operand, flagsArgument int) handler {
	reading := func(c *call, f file, _ unix.Stat_t) verdict {
		if c.Args[flagsArgument]&unix.O_PATH != 0 {
			return f.sendTo(f.Real, nil)
		}
		return f.sendTo(f.Real, f.Access(unix.R_OK))
	}
	following, notFollowing := read(o, reading), read(o.link(), reading)
	return func(s *supervisor, c *call) verdict {
		switch flags := int(c.Args[flagsArgument]); {
		case flags&unix.O_PATH == 0 && flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0:
			return s.openToWrite(c, o, flags)
		case flags&unix.O_NOFOLLOW != 0:
			return notFollowing(s, c)
		}
		return following(s, c)
	}
}

func stat(o operand, buffer int) handler {
	return read(o, func(c *call, _ file, status unix.Stat_t) verdict {
		return intercept.Outcome(c.Write(c.Args[buffer], intercept.BytesOf(&status)))
	})
}

var statx = read(at(0).withFlags(2), func(c *call, f file, status unix.Stat_t) verdict {
	if f.Attributes() == nil && f.Kept {
		return f.sendTo(f.Real, nil)
	}
	var extended unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, f.Real, unix.AT_SYMLINK_NOFOLLOW, int(uint32(c.Args[3])), &extended); err != nil {
		return intercept.Outcome(err)
	}
	extended.Mode, extended.Uid, extended.Gid, extended.Nlink = uint16(status.Mode), status.Uid, status.Gid, uint32(status.Nlink)
	extended.Atime = unix.StatxTimestamp{Sec: status.Atim.Sec, Nsec: uint32(status.Atim.Nsec)}
	extended.Mtime = unix.StatxTimestamp{Sec: status.Mtim.Sec, Nsec: uint32(status.Mtim.Nsec)}
	return intercept.Outcome(c.Write(c.Args[4], intercept.BytesOf(&extended)))
})

func access(o operand, mode int) handler {
	return read(o, func(c *call, f file, _ unix.Stat_t) verdict { return intercept.Outcome(f.Access(uint32(c.Args[mode]))) })
}

func readlink(o operand, buffer int) handler {
	return func(s *supervisor, c *call) verdict {
		f, err := s.resolve(c, o)
		inProc := strings.HasPrefix(f.Path, "/proc/")
		if !f.Diverted && (!inProc || err != nil) {
			return verdict{}
		}
		var target string
		if err == nil {
			target, err = os.Readlink(f.Real)
		}
		if name := s.view.NameOf(target); inProc && name != target {
			target = name
		} else if !f.Diverted {
			return verdict{}
		}
		if target = target[:min(len(target), max(0, int(int32(c.Args[buffer+1]))))]; err == nil {
			err = c.Write(c.Args[buffer], []byte(target))
		}
		return count(len(target), err)
	}
}

func getcwd(s *supervisor, c *call) verdict {
	real, _ := os.Readlink(procLink(c.Thread, unix.AT_FDCWD)) // without it, the kernel answers
	switch name := s.view.NameOf(real); {
	case name == real || strings.HasSuffix(real, " (deleted)"):
		return verdict{}
	case uint64(len(name)) >= c.Args[1]:
		return intercept.Outcome(unix.ERANGE)
	default:
		return count(len(name)+1, c.Write(c.Args[0], append([]byte(name), 0)))
	}
}

func count(n int, err error) verdict {
	if err != nil {
		return intercept.Outcome(err)
	}
	return intercept.Answer(n)
}
