//go:build linux && amd64

package intercept

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Action is what the filter does with a call.
type Action uint32

// Gate and Trace both lead to the handler. Gate is for calls that are frequent and that the handler seldom rewrites.
const (
	Allow Action = unix.SECCOMP_RET_ALLOW
	Gate  Action = unix.SECCOMP_RET_USER_NOTIF
	Trace Action = unix.SECCOMP_RET_TRACE
)

// Fail makes the call fail with that error.
func Fail(number unix.Errno) Action { return Action(unix.SECCOMP_RET_ERRNO | uint32(number)) }

// Rule matches a call by its number, and if it says so by the low half of one argument.
type Rule struct {
	Number uintptr
	Action Action
	// Arg must have one of the bits of AnyOf, or be Equal. Each counts only if it is not 0.
	Arg          int
	AnyOf, Equal uint32
}

// Filter applies the first rule that matches, and allows a call that none does.
// Calls of another architecture, and those after Newest, fail as if the kernel were too old for them.
type Filter struct {
	Rules  []Rule
	Newest uint32
}

// Offsets within the kernel's struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

func (f Filter) compile(gated bool) []unix.SockFilter {
	load := func(offset int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
	}
	skipUnless := func(test uint16, value uint32, instructions uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: instructions}
	}
	give := func(action Action) unix.SockFilter {
		if action == Gate && !gated {
			action = Trace
		}
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(action)}
	}
	program := []unix.SockFilter{
		load(archOffset), {Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.AUDIT_ARCH_X86_64, Jt: 1}, give(Fail(unix.ENOSYS)),
		load(numberOffset), skipUnless(unix.BPF_JGT, f.Newest, 1), give(Fail(unix.ENOSYS)),
	}
	for _, rule := range f.Rules {
		test := skipUnless(unix.BPF_JSET, rule.AnyOf, 1)
		if rule.Equal != 0 {
			test = skipUnless(unix.BPF_JEQ, rule.Equal, 1)
		}
		body := []unix.SockFilter{give(rule.Action)}
		if test.K != 0 {
			body = []unix.SockFilter{load(argsOffset + 8*rule.Arg), test, give(rule.Action), load(numberOffset)}
		}
		program = append(append(program, skipUnless(unix.BPF_JEQ, uint32(rule.Number), uint8(len(body)))), body...)
	}
	return append(program, give(Allow))
}

// Install puts the filter on this thread and on all that it starts, for good. A Tracer must be attached already.
// gate is for its ServeGate. It is -1 if none was wanted or none can be had, and then all calls are traced.
func (f Filter) Install(wantGate bool) (gate int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, fmt.Errorf("no_new_privs: %w", err)
	}
	install := func(flags uintptr) (int, unix.Errno) {
		code := f.compile(flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0)
		program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
		listener, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		return int(listener), errno
	}
	// Without SPEC_ALLOW, older kernels slow all the program's arithmetic down to guard against Spectre.
	if wantGate {
		if gate, errno := install(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW | unix.SECCOMP_FILTER_FLAG_NEW_LISTENER); errno == 0 {
			return gate, nil
		}
	}
	_, errno := install(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if errno == unix.EINVAL {
		_, errno = install(0)
	}
	if errno != 0 {
		return -1, fmt.Errorf("seccomp: %w", errno)
	}
	return -1, nil
}

// matches holds if some rule with that action is for that call, whatever its arguments.
func (f Filter) matches(number uintptr, action Action) bool {
	return slices.ContainsFunc(f.Rules, func(rule Rule) bool { return rule.Number == number && rule.Action == action })
}
