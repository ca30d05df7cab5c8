//go:build linux && amd64

package intercept

import (
	"math"

	"golang.org/x/sys/unix"
)

// thread is a traced one.
type thread struct {
	id int
	// scratch is memory that we have had it map, for the data of rewritten calls. A Go program's stack has no room to spare.
	scratch, scratchSize uint64
	// underWay is set between the start and the end of a call that was changed.
	underWay *changedCall
}

type changedCall struct {
	registers unix.PtraceRegs
	after     func(result int64) (replaced int64, again bool)
	// entered is set once the next stop can only be the call's end.
	entered bool
}

const (
	// Results that stay within the kernel, and have it restart a call after a signal: ERESTARTSYS and ERESTARTNOINTR.
	restartUnlessHandled = -512
	restartAlways        = -513

	noCall             = math.MaxUint64
	instructionLength  = 2
	smallestScratch    = 4 * pageSize
	highestErrorNumber = 4095
)

// enterCall applies the handler's verdict, and returns the request with which the thread goes on.
// With beforeFilter, the thread was sent here by the gate, and may be in another call, from a signal's handler.
func (t *Tracer) enterCall(th *thread, beforeFilter bool) int {
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(th.id, &registers) != nil || beforeFilter && !t.filter.matches(uintptr(registers.Orig_rax), Gate) {
		return unix.PTRACE_CONT
	}
	if th.underWay != nil {
		return unix.PTRACE_SYSCALL // it was changed before it met the filter
	}
	call := &Call{th.id, uintptr(registers.Orig_rax), [6]uint64{registers.Rdi, registers.Rsi, registers.Rdx, registers.R10, registers.R8, registers.R9}}
	verdict := t.handle(call)
	if !verdict.answered && verdict.edit == nil {
		return unix.PTRACE_CONT
	}
	th.underWay = &changedCall{registers, verdict.after, beforeFilter}
	if verdict.edit != nil {
		edit := Edit{Args: call.Args, address: th.scratch}
		if verdict.edit(&edit); uint64(len(edit.data)) > th.scratchSize {
			th.mapScratch(&registers, uint64(len(edit.data)))
		} else if err := call.Write(th.scratch, edit.data); err != nil {
			verdict = Outcome(err)
		} else {
			setArgs(&registers, edit.Args)
		}
	}
	if verdict.answered {
		registers.Orig_rax, th.underWay.entered = noCall, true
		th.underWay.after = func(int64) (int64, bool) { return verdict.result, false }
	}
	_ = unix.PtraceSetRegs(th.id, &registers)
	return unix.PTRACE_SYSCALL
}

// mapScratch turns the call into one of mmap, after which it is made again.
func (th *thread) mapScratch(registers *unix.PtraceRegs, size uint64) {
	size = max(smallestScratch, size)
	registers.Orig_rax = unix.SYS_MMAP
	setArgs(registers, [6]uint64{0, size, unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS, math.MaxUint64, 0})
	th.underWay.after = func(address int64) (int64, bool) {
		if address < 0 && address >= -highestErrorNumber {
			return address, false
		}
		th.scratch, th.scratchSize = uint64(address), size
		return 0, true
	}
}

// leaveCall gives the thread its own arguments back, which it may count on.
func (t *Tracer) leaveCall(th *thread) int {
	call := th.underWay
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(th.id, &registers) != nil {
		return unix.PTRACE_CONT
	}
	// The first call that we change is an mmap, which has this result only before it is made.
	t.stopsAgain = t.stopsAgain || registers.Orig_rax == unix.SYS_MMAP && int64(registers.Rax) == -int64(unix.ENOSYS)
	if t.stopsAgain && !call.entered {
		call.entered = true
		return unix.PTRACE_SYSCALL
	}
	th.underWay = nil
	result, again := int64(registers.Rax), false
	if call.after != nil && result != restartUnlessHandled && result != restartAlways {
		result, again = call.after(result)
	}
	if setResult(&call.registers, result); again {
		call.registers.Rax = call.registers.Orig_rax
		call.registers.Rip -= instructionLength
	}
	_ = unix.PtraceSetRegs(th.id, &call.registers)
	return unix.PTRACE_CONT
}

func setArgs(r *unix.PtraceRegs, args [6]uint64) {
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = args[0], args[1], args[2], args[3], args[4], args[5]
}

func setResult(r *unix.PtraceRegs, result int64) { r.Rax = uint64(result) }
