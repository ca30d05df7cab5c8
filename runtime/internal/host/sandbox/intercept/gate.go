//go:build linux && amd64

package intercept

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif, and response its struct seccomp_notif_resp.
type notification struct {
	id            uint64
	thread, flags uint32
	number        int32
	arch          uint32
	instruction   uint64
	args          [6]uint64
}

type response struct {
	id     uint64
	result int64
	errno  int32
	flags  uint32
}

// HasQuickGate holds from Linux 6.6, which can hand the processor straight to a gate and back. Before that, a gate gains nothing.
func HasQuickGate() bool {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system) // the numbers then stay 0
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return major > 6 || major == 6 && minor >= 6
}

// ServeGate answers the calls that reach the gate, until the last process has ended.
func (t *Tracer) ServeGate(gate int) {
	runtime.LockOSThread()
	var call Call
	handover := handover{gate: gate}
	for {
		var n notification
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(gate), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n))); errno != 0 {
			state := []unix.PollFd{{Fd: int32(gate)}}
			if _, _ = unix.Poll(state, 0); state[0].Revents != 0 {
				return
			}
			continue // a signal came, to us or to the caller
		}
		handover.called(n.thread)
		call = Call{int(n.thread), uintptr(n.number), n.args}
		verdict := t.atGate(&call)
		if verdict.edit != nil {
			// This takes the thread out of the call and to the tracer, which has it make the call again.
			_, _, _ = unix.RawSyscall(unix.SYS_TKILL, uintptr(n.thread), uintptr(unix.SIGSTOP), 0)
			continue
		}
		r := response{id: n.id, result: verdict.result}
		if !verdict.answered {
			r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(gate), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r))) // the caller may be gone
	}
}

// handover has the gate share its caller's core, which is quickest, while there is only one caller.
// Several would all be drawn onto one core.
type handover struct {
	gate   int
	caller uint32
	inARow int
}

func (h *handover) called(thread uint32) {
	const callsAlone = 256
	wasOn := h.inARow >= callsAlone
	if h.inARow++; thread != h.caller {
		h.caller, h.inARow = thread, 0
	}
	if isOn := h.inARow >= callsAlone; isOn != wasOn {
		flags := 0
		if isOn {
			flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
		}
		_ = unix.IoctlSetInt(h.gate, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) // it only saves time
	}
}

func (t *Tracer) atGate(call *Call) Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if th := t.threads[call.Thread]; th != nil && th.underWay != nil {
		return Verdict{} // the tracer has rewritten it
	}
	return t.handle(call)
}
