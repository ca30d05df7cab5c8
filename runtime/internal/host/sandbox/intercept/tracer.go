//go:build linux && amd64

package intercept

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Tracer follows a process and all that it starts. If this process dies, the kernel kills them.
type Tracer struct {
	filter Filter
	handle Handler

	// mu is held while the handler runs.
	mu      sync.Mutex
	threads map[int]*thread
	killing bool
	// stopsAgain is set where a call stops at its start after the filter has stopped it, as under gVisor.
	stopsAgain bool
}

const (
	options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC
	syscallStop = unix.SIGTRAP | 0x80

	// Stops come in bursts, and waking from sleep takes longer than handling one.
	spinAfterStop = 200 * time.Microsecond
)

// Attach starts to trace a child. The same goroutine, locked to its thread, must then call Run.
func Attach(pid int, filter Filter, handle Handler) (*Tracer, error) {
	if err := ptrace(unix.PTRACE_SEIZE, pid, options); err != nil {
		return nil, fmt.Errorf("ptrace: %w", err)
	}
	return &Tracer{filter: filter, handle: handle, threads: map[int]*thread{pid: {id: pid}}}, nil
}

// Run returns once all have ended. It tells of each thread's end, with the handler's lock held.
func (t *Tracer) Run(ended func(thread int, status unix.WaitStatus)) {
	for {
		id, status, err := nextEvent()
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return
		}
		t.mu.Lock()
		switch {
		case !status.Stopped():
			delete(t.threads, id)
			ended(id, status)
		case t.killing:
			_ = unix.Kill(id, unix.SIGKILL) // it may have ended
		default:
			t.resume(id, status)
		}
		t.mu.Unlock()
	}
}

func nextEvent() (id int, status unix.WaitStatus, err error) {
	for start := time.Now(); runtime.NumCPU() > 1 && time.Since(start) < spinAfterStop; {
		if id, err = unix.Wait4(-1, &status, unix.WALL|unix.WNOHANG, nil); id != 0 {
			return id, status, err
		}
	}
	id, err = unix.Wait4(-1, &status, unix.WALL, nil)
	return id, status, err
}

// Kill ends all without a warning. From then on, none gets a signal that it could handle, or past an intercepted call.
func (t *Tracer) Kill() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.killing = true
	for id := range t.threads {
		_ = unix.Kill(id, unix.SIGKILL) // it may have ended
	}
}

// Inspect calls look with the threads, while the handler does not run.
func (t *Tracer) Inspect(look func(threads []int)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	look(slices.Sorted(maps.Keys(t.threads)))
}

// resume lets a stopped thread go on. A request to ptrace fails only if the thread was killed meanwhile.
func (t *Tracer) resume(id int, status unix.WaitStatus) {
	event, signal := int(status>>16), status.StopSignal()
	if t.threads[id] == nil {
		t.threads[id] = &thread{id: id}
	}
	th, request, delivered := t.threads[id], unix.PTRACE_CONT, unix.Signal(0)
	switch {
	case signal == syscallStop && th.underWay != nil:
		request = t.leaveCall(th)
	case signal == syscallStop || event == unix.PTRACE_EVENT_SECCOMP:
		request = t.enterCall(th, signal == syscallStop)
	case event == unix.PTRACE_EVENT_EXEC:
		former, _ := unix.PtraceGetEventMsg(id)
		delete(t.threads, int(former))
		t.threads[id] = &thread{id: id}
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN // job control has stopped it
	case event == 0 && signal == unix.SIGSTOP && isFromUs(id):
		request = unix.PTRACE_SYSCALL
	case event == 0:
		delivered = signal
		t.beforeSignal(th, signal)
	}
	_ = ptrace(request, id, uintptr(delivered))
}

// beforeSignal undoes two side effects that the program would not have without us, or must not have.
func (t *Tracer) beforeSignal(th *thread, signal unix.Signal) {
	// Waiting at the gate can be interrupted, and no program expects EINTR of stat.
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(th.id, &registers) == nil && int64(registers.Rax) == restartUnlessHandled && t.filter.matches(uintptr(registers.Orig_rax), Gate) {
		setResult(&registers, restartAlways)
		_ = unix.PtraceSetRegs(th.id, &registers)
	}
	// The kernel writes a core dump without a call that could be intercepted.
	if slices.Contains(dumpingSignals, signal) {
		var limit unix.Rlimit
		if unix.Prlimit(th.id, unix.RLIMIT_CORE, nil, &limit) == nil {
			_ = unix.Prlimit(th.id, unix.RLIMIT_CORE, &unix.Rlimit{Cur: min(noCoreDump, limit.Max), Max: limit.Max}, nil)
		}
	}
}

// noCoreDump is the one limit that also stops a dump that would be piped to a program.
const noCoreDump = 1

var dumpingSignals = []unix.Signal{
	unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGQUIT, unix.SIGSEGV, unix.SIGSYS, unix.SIGTRAP, unix.SIGXCPU, unix.SIGXFSZ,
}

// isFromUs holds if the gate sent the signal at which a thread has stopped.
func isFromUs(id int) bool {
	var info struct {
		_      [4]int32
		sender int32
		_      [108]byte
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(id), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
	return errno == 0 && int(info.sender) == os.Getpid()
}

func ptrace(request, id int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(id), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
