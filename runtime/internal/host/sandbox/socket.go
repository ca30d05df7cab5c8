//go:build linux && amd64

package sandbox

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

// familyBytes come before the path in the address of a Unix socket.
const familyBytes = 2

// socketAddress handles bind(2) and connect(2), since a Unix socket is a file.
func socketAddress(s *supervisor, c *call) verdict {
	address := make([]byte, min(uint32(c.Args[2]), unix.SizeofSockaddrUnix))
	if err := c.Read(c.Args[1], address); err != nil {
		return intercept.Outcome(err)
	}
	if len(address) <= familyBytes || binary.NativeEndian.Uint16(address) != unix.AF_UNIX || address[familyBytes] == 0 {
		return verdict{}
	}
	binding := c.Number == unix.SYS_BIND
	e, err := s.resolvePath(c, unix.AT_FDCWD, unix.ByteSliceToString(address[familyBytes:]), !binding)
	real := e.Real
	if _, missing := e.Stat(); err == nil && !binding {
		err = missing
	} else if err == nil && missing == nil {
		err = unix.EADDRINUSE
	} else if err == nil {
		real, err = s.view.PrepareCreate(e)
	}
	if err == nil && !e.Diverted && real == e.Path {
		return verdict{}
	}
	if err == nil && familyBytes+len(real) >= unix.SizeofSockaddrUnix {
		real, err = s.shorten(real)
	}
	if err != nil {
		return intercept.Outcome(err)
	}
	return intercept.Rewrite(func(edit *intercept.Edit) {
		rewritten := append(append(address[:familyBytes:familyBytes], real...), 0)
		edit.Args[1], edit.Args[2] = edit.Bytes(rewritten), uint64(len(rewritten))
	})
}

// shorten names a socket by way of a folder that we hold open. It stays open, since scripts pass the name around.
func (s *supervisor) shorten(path string) (string, error) {
	folder, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	held := s.socketFolders[filepath.Dir(path)]
	if now, err := os.Stat(held); err != nil || !os.SameFile(now, folder) {
		descriptor, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", err
		}
		held = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)
		s.socketFolders[filepath.Dir(path)] = held
	}
	return held + "/" + filepath.Base(path), nil
}
