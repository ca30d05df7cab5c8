//go:build linux && amd64

package sandbox

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
)

// setAttributes leaves a call to the kernel unless it is for a real file that must not change.
func setAttributes(o operand, set func(*supervisor, *call, file) error) handler {
	return write(o, func(s *supervisor, c *call, f file) verdict {
		if _, err := f.Stat(); err != nil || !f.IsLower() {
			return f.sendTo(f.Real, err)
		}
		return intercept.Outcome(set(s, c, f))
	})
}

func chmod(o operand, mode int) handler {
	return setAttributes(o, func(s *supervisor, c *call, f file) error {
		return s.view.SetAttributes(f.Entry, false, func(a *overlay.Attributes) { a.Mode = uint32(c.Args[mode]) & 0o7777 })
	})
}

func chown(o operand, owner int) handler {
	const unchanged = math.MaxUint32
	return setAttributes(o, func(s *supervisor, c *call, f file) error {
		return s.view.SetAttributes(f.Entry, false, func(a *overlay.Attributes) {
			for i, id := range []*uint32{&a.UID, &a.GID} {
				if given := uint32(c.Args[owner+i]); given != unchanged {
					*id = given
				}
			}
		})
	})
}

func setTimes(o operand, argument int) handler {
	return setAttributes(o, func(s *supervisor, c *call, f file) error {
		times, err := readTimes(c, c.Args[argument])
		if err != nil {
			return err
		}
		toNow := times[0].Nsec == unix.UTIME_NOW && times[1].Nsec == unix.UTIME_NOW
		return s.view.SetAttributes(f.Entry, toNow, func(a *overlay.Attributes) {
			for i, time := range []*unix.Timespec{&a.Accessed, &a.Modified} {
				if times[i].Nsec == unix.UTIME_NOW {
					*time = overlay.Now()
				} else if times[i].Nsec != unix.UTIME_OMIT {
					*time = times[i]
				}
			}
		})
	})
}

// readTimes gives the times of access and of modification as utimensat(2) takes them.
func readTimes(c *call, address uint64) (times [2]unix.Timespec, err error) {
	switch {
	case address == 0:
		times[0].Nsec, times[1].Nsec = unix.UTIME_NOW, unix.UTIME_NOW
	case c.Number == unix.SYS_UTIME:
		var seconds [2]int64
		err = c.Read(address, intercept.BytesOf(&seconds))
		times[0].Sec, times[1].Sec = seconds[0], seconds[1]
	default:
		if err = c.Read(address, intercept.BytesOf(&times)); c.Number != unix.SYS_UTIMENSAT {
			times[0].Nsec, times[1].Nsec = 1000*times[0].Nsec, 1000*times[1].Nsec // they were microseconds
		}
	}
	return times, err
}

// setExtended answers for a real file as a file system without extended attributes does.
func setExtended(o operand) handler {
	return setAttributes(o, func(*supervisor, *call, file) error { return unix.ENOTSUP })
}
